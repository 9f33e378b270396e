"""Extreme weights, outliers, counts and sizes."""

import math

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import NN, close, regression_frame, same


@pytest.mark.parametrize("rows", [100, 50_000])
@pytest.mark.parametrize("right", ["1", "x", "x + f"])
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("size", ["weights", "counts"])
def test_a_light_outlier_may_come_first(rows, right, by, size):
    df = regression_frame(rows, 2)
    outlier = df[:1].with_columns(y=1e15, x=-1e14, w=1e-30)

    def fit(*parts):
        return pb.lmb(f"y ~ {right}", pl.concat(parts), by=by, **{size: "w"})

    expected = fit(df, outlier).summary()
    assert expected["sd"].min() > 1e-3
    same(fit(outlier, df).summary(), expected)
    if right == "1" and by:
        same(fit(outlier).update(df).summary(), expected)


def test_pd_survives_a_huge_deviance():
    df = pl.DataFrame({"y": [1e9, *np.linspace(-1, 1, 99)]})
    close(pb.lmb("y ~ 1", df, pb.Normal(0, 10, sigma=1)).criteria()["pd"], 100 / 100.01)
    for prior in (pb.Flat(), pb.NormalGamma(0, 1, shape=2, rate=2)):
        fit = pb.lmb("y ~ 1", df.with_columns(c=1e13), prior, counts="c")
        close(fit.criteria()["pd"], 2)


@pytest.mark.parametrize("right", ["1", "x", "x + z"])
def test_the_independent_prior_with_enormous_counts(right):
    df = regression_frame(3).with_columns(c=1e12)
    prior = pb.IndependentNormalGamma(0, 1, shape=2, rate=2)
    fit = pb.lmb(f"y ~ {right}", df, prior, counts="c")
    # Sigma is then as good as known.
    known = pb.Normal(0, 1, sigma=math.sqrt(fit.dispersion()["mean"].item()))
    same(fit.summary(), pb.lmb(f"y ~ {right}", df, known, counts="c").summary(), rtol=1e-5)


@pytest.mark.parametrize("rows", [10_000, 200_000])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_more_groups_and_terms_than_memory_are_refused(rows, is_sorted):
    index = pl.int_range(rows, eager=True)
    df = pl.DataFrame({"y": index, "f": index % 997, "g": index if is_sorted else -index})
    if 4 * 8 * rows * 997**2 / 2 < pb._core.total_memory():
        pytest.skip("this machine could hold it")
    with pytest.raises(ValueError, match=rf"{rows} groups of 997 terms would need \d+ GB"):
        pb.lmb("y ~ factor(f)", df, NN, by="g")
