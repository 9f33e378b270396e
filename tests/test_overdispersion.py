"""Beta and Gamma priors for rows that vary more than binomial or Poisson rows would."""

import dataclasses
import pickle

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import integrate, stats
from support import SUMMARY, close, described, one, same

ROWS = pl.DataFrame({"y": [4, 11, 25, 0, None], "t": [1, 2, 3, 0, 9]})
each_family = pytest.mark.parametrize(
    ("family", "size"), [("beta", "trials"), ("gamma", "exposure")]
)


def groups(family, dispersion, sizes=(20, 21)):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(1000), 12)
    t, share = rng.integers(*sizes, len(g)), rng.beta(6, 14, 1000)[g]
    if family == "beta":
        strength = 1 / dispersion - 1
        y = rng.binomial(t, rng.beta(strength * share, strength * (1 - share)))
    else:
        y = rng.poisson(t * rng.gamma(1 / dispersion, share * dispersion))
    return pl.DataFrame({"g": g, "y": y, "t": t})


def test_correlated_trials_count_for_less():
    rows = ROWS.with_columns(pl.col("t") * 10)
    found = one(rows, pb.posterior("y", pb.Beta(2, 3, dispersion=0.1), trials="t"))
    inflation = (10 * 1.9 + 20 * 2.9 + 30 * 3.9) / 60
    expected = [2 + 40 / inflation, 3 + 20 / inflation]
    close([found["alpha"], found["beta"]], expected)
    close([found[name] for name in SUMMARY], described(stats.beta(*expected)))


def test_a_known_gamma_posterior():
    found = one(ROWS, pb.posterior("y", pb.Gamma(2, 0.5, dispersion=0.3, burst=0.5), exposure="t"))
    close(found["mean"], 9.84087774 / 1.60447615, rtol=1e-8)
    close(found["shape"], 9.84087774, rtol=0.016)


def test_a_gamma_posterior_is_near_that_of_negative_binomial_rows():
    y = [3, 9, 0, 14, 6, 2, 7, 21]
    found = one(pl.DataFrame({"y": y}), pb.posterior("y", pb.Gamma(3, 0.5, dispersion=0.5)))
    rates = np.linspace(0.01, 40, 4000)
    likelihood = stats.nbinom(2, 2 / (2 + rates[:, None])).pmf(y).prod(1)
    mass = integrate.cumulative_trapezoid(
        likelihood * stats.gamma(3, scale=2).pdf(rates), initial=0
    )
    ends = np.interp([0.025, 0.975], mass / mass[-1], rates)
    close([found["lower"], found["upper"]], ends, rtol=0, atol=0.3 * found["sd"])


@pytest.mark.parametrize(
    ("prior", "size"), [(pb.Beta(2, 3), "trials"), (pb.Gamma(2, 0.5), "exposure")], ids=str
)
def test_no_dispersion_is_the_plain_update(prior, size):
    rows = pl.concat([ROWS.with_columns(g=0), ROWS[3:].with_columns(g=1)]).with_columns(zero=0)
    found, expected = (
        rows.group_by("g").agg(pb.posterior("y", own, **{size: 10 * pl.col("t")})).sort("g")
        for own in (dataclasses.replace(prior, dispersion="zero"), prior)
    )
    same(found.unnest("y"), expected.unnest("y"))


@each_family
def test_the_dispersion_is_learned(family, size):
    rows = groups(family, 0.2, sizes=(5, 40))
    prior = pb.learn_prior(rows, "y", by="g", family=family, **{size: "t"})
    alone = pl.select(pb.posterior_from_stats(prior, n=0, mean=0)).item()
    close([alone["mean"], alone["sd"], prior.dispersion], [0.3, 0.1, 0.2], rtol=0.12)
    close(prior.row_size, rows["t"].dot(rows["t"]) / rows["t"].sum())
    assert pickle.loads(pickle.dumps(prior)) == prior
    padded = pl.concat([rows, rows.with_columns(pl.col("y", "t") * 0)])
    again = pb.learn_prior(padded, "y", by="g", family=family, **{size: "t"})
    assert again.parameters == pytest.approx(prior.parameters)


@each_family
def test_shared_noise_is_the_prior_of_the_totals(family, size):
    rows, options = groups(family, 0.2), {"by": "g", "family": family, size: "t"}
    of_totals = pb.learn_prior(rows.group_by("g").sum(), "y", **options)
    assert of_totals.dispersion is None
    shared = pb.learn_prior(rows, "y", noise="shared", **options)
    assert shared.parameters == pytest.approx(of_totals.parameters, rel=1e-6)


@each_family
def test_totals_of_equal_rows_give_their_posterior(family, size):
    rows = groups(family, 0.2)
    prior = pb.learn_prior(rows, "y", by="g", family=family, **{size: "t"})
    totals = rows.group_by("g").sum().sort("g")
    found = totals.select(y=pb.posterior_from_stats(prior, n="t", mean=pl.col("y") / pl.col("t")))
    expected = rows.group_by("g").agg(pb.posterior("y", prior, **{size: "t"})).sort("g")
    same(found.unnest("y")[SUMMARY], expected.unnest("y")[SUMMARY])


def test_counts_with_no_exposure_are_rows_of_size_one():
    prior, rows = pb.Gamma(2, 0.5, burst=1, dispersion=0.3), ROWS.drop_nulls()
    expected = one(rows, pb.posterior("y", prior, exposure=1))
    assert one(rows, pb.posterior("y", prior)) == pytest.approx(expected)
    assert pl.select(pb.posterior_from_stats(prior, n=4, mean=10)).item() == pytest.approx(expected)


@each_family
def test_rows_of_size_one_would_hide_the_dispersion(family, size):
    prior = pb.learn_prior(groups(family, 0.2), "y", by="g", family=family, **{size: "t"})
    with pytest.raises(ValueError, match=f"prior was learned.*{size}"):
        pb.posterior("y", prior)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: pb.Beta(1, 1, dispersion=1.5), "dispersion must be from 0 to 1"),
        (lambda: pb.Beta(1, 1, row_size=5), "needs dispersion"),
        (lambda: pb.Gamma(1, 1, burst=-1), "burst must be at least 0"),
        (lambda: pb.Gamma(1, 1, dispersion=1, response_shape=2), "leave out response_shape"),
        (lambda: pb.posterior_from_stats(pb.Beta(1, 1, dispersion=0.1), n=9, mean=0), "row_size"),
    ],
)
def test_bad_arguments_are_named(use, message):
    with pytest.raises(ValueError, match=message):
        use()
