"""A posterior column of any shape, which holds quantiles."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from posteriors import tabulated
from scipy import stats
from support import close, regression_frame, same

SHAPES = [stats.t([3]), stats.lognorm([0.8]), stats.skewnorm([20]), stats.laplace([1e6], [0.1])]


@pytest.mark.parametrize("truth", SHAPES, ids=lambda truth: truth.dist.name)
def test_queries_and_draws_survive_parquet(truth, tmp_path):
    tabulated(truth).to_frame().write_parquet(tmp_path / "d.parquet")
    frame = pl.read_parquet(tmp_path / "d.parquet")
    shares = np.linspace(0.001, 0.999, 200)
    points = frame.join(pl.DataFrame({"p": shares, "x": truth.ppf(shares)}), how="cross")
    answers = points.select(
        quantile=pb.quantile("d", "p"), below=pb.prob_below("d", "x"), above=pb.prob_above("d", "x")
    )
    close(answers["quantile"], points["x"], rtol=0, atol=0.02 * truth.std()[0])
    close(answers["below"], shares, rtol=0, atol=0.005)
    close(answers["above"], 1 - shares, rtol=0, atol=0.005)
    assert stats.kstest(pb.sample(frame, "d", 20_000, seed=1)["d"], truth.cdf).pvalue > 0.01


def test_null_nan_and_disorder():
    frame = tabulated(stats.norm(np.arange(3))).to_frame()

    def with_field(values):
        return frame.with_columns(pl.col("d").struct.with_fields(q3=pl.Series(values)))

    found = with_field([None, np.nan, -0.45]).select(pb.prob_above("d", 0)).to_series()
    assert found.is_nan().to_list() == [None, True, False]
    with pytest.raises(pl.exceptions.ComputeError, match="q1 to q15 of column 'd'"):
        with_field([9.0, 9, 9]).select(pb.prob_above("d", 0))


def test_an_index_lets_draws_be_pivoted():
    frame = tabulated(stats.norm(np.arange(3))).to_frame().with_columns(g=pl.Series([*"cab"]))
    draws = pb.sample(frame, "d", 4, by="g", seed=1, index=True)
    assert draws.columns == ["g", "draw", "d"]
    same(draws.drop("draw"), pb.sample(frame, "d", 4, by="g", seed=1))
    assert draws.pivot("g", index="draw")["b"].equals(draws.filter(g="b")["d"])
    for names in ({"d": "draw"}, {"g": "draw"}):
        with pytest.raises(ValueError, match="'draw'"):
            pb.sample(
                frame.rename(names), names.get("d", "d"), 4, by=names.get("g", "g"), index=True
            )


def test_a_fit_whose_posterior_is_a_mixture_gives_such_a_column():
    prior = pb.IndependentNormalGamma(0, 3, shape=1, rate=1)
    fit = pb.lmb("y ~ x", regression_frame(30, 6), prior, by="g")
    slopes, exact = fit.posterior("x"), fit.summary(0.8).filter(term="x")
    assert slopes["posterior"].struct.fields[-1] == "q15"
    error = slopes.select(pb.quantile("posterior", 0.1)).to_series() - exact["lower"]
    assert (error.abs() < 0.002 * exact["sd"]).all()
