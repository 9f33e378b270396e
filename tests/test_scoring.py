"""Holdout scores and leave-one-out, against refits and SciPy."""

import math

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import stats
from support import close, regression_frame, same

PRIORS = [
    pb.Flat(),
    pb.Normal(0, 3, sigma=1.2),
    pb.Normal(0, 3, sigma="z"),
    pb.Normal(0, 3, sigma=1.2, sigma_df=9, skew=0.5, growth=0.3),
    pb.NormalGamma(0, 0.1, shape=2, rate=3),
    pb.IndependentNormalGamma(0, 2, shape=2, rate=3),
    pb.KnownCoefficients([1, 0.5, 1, 0], shape=2, rate=3),
]
LEVELS = {"f": ["a", "b", "c"]}
INTERVAL = ["mean", "lower", "upper"]


def refits(formula, df, prior, **options):
    """Each row as predicted by a fit to the others."""
    found = []
    for index in range(df.height):
        row, is_own = df[index], pl.int_range(pl.len()) == index
        if "counts" in options:
            rest = df.with_columns(k=(pl.col("k") - is_own).clip(0))
        else:
            rest = df.filter(~is_own)
        fit = pb.lmb(formula, rest, prior, by="g", **options)
        predicted = fit.predict(row, interval="observation", level=0.9).select(INTERVAL)
        found.append(predicted.with_columns(log_density=fit.score(row)["log_score"]))
    return pl.concat(found)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
@pytest.mark.parametrize("options", [{}, {"weights": "w", "counts": "k", "offset": "z"}])
def test_loo_equals_a_refit_without_the_row(prior, options):
    # Groups of 1, 2, 5, 6 and 16 rows, so that some lose a level or all their degrees of freedom.
    sizes = np.repeat(range(5), [1, 2, 5, 6, 16])
    df = regression_frame(30).with_columns(g=sizes, k=np.resize([1, 2, 0.5, 1], 30))
    df = df.with_columns(y=pl.when(pl.int_range(30) == 29).then(60).otherwise("y"))
    options = options | {"levels": LEVELS}
    ours = pb.lmb("y ~ x + f", df, prior, by="g", **options).loo(df, level=0.9)
    same(ours, refits("y ~ x + f", df, prior, **options), rtol=1e-6)
    assert ours["log_density"].count() >= 20


def test_loo_under_the_independent_prior_in_a_large_group():
    df, prior = regression_frame(400), PRIORS[5]
    ours = pb.lmb("y ~ x + f", df, prior).loo(df.head(3), level=0.9)
    for index in range(3):
        rest = pb.lmb("y ~ x + f", df.filter(pl.int_range(400) != index), prior)
        close(
            ours[index, INTERVAL],
            rest.predict(df[index], interval="observation", level=0.9)[INTERVAL],
        )
        close(ours[index, "log_density"], rest.score(df[index])["log_score"].item())


def test_loo_of_a_lone_row_is_the_prior_however_vague():
    df = pl.DataFrame({"y": [3.0]})
    found = pb.lmb("y ~ 1", df, pb.Normal(0, 1e9, sigma=1)).loo(df)
    close(found["log_density"], [stats.norm(0, 1e9).logpdf(3)])


@pytest.mark.parametrize("prior", [PRIORS[4], PRIORS[5]], ids=str)
def test_loo_is_null_for_a_row_that_swamps_the_digits_of_the_others(prior):
    df = pl.DataFrame({"y": [0.1, -1.0, 0.7, 0.4, 1e12]})
    assert pb.lmb("y ~ 1", df, prior).loo(df)["lower"].is_null().to_list() == [False] * 4 + [True]


def test_loo_keeps_nulls_and_refuses_rows_that_were_not_fitted():
    df = regression_frame(40).with_columns(y=pl.when(pl.int_range(40) != 3).then("y"))
    fit, more = pb.lmb("y ~ x", df), regression_frame(40, seed=1)
    assert fit.loo(df.reverse().lazy())["mean"].reverse().is_null().arg_true().to_list() == [3]
    with pytest.raises(ValueError, match="for new rows, use score"):
        fit.loo(more)
    discounted = fit.update(more, discount=0.5)
    with pytest.raises(ValueError, match="discounted"):
        discounted.loo(pl.concat([df, more]))
    both = pl.concat([df.with_columns(k=0.5), more.with_columns(k=1.0)])
    same(discounted.loo(more), pb.lmb("y ~ x", both, counts="k").loo(both).tail(40))


def test_scores_are_those_of_the_textbook_predictive():
    train, test = regression_frame(90, 3), regression_frame(200, 4, seed=1)
    test = test.with_columns(k=pl.int_range(200) % 3, x=pl.when(pl.col("z") > 1.2).then("x"))
    fit = pb.lmb("y ~ x", train.with_columns(k=1), by="g", weights="w", counts="k")
    found = fit.score(test, level=0.8)
    assert found.columns == ["g", "n", "rmse", "coverage", "log_score"]
    assert found.row(3) == (3, 0, None, None, None)
    for group in range(3):
        own, new = train.filter(g=group), test.filter(g=group).drop_nulls()
        x, w, y = np.c_[np.ones(len(own)), own["x"]], own["w"].to_numpy(), own["y"].to_numpy()
        inverse = np.linalg.inv(x.T * w @ x)
        beta = inverse @ (x.T * w @ y)
        variance = w @ (y - x @ beta) ** 2 / (len(y) - 2)
        at, y, k = np.c_[np.ones(len(new)), new["x"]], new["y"].to_numpy(), new["k"].to_numpy()
        spread = (at @ inverse * at).sum(axis=1) + 1 / new["w"].to_numpy()
        law = stats.t(len(own) - 2, at @ beta, np.sqrt(variance * spread))
        parts = [(y - at @ beta) ** 2, abs(law.cdf(y) - 0.5) < 0.4, law.logpdf(y)]
        squares, coverage, log_score = np.average(parts, axis=1, weights=k)
        close(found.row(group), [group, k.sum(), math.sqrt(squares), coverage, log_score])


@pytest.mark.parametrize("prior", [PRIORS[1], PRIORS[4], PRIORS[5]], ids=str)
@pytest.mark.parametrize("y", [2.0, 9.0])
def test_a_log_score_is_a_ratio_of_evidences(prior, y):
    df = regression_frame(30)
    fit, row = pb.lmb("y ~ x", df, prior), df.head(1).with_columns(y=y)
    gain = fit.update(row).criteria()["log_evidence"] - fit.criteria()["log_evidence"]
    close(fit.score(row)["log_score"], gain, 1e-7)


def test_a_score_survives_far_rows_and_marks_nan():
    fit = pb.lmb(
        "y ~ 1", pl.DataFrame({"g": [1, 2], "y": [0.0, 0]}), pb.Normal(0, 1, sigma=1), by="g"
    )
    found = fit.score({"g": [2, 1, 1], "y": [1e4, 0.0, 1.0]})
    close(found[1, "log_score"], stats.norm(0, math.sqrt(1.5)).logpdf(1e4))
    spoiled = fit.score(pl.DataFrame({"g": [1, 1], "y": [math.nan, 0.0]}))
    assert all(map(math.isnan, spoiled.row(0)[2:]))
    assert fit.score(pl.DataFrame(schema={"g": pl.Int64, "y": pl.Float64})).is_empty()


@pytest.mark.parametrize("by", [None, "g"])
def test_fits_are_compared_by_their_left_out_rows(by):
    df = regression_frame(150, 3).sort("x")
    fits = {formula: pb.lmb(formula, df, by=by) for formula in ("y ~ 1", "y ~ x + z", "y ~ z")}
    table = pb.compare_fits(fits, df.to_arrow().to_reader())
    logs = df.with_columns(**{name: fit.loo(df)["log_density"] for name, fit in fits.items()})
    assert table["model"].to_list() == ["y ~ x + z", "y ~ z", "y ~ 1"] * (3 if by else 1)
    for row in table.iter_rows(named=True):
        own = logs.filter(g=row["g"]) if by else logs
        gaps = own["y ~ x + z"] - own[row["model"]]
        expected = [len(own), own[row["model"]].sum(), gaps.sum(), gaps.std() * len(own) ** 0.5]
        close([row[name] for name in ("n_loo", "elpd_loo", "delta_elpd", "se_delta")], expected)
