"""The laws of conjugate updating, written once and run on every family."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import stats
from support import close, described, same, values

GROUPS = 4000


class Family(NamedTuple):
    prior: pb.Prior
    marginal: object
    """The prior of the parameter, in SciPy."""
    simulate: Callable
    """From a generator and each row's size (one row of the array per group): truths and rows."""
    size: str
    following: pb.Prior
    """The prior that reads a posterior's fields."""


def known_sigma(rng, size):
    truth = rng.normal(1, 2, (GROUPS, 1))
    return truth, rng.normal(truth, 3 / np.sqrt(size))


def unknown_sigma(rng, size):
    sigma = rng.gamma(3, 1 / 4, (GROUPS, 1)) ** -0.5
    truth = rng.normal(1, sigma / 2**0.5)
    return truth, rng.normal(truth, sigma / np.sqrt(size))


def binomial(rng, size):
    truth = rng.beta(2, 5, (GROUPS, 1))
    return truth, rng.binomial(size, truth)


def poisson(rng, size):
    truth = rng.gamma(3, 1 / 2, (GROUPS, 1))
    return truth, rng.poisson(size * truth)


def gamma_response(rng, size):
    truth = rng.gamma(3, 1 / 2, (GROUPS, 1))
    return truth, rng.gamma(1.5 * size, 1 / truth)


NEXT_NORMAL_GAMMA = pb.NormalGamma("location", "n0", shape="shape", rate="rate")
FAMILIES = [
    Family(
        pb.Normal(1, 2, sigma=3),
        stats.norm(1, 2),
        known_sigma,
        "weights",
        pb.Normal("mean", "sd", sigma=3),
    ),
    Family(
        pb.NormalGamma(1, 2, shape=3, rate=4),
        stats.t(6, 1, (2 / 3) ** 0.5),
        unknown_sigma,
        "weights",
        NEXT_NORMAL_GAMMA,
    ),
    Family(pb.Flat(), None, unknown_sigma, "weights", NEXT_NORMAL_GAMMA),
    Family(pb.Beta(2, 5), stats.beta(2, 5), binomial, "trials", pb.Beta("alpha", "beta")),
    Family(
        pb.Gamma(3, 2), stats.gamma(3, scale=0.5), poisson, "exposure", pb.Gamma("shape", "rate")
    ),
    Family(
        pb.Gamma(3, 2, response_shape=1.5),
        stats.gamma(3, scale=0.5),
        gamma_response,
        "exposure",
        pb.Gamma("shape", "rate", response_shape=1.5),
    ),
]
pytestmark = [
    pytest.mark.parametrize("family", FAMILIES, ids=lambda family: repr(family.prior)),
    pytest.mark.parametrize("seed", range(3)),
]


def simulated(family, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 6, (GROUPS, 4 + seed))
    truth, y = family.simulate(rng, size)
    g, t = np.indices(size.shape).reshape(2, -1)
    return truth.ravel(), pl.DataFrame({"g": g, "t": t, "y": y.ravel(), "size": size.ravel()})


def fit(family, rows, prior=None):
    expr = pb.posterior("y", prior or family.prior, **{family.size: "size"})
    return rows.group_by("g").agg(expr).sort("g").unnest("y")


def test_two_batches_equal_one(family, seed):
    _, rows = simulated(family, seed)
    earlier = fit(family, rows.filter(pl.col("t") < 2))
    chained = fit(family, rows.filter(pl.col("t") >= 2).join(earlier, on="g"), family.following)
    same(chained.drop("n"), fit(family, rows).drop("n"))


def test_row_order_is_irrelevant(family, seed):
    _, rows = simulated(family, seed)
    same(fit(family, rows.sample(fraction=1, shuffle=True, seed=seed)), fit(family, rows))


def test_no_data_gives_the_prior(family, seed):
    result = fit(family, simulated(family, seed)[1].with_columns(y=None))
    assert (result["n"] == 0).all()
    if family.marginal is None:
        assert result["lower"].is_null().all()
    else:
        close(values(result), np.tile(described(family.marginal), (GROUPS, 1)))


def test_intervals_cover_as_often_as_they_say(family, seed):
    truth, rows = simulated(family, seed)
    lower, upper = values(fit(family, rows), ["lower", "upper"]).T
    assert (
        abs(np.mean((lower < truth) & (truth < upper)) - 0.95) < 4 * (0.95 * 0.05 / GROUPS) ** 0.5
    )
