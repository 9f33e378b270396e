"""Charts hold the right numbers, and render."""

import datetime
import re

import altair as alt
import numpy as np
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


def texts(chart):
    """The words of the rendered chart, in order."""
    return re.findall(r">([^<]+)</text>", vl_convert.vegalite_to_svg(chart.to_dict()))


def table_with(chart, column):
    """The table of a chart that has this column."""
    tables = map(pl.DataFrame, chart.to_dict()["datasets"].values())
    return next(table for table in tables if column in table.columns)


def test_the_intercept_has_an_axis_of_its_own():
    fit = pb.lmb("I(y + 9000) ~ x + f", regression_frame(80))
    intercept, slopes = pb.plot_coefficients(fit).vconcat
    assert isinstance(slopes, alt.LayerChart)
    assert intercept.transform[0].filter.oneOf == ["(Intercept)"]
    chosen = pb.plot_coefficients(fit, [fit.terms[2], "x"])
    assert [word for word in texts(chosen) if word in fit.terms] == [fit.terms[2], "x"]
    assert "(Intercept)" in texts(pb.plot_coefficients(fit, "(Intercept)"))


def test_the_predictive_check_has_a_legend():
    df = regression_frame(80)
    assert {"observed", "simulated"} <= set(
        texts(pb.plot_predictive_check(pb.lmb("y ~ x", df), df))
    )


def test_a_caterpillar_marks_its_reference_and_the_omitted_middle():
    table = regression_frame(6000, 300).group_by("g").agg(pb.posterior("y")).rename({"y": "*"})
    chart = pb.plot_caterpillar(table.to_pandas(), "*", by="g", top=3, reference=2, level=0.5)
    ranked = table.rename({"*": "y"}).with_columns(quartile=pb.quantile("y", 0.25)).unnest("y")
    ranked = ranked.sort("mean", descending=True)
    close(drawn(chart)["lower"], ranked["quartile"][[0, 1, 2, -3, -2, -1]])
    assert table_with(chart, "least").row(0) == ("... 294 more", *ranked["mean"][[-4, 3]])
    assert table_with(chart, "reference").item() == 2
    labels = [*map(str, ranked["g"][:3]), "... 294 more", *map(str, ranked["g"][-3:])]
    assert "|".join(labels) in "|".join(texts(chart))


@pytest.fixture
def arms():
    rng = np.random.default_rng(0)
    rows = {"day": rng.integers(0, 30, 9000), "a.b": rng.choice([*"ABC"], 9000)}
    users = pl.DataFrame(rows).with_columns(y=rng.random(9000) < 0.3)
    return users.group_by("day", "a.b").agg(pb.posterior("y"))


def test_three_arms_by_thirty_segments(arms):
    chart = pb.plot_arms(arms, "y", arm="a.b", by="day")
    assert drawn(chart).select("arm", "segment").n_unique() == 90
    assert [word for word in texts(chart) if word.isdigit()][-30:] == list(map(str, range(30)))


@pytest.mark.parametrize(("relative", "upper"), [(True, "lift_upper"), (False, "upper")])
def test_lift_by_segment(arms, relative, upper):
    result = pb.compare(arms, "y", arm="a.b", by="day", control="A", relative=relative)
    chart = pb.plot_lift(result, arm="a.b", by="day", margin=0.05)
    close(drawn(chart)["upper"], result[upper].drop_nulls())
    assert any(word.endswith("%") for word in texts(chart)) == relative
    assert drawn(pb.plot_lift(result.filter(day=3), arm="a.b"))["segment"].to_list() == ["B", "C"]
    with pytest.raises(ValueError, match="name every key"):
        pb.plot_lift(result, arm="a.b")


@pytest.mark.parametrize("interval", ["mean", "observation"])
def test_a_fitted_line_over_its_data(interval):
    df = regression_frame(5001)
    fit = pb.lmb("y ~ poly(x, 2) + w + f", df)
    chart = pb.plot_fit(fit, df.lazy(), "x", by="f", interval=interval, level=0.8)
    assert drawn(chart).join(df, on=["x", "y"]).height == 2000
    lines = table_with(chart, "upper").with_columns(f="line", w=df["w"].median())
    assert lines["f"].n_unique() == df["f"].n_unique()
    close(lines["upper"], fit.predict(lines, interval=interval, level=0.8)["upper"])


def test_fitted_lines_along_dates_and_factors_and_for_each_group():
    df = regression_frame(90).with_row_index("day")
    df = df.with_columns(
        at=datetime.date(2020, 1, 1) + pl.duration(days="day"),
        dose=pl.col("day") % 3 / 2,
        y=pl.when(pl.col("day") > 0).then("y"),
    )
    chart = pb.plot_fit(pb.lmb("y ~ at", df, by="f"), df, "at")
    assert table_with(chart, "y").height == 89
    assert set(drawn(chart)["line"]) == set(df["f"])
    chart = pb.plot_fit(pb.lmb("y ~ factor(dose)", df), df, "dose")
    close(
        table_with(chart, "mean")["mean"], df.group_by("dose").agg(pl.mean("y")).sort("dose")["y"]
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
        (lambda df, fit, table: pb.plot_groups(table, "y"), "got DataFrame.*plot_caterpillar"),
        (lambda df, fit, table: pb.plot_coefficients(fit.summary()), "result of lmb"),
        (lambda df, fit, table: pb.plot_prior_posterior(NN), "result of lmb"),
        (lambda df, fit, table: pb.plot_predictive_check(df, fit), "result of lmb"),
        (lambda df, fit, table: pb.plot_groups(fit, ["x"]), "term must be the name"),
        (lambda df, fit, table: pb.plot_groups(fit, top=2.0), "top must be a whole number"),
        (lambda df, fit, table: pb.plot_shrinkage(fit, "y", raw="x"), "use plot_groups"),
        (lambda df, fit, table: pb.plot_shrinkage(df, "y", raw="x"), "'y' must hold posteriors"),
        (lambda df, fit, table: pb.plot_shrinkage(table, "y", raw="f"), "'f' must be numeric"),
        (lambda df, fit, table: pb.plot_groups(fit, group="f"), "group is for a multilevel"),
        (lambda df, fit, table: pb.plot_groups(fit, reference="0"), "reference must be a number"),
        (lambda df, fit, table: pb.plot_caterpillar(table, "y", by=None), "by must name"),
        (lambda df, fit, table: pb.plot_caterpillar(table, "y", by="f", top=0), "top must be"),
        (lambda df, fit, table: pb.plot_lift(table, arm="f"), "compare.. with a control"),
        (lambda df, fit, table: pb.plot_fit(fit, df, "w"), "x must be a predictor"),
        (lambda df, fit, table: pb.plot_fit(fit, df, "x", by="w"), "filter it to at most 8"),
        (lambda df, fit, table: pb.plot_fit(pb.lmb("y ~ f", df), df, "f"), "numbers or dates"),
        (lambda df, fit, table: pb.plot_coefficients(pb.lmb("y ~ x", df), "z"), "terms names 'z'"),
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
