"""Groups with no answer, or only part of one, and the status that says why."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
import statsmodels.api as sm
from support import NN, SUMMARY, close, dataset, regression_frame, same, values

pytestmark = pytest.mark.filterwarnings("ignore:.*rank-deficient")


def troubled():
    groups = {
        "collinear": ([2, 2, 2, 2], [1, 2, 4, 3]),
        "exact fit": ([1, 2, 3, 4], [0.4, 0.5, 0.6, 0.7]),
        "no rows": ([None], [1]),
        "not finite": ([1, 2, 3], [1, math.inf, 2]),
        "ok": ([1, 2, 3, 4], [1, 3, 2, 5]),
        "too few rows": ([1, 2], [1, 3]),
    }
    rows = [(name, *row) for name, own in groups.items() for row in zip(*own, strict=True)]
    return pl.DataFrame(rows, {"g": pl.String, "x": pl.Float64, "y": pl.Float64}, orient="row")


def test_each_group_says_why_it_has_no_answer():
    fit = pb.lmb("y ~ x", troubled(), by="g")
    assert fit.status().columns == ["g", "status"]
    assert fit.status()["status"].to_list() == fit.keys["g"].to_list()
    assert "5 of 6 groups lack some answers (1 collinear, 1 exact fit, 1 no rows" in repr(fit)
    proper = pb.lmb("y ~ x", troubled(), NN, by="g").status()
    assert proper.filter(pl.col("status") != "ok").rows() == [("not finite", "not finite")]
    assert pb.lmb("y ~ x", troubled().filter(g="ok")).status().rows() == [("ok",)]


def test_the_printout_names_baselines_and_changes_no_setting():
    fit, before = pb.lmb("y ~ f + x", regression_frame(50)), pl.Config.state()
    with ThreadPoolExecutor(4) as pool:
        (text,) = set(pool.map(repr, [fit] * 200))
    assert "baselines: f = a" in text
    assert "lack" not in text
    assert pl.Config.state() == before


def test_an_all_null_covariate_is_named():
    df = regression_frame(9).with_columns(z=pl.lit(None, pl.Float64))
    for data in (df, df.lazy()):
        with pytest.raises(ValueError, match=r"^column 'z' is all null"):
            pb.lmb("y ~ x + log(z)", data)


@pytest.mark.parametrize("rows", [4, 30, 30_000])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("right", "truth"), [("1", [0.1]), ("x", [0.1, 0]), ("x", [1e6, 0.3]), ("0 + x", [0.7])]
)
def test_an_exact_fit_has_estimates_and_no_uncertainty(rows, weights, right, truth):
    y = {"1": truth[0], "x": truth[0] + truth[-1] * pl.col("x"), "0 + x": truth[0] * pl.col("x")}
    df = regression_frame(rows).with_columns(y=y[right])
    whole = pb.lmb(f"y ~ {right}", df, weights=weights)
    halves = pb.lmb(f"y ~ {right}", df[:2], weights=weights, by="g").update(df[2:])
    for fit in (whole, halves):
        assert fit.status()["status"].to_list() == ["exact fit"]
        for table, means in (
            (fit.summary(), truth),
            (fit.predict(df, interval="observation"), df["y"]),
            (fit.contrast(np.eye(len(truth))), truth),
        ):
            close(table["mean"], means, atol=1e-9)
            assert table.select("sd", "lower", "upper").count().row(0) == (0, 0, 0)
        for table in (
            fit.dispersion(),
            fit.criteria(),
            fit.sample(2),
            fit.tail_probabilities(),
            fit.influence(df).select("std_residual", "cooks_distance"),
        ):
            assert not any(table.drop("g", "term", strict=False).count().row(0))
        assert np.isnan(fit.vcov()).all()


@pytest.mark.parametrize(("offset", "noise"), [(0, 1e-9), (1e12, 1)])
def test_faint_noise_is_not_an_exact_fit(offset, noise):
    df = regression_frame(500).with_columns(y=offset + pl.col("x") + noise * pl.col("z"))
    fit = pb.lmb("y ~ x", df)
    close(fit.dispersion()["mean"], noise**2 * df["z"].var(), rtol=0.02)


def test_rlmb_refuses_an_exact_fit():
    with pytest.raises(ValueError, match="fits y exactly"):
        pb.rlmb(np.ones((3, 1)), [2, 2, 2], pb.Flat(), 1)


@pytest.mark.parametrize("copies", [1, 300])
def test_a_group_that_lacks_a_level_gets_all_that_it_can_estimate(copies):
    cars = dataset("mtcars").filter((pl.col("am") == 1) | (pl.col("cyl") > 4))
    cars = pl.concat([cars.filter((pl.col("am") == 0) | (pl.col("cyl") < 8))] * copies)
    fit = pb.lmb("mpg ~ wt + factor(cyl)", cars, by="am")
    assert fit.status()["status"].to_list() == ["collinear"] * 2
    # Automatics lack the baseline, and manuals the last level.
    is_known = [False, True, False, False, True, True, True, False]
    summary = fit.summary()
    assert summary["lower"].is_not_null().to_list() == is_known
    assert (~np.isnan(np.diagonal(fit.vcov(), axis1=1, axis2=2))).ravel().tolist() == is_known
    assert (
        fit.sample(1).select(pl.col(fit.terms).is_not_null()).to_numpy().ravel().tolist()
        == is_known
    )

    for am, cylinders in ((0, 8), (1, 6)):
        rows = cars.filter(am=am)
        x = np.column_stack([np.ones(rows.height), rows["wt"], rows["cyl"] == cylinders])
        truth = sm.OLS(rows["mpg"].to_numpy(), x).fit()
        close(values(summary.filter(am=am, term="wt"), ["lower", "upper"])[0], truth.conf_int()[1])
        close(values(fit.predict(rows), ["lower", "upper"]), truth.get_prediction().conf_int())
        close(fit.influence(rows)["cooks_distance"], truth.get_influence().cooks_distance[0], 1e-7)
        close(fit.residuals(rows), truth.resid, atol=1e-10)
        alone = pb.lmb("mpg ~ wt + factor(cyl)", rows)
        same(fit.dispersion().filter(am=am).drop("am"), alone.dispersion())
        same(fit.criteria().filter(am=am).drop("am"), alone.criteria())
        if am == 0:
            contrast = fit.contrast({"factor(cyl)[8]": 1, "factor(cyl)[6]": -1})
            close(contrast.select("lower", "upper").row(0), truth.conf_int()[2])
            assert contrast.select(SUMMARY).row(1) == (None,) * 4

    new = pl.DataFrame({"am": [0, 0, 1, 1], "cyl": [4, 6, 4, 8], "wt": 3.0, "mpg": 20.0})
    expected = fit.predict(new, interval="observation")
    assert expected["mean"].is_null().to_list() == [True, False, False, True]
    assert fit.residuals(new).is_null().equals(expected["mean"].is_null())
    simulated = fit.simulate(new, 20_000, seed=1)
    assert np.isnan(simulated[:, [0, 3]]).all()
    close(simulated[:, 1:3].mean(0), expected["mean"][1:3], atol=0.15)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("right", ["f * x + z", "0 + f:x + f", "x + twin + f"])
def test_small_groups_estimate_exactly_what_lies_in_their_row_space(seed, right):
    df = regression_frame(500, 80, seed).with_columns(twin=0.1 * pl.col("x") + 7)
    fit = pb.lmb(f"y ~ {right}", df[:250], by="g").update(df[250:])
    factors = {"(Intercept)": pl.lit(1.0), **{f"f[{x}]": pl.col("f") == x for x in "abc"}}
    columns = [
        math.prod(factors.get(part, pl.col(part)).cast(pl.Float64) for part in term.split(":"))
        for term in fit.terms
    ]
    x = df.with_columns(own.alias(f"_{i}") for i, own in enumerate(columns))[
        :, df.width :
    ].to_numpy()
    lower = fit.summary()["lower"].to_numpy().reshape(-1, len(columns))
    for key, found in zip(fit.keys["g"], lower, strict=True):
        own = (df["g"] == key).to_numpy()
        rank, inverse = np.linalg.matrix_rank(x[own], 1e-9), np.linalg.pinv(x[own], 1e-11)
        is_estimable = (np.diag(inverse @ x[own]) > 1 - 1e-10) & (own.sum() > rank)
        assert (~np.isnan(found)).tolist() == is_estimable.tolist()
        if is_estimable.any():
            truth = sm.OLS(df["y"].to_numpy()[own], x[own]).fit()
            if truth.df_resid == own.sum() - rank:
                close(found[is_estimable], truth.conf_int()[is_estimable, 0], 1e-6, 1e-8)


@pytest.mark.parametrize(("se", "status"), [(0, "zero sigma"), (math.inf, "not finite")])
@pytest.mark.parametrize("rows", [6, 60_000])
def test_a_standard_error_of_zero_or_infinity_spoils_one_group_as_in_posterior(se, status, rows):
    df = regression_frame(rows).with_columns(g=pl.int_range(pl.len()) // 2)
    df = df.with_columns(se=pl.when(g=1).then(se).otherwise(pl.col("g") % 3 + 1.0))
    prior = pb.Normal(0, 2, sigma="se")
    expected = df.group_by("g").agg(pb.posterior("y", prior)).sort("g").unnest("y")
    for fit in (
        pb.lmb("y ~ 1", df, prior, by="g"),
        pb.lmb("y ~ 1", df[:3], prior, by="g").update(df[3:]),
    ):
        same(fit.summary().drop("term"), expected)
        assert fit.status().filter(pl.col("status") != "ok").rows() == [(1, status)]
    with pytest.raises(ValueError, match=r"sigma \(column 'se'\)"):
        pb.lmb("y ~ 1", df, prior)


def test_an_integral_that_cannot_be_done_gives_nulls_and_a_status():
    df = pl.DataFrame({"g": [1, 1, 2, 2], "y": [1.0, 2, 1, 2], "c": [1.0, 1, 1e16, 1e16]})
    prior = pb.IndependentNormalGamma(0, 1, shape=2, rate=2)
    fit = pb.lmb("y ~ 1", df, prior, by="g", counts="c")
    assert fit.status()["status"].to_list() == ["ok", "not converged"]
    assert fit.summary()["mean"].is_null().to_list() == [False, True]
    with pytest.raises(ValueError, match="did not converge"):
        pb.lmb("y ~ 1", df, prior, counts="c")


def test_the_nans_of_arrays_are_ordinary():
    df = regression_frame(50)
    holed = df.with_columns(x=pl.when(pl.int_range(pl.len()) > 0).then("x"))
    simulated = pb.lmb("y ~ x", df).simulate(holed, 1, seed=1)[0]
    covariance = pb.lmb("y ~ x", df[:1], by="g").vcov()
    assert simulated[0].tobytes() == covariance[0, 0, 0].tobytes() == np.float64("nan").tobytes()
    # The bits that the core gives a null are a NaN like any other when they come from outside.
    marked = np.array([0x7FF8_0000_6E75_6C6C], np.uint64).view(np.float64)
    table = pl.DataFrame({"mean": marked}).select(pb.posterior_from_stats(NN, n=5, mean="mean"))
    for found, n in ((pl.DataFrame({"y": simulated}).select(pb.posterior("y")), 50), (table, 5)):
        assert found.item()["n"] == n
        assert math.isnan(found.item()["mean"])


@pytest.mark.parametrize(
    ("name", "ask"),
    [
        ("status", pb.Fit.status),
        ("pd", pb.Fit.criteria),
        ("ratio", pb.Fit.prior_check),
        ("model", lambda fit: pb.compare_fits([fit])),
    ],
)
def test_a_result_gives_way_to_a_key_of_its_name(name, ask):
    df, prior = pl.DataFrame({"g": [1, 2] * 3, "y": range(6)}), pb.Normal(0, 1, sigma=1)
    expected = ask(pb.lmb("y ~ 1", df, prior, by="g")).rename({"g": name, name: f"({name})"})
    assert ask(pb.lmb("y ~ 1", df.rename({"g": name}), prior, by=name)).equals(expected)


def test_a_key_gives_way_to_the_dimensions_of_xarray():
    fit = pb.lmb("y ~ 1", {"chain": ["a", "b"] * 3, "y": range(6)}, by="chain")
    assert fit.to_xarray(2)["(chain)"].values.tolist() == ["a", "b"]
