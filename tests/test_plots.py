"""Charts hold the right numbers, and render."""

import altair as alt
import polars as pl
import polars_bayes as pb
import pytest
import vl_convert
from scipy import stats
from support import NN, close, regression_frame, same


def drawn(chart):
    """The largest table in a chart, which must render."""
    specification = chart.to_dict()
    assert "<path" in vl_convert.vegalite_to_svg(specification)
    return pl.DataFrame(max(specification["datasets"].values(), key=len))


@pytest.mark.parametrize(
    ("chart", "truths"),
    [
        (
            lambda: pb.plot_normal_normal(0, 1, 2, 3, 4),
            [stats.norm(0, 1), stats.norm(3, 1), stats.norm(1.5, 0.5**0.5)],
        ),
        (
            lambda: pb.plot_beta_binomial(4, 6, 14, 30),
            [stats.beta(4, 6), stats.beta(15, 17), stats.beta(18, 22)],
        ),
        (
            lambda: pb.plot_gamma_poisson(3, 4, 3, 9),
            [stats.gamma(a, scale=1 / b) for a, b in ((3, 4), (4, 9), (6, 13))],
        ),
    ],
)
def test_prior_likelihood_and_posterior(chart, truths):
    table = drawn(chart())
    for name, truth in zip(["prior", "scaled likelihood", "posterior"], truths, strict=True):
        curve = table.filter(model=name)
        assert curve.height > 100
        close(curve["density"], truth.pdf(curve["x"]))


def test_each_curve_can_be_switched_off():
    def models(**switches):
        return set(drawn(pb.plot_normal_normal(7, 1.5, 1.8, 6.1, 22, **switches))["model"])

    assert models(prior=False) == {"scaled likelihood", "posterior"}
    assert models(likelihood=False, posterior=False) == {"prior"}
    assert set(drawn(pb.plot_beta_binomial(0.5, 0.5))["model"]) == {"prior"}


def test_charts_of_a_fit():
    df = regression_frame(80)
    fit = pb.lmb("y ~ x + f", df, NN)
    close(drawn(pb.plot_coefficients(fit))["upper"], fit.summary()["upper"])
    curve = drawn(pb.plot_prior_posterior(fit)).filter(term="x", model="posterior")
    close(curve["density"], stats.norm(*fit.summary().select("mean", "sd").row(1)).pdf(curve["x"]))
    close(
        drawn(pb.plot_predictive_check(fit, df, seed=1)).filter(source="observed")["x"],
        df["y"].sort(),
    )


def test_charts_of_groups():
    df = regression_frame(60_000, 6000).rename({"g": "a.b"})
    fit = pb.lmb("y ~ x", df, NN, by="a.b")
    slopes = fit.summary().filter(term="x")["mean"].sort(descending=True)
    close(drawn(pb.plot_groups(fit, top=3))["mean"], [*slopes[:3], *slopes[-3:]])
    table = df.group_by("a.b").agg(pb.posterior("y", NN), raw=pl.col("y").mean())
    points = drawn(pb.plot_shrinkage(table, "y", raw="raw"))
    close(points["pooled"], points["raw"] * points["n"] / (points["n"] + 1))
    arms = df.group_by("f", side=pl.col("x") > 3).agg(pb.posterior("y"))
    assert (
        drawn(pb.plot_arms(arms, "y", arm="f", by="side")).select("arm", "segment").n_unique() == 6
    )


@pytest.mark.parametrize("n", [0, 48, 49, 199, 400])
def test_any_number_of_simulations_is_within_the_row_limit(n):
    df = regression_frame(300)
    table = drawn(pb.plot_predictive_check(pb.lmb("y ~ x", df), df, n=n, seed=1))
    assert table["set"].n_unique() == n + 1
    close(table.filter(source="observed")["x"][[0, -1]], [df["y"].min(), df["y"].max()])
    assert alt.data_transformers.options == {}


@pytest.mark.parametrize("levels", [13, 110])
def test_any_number_of_terms_is_within_the_row_limit(levels):
    fit = pb.lmb("y ~ factor(g)", regression_frame(2000, levels), NN)
    (rows,) = pb.plot_prior_posterior(fit, fit.terms).to_dict()["datasets"].values()
    assert pl.DataFrame(rows).select("term", "model").n_unique() == 2 * levels


def test_a_predictive_check_reads_a_stream_once():
    df = regression_frame(80)
    fit = pb.lmb("y ~ x + f", df, weights="w")
    stream = pl.scan_arrow_c_stream(df.to_arrow().to_reader(10))
    same(*(drawn(pb.plot_predictive_check(fit, data, seed=1)) for data in (stream, df)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df, fit, table: pb.plot_groups(table, "y"), r"result of lmb\(\), got DataFrame"),
        (lambda df, fit, table: pb.plot_coefficients(fit.summary()), "result of lmb"),
        (lambda df, fit, table: pb.plot_prior_posterior(NN), "result of lmb"),
        (lambda df, fit, table: pb.plot_predictive_check(df, fit), "result of lmb"),
        (lambda df, fit, table: pb.plot_groups(fit, ["x"]), "term must be the name"),
        (lambda df, fit, table: pb.plot_groups(fit, top=2.0), "top must be a whole number"),
        (lambda df, fit, table: pb.plot_shrinkage(fit, "y", raw="x"), "use plot_groups"),
        (lambda df, fit, table: pb.plot_shrinkage(df, "y", raw="x"), "'y' must hold posteriors"),
        (lambda df, fit, table: pb.plot_shrinkage(table, "y", raw="f"), "'f' must be numeric"),
        (lambda df, fit, table: pb.plot_arms(df, "y", arm="f"), "'y' must hold posteriors"),
        (lambda df, fit, table: pb.plot_arms(table, "y", arm=["f"]), "arm must be a column name"),
    ],
)
def test_a_wrong_argument_gets_its_cause(call, message):
    df = regression_frame(80)
    with pytest.raises((TypeError, ValueError), match=message):
        call(df, pb.lmb("y ~ x", df, by="f"), df.group_by("f").agg(pb.posterior("y")))


@pytest.fixture
def uneven():
    """An ordinary group, one fitted exactly, and one with no usable row."""
    return pl.DataFrame({"g": list("aaabbbc"), "y": [1.0, 2, 4, 5, 5, 5, None]})


def test_groups_with_no_interval_or_no_answer(uneven):
    fit = pb.lmb("y ~ 1", uneven, by="g")
    table = drawn(pb.plot_groups(fit))
    assert table["label"].to_list() == ["b", "a"]
    assert table["lower"].is_null().to_list() == [True, False]
    assert drawn(pb.plot_predictive_check(fit, uneven, seed=1))["x"].is_finite().all()
    assert drawn(pb.plot_groups(pb.lmb("y ~ 1", uneven.tail(1), by="g"))).is_empty()

    exact = pb.lmb("y ~ 1", uneven.filter(g="b"))
    assert drawn(pb.plot_coefficients(exact)).select("mean", "upper").row(0) == (5, None)
    with pytest.raises(ValueError, match="group with no interval"):
        pb.plot_predictive_check(exact, uneven)


@pytest.mark.parametrize("by", [None, "site"])
def test_arms_with_no_interval_or_no_answer(uneven, by):
    table = uneven.group_by("g").agg(pb.posterior("y"), raw=pl.col("y").mean(), site=1)
    curves = drawn(pb.plot_arms(table, "y", arm="g", by=by))
    assert curves.filter(pl.col("density").is_null()).select("arm", "x").rows() == [("b", 5)]
    assert set(curves.drop_nulls()["arm"]) == {"a"}
    assert drawn(pb.plot_shrinkage(table, "y", raw="raw"))["n"].to_list() == [3, 3]
    assert drawn(pb.plot_arms(table.filter(g="c"), "y", arm="g", by=by)).is_empty()
    pb.plot_shrinkage(table.filter(g="c"), "y", raw="raw").to_json()
