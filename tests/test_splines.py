"""`bs()` and `ns()`, against SciPy and patsy."""

import numpy as np
import patsy
import polars as pl
import polars_bayes as pb
import pytest
from distributed import Client
from polars_bayes._statistics import passes
from polars_bayes.formula import quantiles
from scipy import interpolate
from support import close, same

GRID = np.linspace(-3, 25, 57)


def frame(rows=300):
    rng = np.random.default_rng(2)
    x = rng.gamma(2, 2, rows)
    return pl.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.3, rows)})


def basis(term, df, at):
    _, rows, _ = pb.lmb(f"y ~ 0 + {term}", df)._specification.rows(df, has_response=False)
    return np.column_stack(rows.evaluate(pl.DataFrame({"x": at})))


def knots_of(fit):
    (knots,) = fit._specification.learned["quantiles"].values()
    return knots


@pytest.mark.parametrize(
    "arguments",
    ["df=3", "df=8", "df=5, degree=1", "df=6, degree=2", "knots=[2, 5, 5]"],
)
def test_b_splines_are_those_of_patsy(arguments):
    df = frame()
    close(
        basis(f"bs(x, {arguments})", df, df["x"]),
        patsy.dmatrix(f"0 + bs(x, {arguments})", df.to_pandas()),
        atol=1e-13,
    )


def test_b_splines_go_on_beyond_the_data_as_scipys_do():
    df = frame()
    knots = np.pad(np.quantile(df["x"], np.linspace(0, 1, 5)), 3, "edge")
    expected = interpolate.BSpline.design_matrix(GRID, knots, 3, extrapolate=True).toarray()
    close(basis("bs(x, 7, intercept=TRUE)", df, GRID), expected, atol=1e-12)


@pytest.mark.parametrize("df", [1, 2, 5, 12])
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_natural_splines_span_scipys_and_go_on_straight(df, origin):
    rows = frame().with_columns(pl.col("x") + origin)
    knots = np.quantile(rows["x"], np.linspace(0, 1, df + 1))
    cardinal = interpolate.CubicSpline(knots, np.eye(df + 1), bc_type="natural")

    def theirs(x):
        inside = np.clip(x, knots[0], knots[-1])
        return cardinal(inside) + cardinal(inside, 1) * (x - inside)[:, None]

    fit = pb.lmb(f"y ~ ns(x, {df})", rows)
    beta = np.linalg.lstsq(theirs(rows["x"].to_numpy()), rows["y"])[0]
    assert len(fit.terms) == df + 1
    close(fit.predict({"x": GRID + origin})["mean"], theirs(GRID + origin) @ beta, atol=1e-6)


def test_natural_splines_have_the_columns_of_r():
    heights = pl.DataFrame({"x": range(58, 73), "y": np.sin(range(15))})
    expected = [[0, 0, 0, 0, 0], [7.592323e-03, 0, -0.08670223, 0.26010669, -0.17340446]]
    close(basis("ns(x, df = 5)", heights, [58.0, 59.0]), expected, atol=1e-8)


@pytest.mark.parametrize("held", [10, 100_000])
@pytest.mark.parametrize("shape", ["plain", "outlier", "ties"])
def test_knots_are_quantiles_of_the_usable_rows_as_often_as_they_count(held, shape, monkeypatch):
    monkeypatch.setattr(quantiles, "HELD_ROWS", held)
    row, x = pl.int_range(20_000), pl.col("x")
    x = {"plain": x, "outlier": pl.when(row == 1).then(1e9).otherwise(x), "ties": x.round(1)}[shape]
    df = frame(20_000).with_columns(x=x, y=pl.when(row % 5 > 0).then("y"), k=row % 3)
    fit = pb.lmb("y ~ ns(x, 7)", df.lazy(), pb.Normal(0, 1, sigma=1), counts="k")
    used = df.drop_nulls()
    close(knots_of(fit), np.quantile(np.repeat(used["x"], used["k"]), np.linspace(0, 1, 8)), 1e-12)


def test_every_source_and_a_file_give_the_same_knots(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "HELD_BYTES", 100)
    monkeypatch.setattr(quantiles, "HELD_ROWS", 20)
    df, formula = frame().sort("x"), "y ~ bs(x, 6)"
    fit = pb.lmb(formula, df)
    fit.save(tmp_path / "fit")

    class Stream:
        def __arrow_c_stream__(self, requested_schema=None):
            return df.to_arrow().to_reader(50).__arrow_c_stream__()

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        clustered = pb.lmb_dask(formula, list(df.iter_slices(70)), client=client)
    for other in (pb.load(tmp_path / "fit"), pb.lmb(formula, Stream()), clustered):
        assert knots_of(other) == knots_of(fit)
        same(other.update(df[:9]).predict(df), fit.update(df[:9]).predict(df))
    with pytest.raises(ValueError, match="different bases"):
        fit.merge(pb.lmb(formula, df[:99]))


def test_given_knots_need_no_rows_and_serve_in_an_expression():
    df, formula = frame(), "y ~ ns(x, knots=c(2, 4), Boundary.knots=c(1, 9))"
    fit = pb.lmb(formula, df[:100]).merge(pb.lmb(formula, df[100:]))
    aggregated = df.select(pb.coefficients(formula)).explode("coefficients").unnest("coefficients")
    same(aggregated, fit.summary().drop("n"))


def test_null_and_nan_pass_through_a_spline():
    found = pb.lmb("y ~ ns(x, 3)", frame()).predict(pl.DataFrame({"x": [None, np.nan, np.inf]}))
    assert found["mean"].is_nan().to_list() == [None, True, True]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(x, 2)", "df must be a whole number from 3"),
        ("bs(x, degree=4)", "degree must be"),
        ("ns(x, 3, knots=2)", "not both"),
        ("ns(x, knots=c(2, 99))", "strictly between"),
        ("ns(x, knots=y)", "must be numbers"),
        ("ns(x, Boundary.knots=1)", "two different numbers"),
        ("ns(I(x > 3), 4)", "so many ties"),
        ("log(ns(x, 2))", "a term of its own"),
    ],
)
def test_mistakes_in_splines_are_named(term, message):
    with pytest.raises(pb.FormulaError, match=message):
        pb.lmb(f"y ~ {term}", frame())
