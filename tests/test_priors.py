"""Priors are validated when built, frozen, and matched to terms."""

import dataclasses
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import polars_bayes as pb
import pytest
from support import cases, close, dataset, regression_frame, same


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pb.Normal(0, 0, sigma=1), "sd must be positive.*0"),
        (lambda: pb.Normal(math.nan, 1, sigma=1), "mean must be finite.*nan"),
        (lambda: pb.Normal(0, 1, sigma=-2), "sigma must be positive.*-2"),
        (lambda: pb.Normal(0, 1, sigma=[1, 2]), "sigma must be a number"),
        (lambda: pb.Normal(0, [1, math.inf], sigma=1), r"sd\[1\].*inf"),
        (lambda: pb.Normal(0, sigma=1), "either sd or cov"),
        (lambda: pb.NormalGamma(0, 1, cov=[[1]], shape=1, rate=1), "either n0 or cov"),
        (lambda: pb.Normal(0, cov=[[1, 2], [2, 1]], sigma=1), "cov.*not positive definite"),
        (lambda: pb.Normal(0, cov=[[1, 1], [1, 1]], sigma=1), "cov.*not positive definite"),
        (lambda: pb.Normal(0, cov=[[1, 0.5], [0, 1]], sigma=1), "cov.*not symmetric"),
        (lambda: pb.Normal(0, cov=[1, 2], sigma=1), "cov must be a square"),
        (lambda: pb.Beta(1, -1), "beta must be positive"),
        (lambda: pb.Gamma(1, 1, response_shape=0), "response_shape must be positive"),
        (lambda: pb.dNormal(0, -4, 1), "Sigma must be positive.*-4"),
        (lambda: pb.dNormal(0, 1, 0), "dispersion must be positive"),
        (lambda: pb.dNormal_Gamma(0, [[1, 3], [3, 1]], 1, 1), "Sigma_0.*not positive definite"),
    ],
)
def test_a_bad_prior_is_refused_when_built(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_a_prior_is_frozen_and_pickles_after_use():
    sd = np.array([1.0, 2.0])
    prior = pb.Normal(0, sd, sigma=1)
    sd[0] = 9
    with pytest.raises(dataclasses.FrozenInstanceError):
        prior.sigma = 2
    pb.lmb("y ~ x", regression_frame(9), prior)
    assert pickle.loads(pickle.dumps(prior)) == pb.Normal(0, [1, 2], sigma=1)
    assert repr(prior) == "Normal(mean=0, sd=[1, 2], sigma=1)"


def test_a_mapping_in_a_prior_is_frozen():
    prior = pickle.loads(pickle.dumps(pb.Normal({"a": 1, "b": 2}, 1, sigma=1)))
    changes = [
        lambda mean: mean.__setitem__("a", 5),
        lambda mean: mean.update(a=5),
        lambda mean: mean.pop("a"),
        lambda mean: mean.clear(),
    ]
    for change in changes:
        with pytest.raises(TypeError, match="cannot be changed"):
            change(prior.mean)
    assert prior.mean == {"a": 1, "b": 2}


def test_the_order_of_a_mapping_counts_only_beside_a_matrix():
    means = {"(Intercept)": 1, "x": 2}, {"x": 2, "(Intercept)": 1}
    assert len({pb.Normal(mean, 1, sigma=1) for mean in means}) == 1
    first, second = (pb.Normal(mean, cov=[[4, 1], [1, 9]], sigma=1) for mean in means)
    assert first != second
    with pytest.raises(ValueError, match="differ in prior"):
        pb.lmb("y ~ x", regression_frame(9), first).merge(
            pb.lmb("y ~ x", regression_frame(9, seed=1), second)
        )


def test_priors_that_hold_expressions_can_be_compared():
    priors = [pb.Beta(pl.col("a") + shift, 1) for shift in (1, 1, 2)]
    assert priors[0] == priors[1] != priors[2]
    assert len({*priors, pb.Beta("a", 1), pb.Beta(1, 1), pb.Gamma(1, 1)}) == 5


def test_parameters_by_name_follow_the_terms():
    def fit(prior):
        return pb.lmb("y ~ x", regression_frame(9), prior).summary()

    by_name = {"x": 2, "(Intercept)": 1}
    same(
        fit(pb.Normal(by_name, pd.Series(by_name), sigma=1)),
        fit(pb.Normal([1, 2], [1, 2], sigma=1)),
    )
    reordered = pb.Normal(by_name, cov=[[4, 1], [1, 9]], sigma=1)
    same(fit(reordered), fit(pb.dNormal([[1], [2]], [[9, 1], [1, 4]], 1)))


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (pb.Normal([0, 0, 0], 1, sigma=1), "mean has size 3.*2 terms"),
        (pb.Normal(0, cov=np.eye(3), sigma=1), "cov has size 3.*2 terms"),
        (pb.Normal({"(Intercept)": 0, "X": 0}, 1, sigma=1), "'X'.*did you mean 'x'"),
        (pb.Normal({"x": 0}, 1, sigma=1), r"no value for \(Intercept\)"),
        (pb.Normal("w", 1, sigma=1), "mean must be given in numbers"),
        (pb.Beta(1, 1), "needs a Normal model"),
    ],
)
def test_a_prior_that_does_not_suit_the_terms(prior, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pb.lmb("y ~ x", regression_frame(9), prior)


@pytest.mark.parametrize(
    "case", cases("prior_setup"), ids=lambda case: f"{case['formula']} {case['args']}"
)
def test_prior_setup_reference_cases(case):
    setup = pb.prior_setup(case["formula"], dataset(case["data"]), **case["args"])
    for name, expected in case["expected"].items():
        close(getattr(setup, name), expected, rtol=1e-10, atol=1e-13)


def test_prior_setup_keeps_its_promises_with_counts_and_a_known_dispersion():
    cars = dataset("mtcars")
    setup = pb.prior_setup("mpg ~ wt", cars, counts="carb", pwt=0.2)
    repeated = pb.prior_setup("mpg ~ wt", cars[np.repeat(np.arange(32), cars["carb"])], pwt=0.2)
    close(setup.Sigma_0, repeated.Sigma_0)
    fit = pb.lmb(
        "mpg ~ wt",
        cars,
        pb.dNormal_Gamma(setup.mu, setup.Sigma_0, setup.shape, setup.rate),
        counts="carb",
    )
    close(fit.dispersion()["mean"], setup.dispersion)
    known = pb.prior_setup("mpg ~ wt", cars, dispersion=2, pwt=0.2)
    fit = pb.lmb("mpg ~ wt", cars, pb.dNormal(known.mu, known.Sigma, known.dispersion))
    close(fit.summary()["mean"], known.coefficients)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pwt": 1}, "pwt"),
        ({"sd": [1, 2]}, "n_prior"),
        ({"k": -1}, "k must"),
        ({"effects_source": "x"}, "effects_source"),
    ],
)
def test_prior_setup_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        pb.prior_setup("dist ~ speed", dataset("cars"), **arguments)
