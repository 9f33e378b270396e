"""Adjusted means, posterior columns, back-transformed predictions, forgetting and printouts."""

import numpy as np
import pandas as pd
import patsy
import polars as pl
import polars_bayes as pb
import pytest
import statsmodels.formula.api as smf
from polars_bayes.results import lookup
from support import SUMMARY, close, regression_frame, same, values

PRIORS = [
    pb.Flat(),
    pb.Normal(0, 3, sigma=1.2),
    pb.Normal(0, 3, sigma=1.2, sigma_df=9),
    pb.NormalGamma(0, 0.1, shape=2, rate=3),
    pb.IndependentNormalGamma(0, 2, shape=2, rate=3),
]


@pytest.mark.parametrize("control", [None, "b"])
def test_marginal_means_are_those_of_statsmodels(control):
    df = regression_frame(300, 3).sort("x").cast({"f": pl.Enum(["a", "b", "c"])})
    found = pb.lmb("y ~ f * x + z", df, by="g").marginal_means(df.drop("y"), "f", control=control)
    assert found.schema["f"] == df.schema["f"]
    assert found.select("g", "f").rows() == [(g, f) for g in range(3) for f in "abc"]
    for group, level, *ours in found.iter_rows():
        own = df.filter(g=group).cast({"f": pl.String}).to_pandas()
        ols, info = smf.ols("y ~ f * x + z", own).fit(), patsy.dmatrix("f * x + z", own).design_info
        means = {f: np.asarray(patsy.dmatrix(info, own.assign(f=f))).mean(axis=0) for f in "abc"}
        if level == control:
            assert ours == [0, 0, 0, 0]
            continue
        test = ols.t_test(means[level] - means.get(control, 0))
        close([ours[0], *ours[2:]], [test.effect.item(), *test.conf_int().ravel()])


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_a_marginal_mean_is_the_prediction_at_the_mean_row(prior):
    df = regression_frame(60).with_columns(t=pl.int_range(60) % 2, k=pl.int_range(60) % 3)
    df = df.with_columns(x=pl.when(pl.col("z") > 1.5).then("x"))
    fit = pb.lmb("y ~ t + x", df, prior, counts="k", offset="z")
    centre = df.drop_nulls().select((pl.col("x", "z") * pl.col("k")).sum() / pl.col("k").sum())
    expected = fit.predict(pl.DataFrame({"t": [0, 1]}).join(centre, how="cross"), level=0.8)
    same(fit.marginal_means(df.lazy(), "t", level=0.8).drop("t"), expected, 1e-7)
    difference = fit.marginal_means(df, "t", control=0).filter(t=1)
    close(values(difference), values(fit.summary().filter(term="t")), 1e-7)


def test_a_control_may_be_a_pandas_interval():
    df = regression_frame(40).to_pandas()
    df["band"] = pd.cut(df["z"], [1, 3, 5])
    fit = pb.lmb("y ~ band + x", df)
    found = fit.marginal_means(df, "band", control=pd.Interval(1, 3))
    close(values(found[1]), values(fit.summary()[1]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factor": "F"}, "not among the predictors .* did you mean 'f'"),
        ({"factor": "g"}, "is a key"),
        ({"factor": "f", "control": "d"}, "control is 'd', but the levels of 'f' are a, b, c"),
        ({"factor": "f", "level": 2}, "level must be"),
        ({"factor": "x"}, "2,000 different values"),
    ],
)
def test_mistakes_in_marginal_means_are_named(arguments, message):
    df = regression_frame(2000, 2)
    with pytest.raises(ValueError, match=message):
        pb.lmb("y ~ f + x", df, by="g").marginal_means(df, **arguments)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_a_term_is_a_posterior_column_that_survives_parquet(prior, tmp_path):
    fit = pb.lmb("y ~ x + z", regression_frame(60, 3), prior, by="g")
    fit.posterior("x").write_parquet(tmp_path / "slopes.parquet")
    column = pl.read_parquet(tmp_path / "slopes.parquet")
    assert column.columns == ["g", "posterior"]
    close(values(column.unnest("posterior")), values(fit.summary().filter(term="x")))
    expected = fit.tail_probabilities(0.5).filter(term="x")["prob_above"]
    close(column.select(pb.prob_above("posterior", 0.5)).to_series(), expected, 1e-3)
    with pytest.raises(ValueError, match="term names 'X'"):
        fit.posterior("X")
    with pytest.raises(ValueError, match="group is for a multilevel fit"):
        fit.posterior("x", group="g")


def test_draws_can_be_numbered():
    fit = pb.lmb("y ~ x", regression_frame(30, 2), by="g")
    draws = fit.sample(3, seed=1, index=True)
    assert draws[:, :2].rows() == [(g, draw) for g in range(2) for draw in range(3)]
    assert draws.drop("draw").equals(fit.sample(3, seed=1))
    clashing = pb.lmb("y ~ draw", regression_frame(30).rename({"x": "draw"}))
    assert clashing.sample(2, index=True).columns == ["(draw)", "(Intercept)", "draw", "(sigma)"]


@pytest.mark.parametrize(
    ("function", "inverse"),
    [
        ("log", np.exp),
        ("np.log1p", np.expm1),
        ("log10", lambda x: 10**x),
        ("log2", np.exp2),
        ("sqrt", lambda x: np.maximum(x, 0) ** 2),
    ],
)
@pytest.mark.parametrize("interval", ["mean", "observation"])
def test_predictions_go_back_to_the_units_of_the_response(function, inverse, interval):
    df = regression_frame(40).with_columns(pl.col("y").exp())
    fit, new = pb.lmb(f"{function}(y) ~ x", df), pl.DataFrame({"x": [-9.0, 3.0, None]})
    found = fit.predict(new, interval=interval, back_transform=True)
    assert (found.columns, found.row(2)) == (["median", "lower", "upper"], (None, None, None))
    close(found[:2], inverse(fit.predict(new[:2], interval=interval).drop("sd").to_numpy()))


def test_a_back_transformed_median_is_no_mean():
    df = pl.DataFrame({"y": [50.0, 90, 20]})
    fit = pb.lmb("log(y) ~ 1", df, pb.IndependentNormalGamma(0, 1, shape=2, rate=1))
    median = np.log(fit.predict(df[0], back_transform=True)["median"].item())
    close(fit.tail_probabilities(median)["prob_below"], [0.5], 1e-6)
    assert abs(median - fit.summary()["mean"].item()) > 0.01


@pytest.mark.parametrize("left", ["y", "log(z + 1)", "exp(y)", "log(z, 3)"])
def test_other_responses_are_not_back_transformed(left):
    df = regression_frame(9)
    with pytest.raises(ValueError, match="back_transform needs a response that is log, "):
        pb.lmb(f"{left} ~ x", df).predict(df, back_transform=True)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_a_discount_is_a_count_and_is_saved(prior, tmp_path):
    parts = [regression_frame(40, 2 + seed, seed) for seed in range(3)]
    fit = pb.lmb("y ~ x + f", parts[0], prior, by="g", weights="w").update(parts[1], discount=0.5)
    fit.save(tmp_path / "fit")
    fit = pb.load(tmp_path / "fit").update(parts[2], discount=0.8)
    rows = pl.concat(own.with_columns(k=k) for own, k in zip(parts, [0.4, 0.8, 1.0], strict=True))
    whole = pb.lmb("y ~ x + f", rows, prior, by="g", weights="w", counts="k")
    same(fit.summary().select(SUMMARY), whole.summary().select(SUMMARY))
    same(fit.criteria(), whole.criteria())


@pytest.mark.parametrize("discount", [0, -1, 1.5, float("nan"), "0.5"])
def test_a_bad_discount_is_named(discount):
    df = regression_frame(9)
    with pytest.raises((ValueError, TypeError), match="discount must be"):
        pb.lmb("y ~ x", df).update(df, discount=discount)


def test_a_notebook_shows_a_table_and_no_markup_of_the_user():
    df = regression_frame(30).with_columns(pl.col("x").alias("<b>"), g=pl.lit("<script>&"))
    page = pb.lmb("y ~ `<b>`", df, by="g")._repr_html_()
    assert page.count("<tr>") == 3
    assert "<b>" not in page
    assert "<script>" not in page
    assert "&lt;script&gt;&amp;" in page


@pytest.mark.parametrize("prior", [PRIORS[0], PRIORS[3], PRIORS[4]], ids=str)
def test_a_wide_fit_answers_alike_however_often_and_in_whatever_order_it_is_asked(prior):
    df = regression_frame(1500, 2).with_columns(f=pl.int_range(1500) % 110)
    df = df.filter((pl.col("f") != 7) | (pl.col("g") == 0))
    new = df.head(5).with_columns(g=pl.Series([1, 5, 0, 1, 0]))
    questions = [pb.Fit.criteria, lambda fit: fit.predict(new), pb.Fit.summary, pb.Fit.status]

    def fitted():
        return pb.lmb("y ~ factor(f) + x", df, prior, by="g")

    used = fitted()
    for ask in [*questions[::-1], *questions]:
        assert ask(used).equals(ask(fitted()))


@pytest.mark.parametrize(
    "dtype",
    [pl.Int16, pl.Float64, pl.String, pl.Categorical, pl.Date, pl.Decimal(9, 1), pl.Binary, "Enum"],
)
@pytest.mark.parametrize("by", [["a"], ["a", "b"], ["b", "a"]])
def test_a_few_keys_are_found_as_many_are(dtype, by, monkeypatch):
    index = pl.int_range(2000, eager=True)
    a = (index % 500).set(index % 500 == 7, None)
    if dtype == pl.Float64:
        a = a.cast(dtype).replace(9, float("nan"))
    elif dtype in (pl.Categorical, pl.Binary, "Enum"):
        a = a.cast(pl.String)
        dtype = pl.Enum(a.drop_nulls().unique(maintain_order=True)) if dtype == "Enum" else dtype
    df = pl.DataFrame({"a": a.cast(dtype), "b": index // 500, "y": index.sin()})
    fit = pb.lmb("y ~ 1", df.filter(index % 500 != 11), PRIORS[1], by=by)
    new = df[[0, 7, 9, 11, 1999, 0]]
    expected = fit.predict(new)
    monkeypatch.setattr(lookup, "_KEYS_PER_BISECTION", 1)
    for row in range(new.height):
        assert fit.predict(new[row]).equals(expected[row])
    assert fit.predict(new.cast({"b": pl.UInt8})).equals(expected)
