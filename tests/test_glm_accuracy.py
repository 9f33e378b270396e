"""GLM posteriors against reference values and brute force, by every method."""

import json

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from glm_oracle import (
    FAMILIES,
    Posterior,
    assert_accurate,
    brute_force,
    errors,
    formula_of,
    frame_of,
    log_likelihood,
    mean_response,
    responses,
)
from scipy import special, stats
from support import SUMMARY, shared, values


def problem(seed, family, link, rows, terms, phi=0.3):
    rng = np.random.default_rng(seed)
    x = np.c_[np.ones(rows), rng.normal(size=(rows, terms - 1))]
    return x, responses(rng, family, link, x @ rng.normal(0, 0.6, terms), phi)


def fitted(x, y, sd, family, link, **options):
    prior = pb.Normal(0, sd)
    return pb.glmb(
        formula_of(x.shape[1]), frame_of(x, y), prior, family=family, link=link, **options
    )


def on_a_line(log_likelihoods, sd):
    """The posterior of one coefficient under N(0, sd²), on a fine grid."""
    beta = np.sinh(np.linspace(-1, 1, 40_001) * np.arcsinh(9 * sd + 9))
    logs = log_likelihoods(beta) + stats.norm.logpdf(beta, 0, sd) + np.log(np.gradient(beta))
    return Posterior(beta[:, None], None, special.softmax(logs), special.logsumexp(logs))


def test_reference_cases():
    def table(expected):
        return np.array([expected[name] for name in SUMMARY]).T

    shares = []
    for case in json.loads(shared("glmb_cases.json").read_text())["cases"]:
        data = pl.read_csv(shared(f"data/{case['data']}.csv"))
        fit = pb.glmb(case["formula"], data, pb.Normal(**case["prior"]), **case["options"])
        assert fit.terms == case["terms"]
        shares += [errors(fit.summary(), table(case["expected"]))]
        shares += [errors(fit.predict(pl.DataFrame(case["new_rows"])), table(case["prediction"]))]
        if "dispersion" in case:
            shares += [errors(fit.dispersion(), table(case["dispersion"]))]
        evidence = fit.criteria()["log_evidence"].item()
        assert evidence == pytest.approx(case.get("log_evidence"), abs=0.05 / 3)
    shares = np.vstack(shares)
    assert np.abs(shares).max() < 1
    assert np.sqrt(np.mean(shares**2, axis=0)).max() < 1 / 3


@pytest.mark.parametrize(("family", "link"), FAMILIES)
@pytest.mark.parametrize(("rows", "terms", "sd"), [(1, 2, 1), (6, 2, 10), (20, 4, 2.5)])
def test_small_groups(family, link, rows, terms, sd):
    x, y = problem(rows, family, link, rows, terms)
    fit, truth = fitted(x, y, sd, family, link), brute_force(family, link, x, y, sd, power=15)
    assert_accurate(fit.summary(), truth.summaries())
    assert fit.criteria()["log_evidence"].item() == pytest.approx(truth.log_evidence, abs=0.05)
    weights = np.arange(1.0, terms + 1)
    assert_accurate(fit.contrast(weights, level=0.9), truth.summary(truth.beta @ weights, 0.9))
    if rows == 20:
        expected = truth.summary(mean_response(link, truth.beta @ x[0]))
        assert_accurate(fit.predict(frame_of(x, y).head(1)), expected)


@pytest.mark.parametrize(("family", "link"), FAMILIES)
def test_a_group_large_enough_for_the_series(family, link):
    x, y = problem(3, family, link, 500, 2)
    fit, truth = fitted(x, y, 5, family, link), brute_force(family, link, x, y, 5, power=13)
    assert_accurate(fit.summary(), truth.summaries())
    assert fit.criteria()["log_evidence"].item() == pytest.approx(truth.log_evidence, abs=0.05)
    if family in ("gamma", "negative_binomial"):
        assert_accurate(fit.dispersion(), truth.summary(truth.phi))


@pytest.mark.parametrize(("family", "link"), FAMILIES[:4])
@pytest.mark.parametrize("sd", [1, 10, 1000])
@pytest.mark.parametrize("rows", [1, 30, 1_000_000])
def test_all_zeros(family, link, sd, rows):
    data = pl.DataFrame({"y": [0], "times": [rows]})
    fit = pb.glmb("y ~ 1", data, pb.Normal(0, sd), family=family, link=link, counts="times")
    with np.errstate(over="ignore"):
        truth = on_a_line(lambda beta: rows * log_likelihood(family, link, 0, beta), sd)
    assert_accurate(fit.summary(), truth.summaries())
    assert_accurate(fit.summary(0.995), truth.summaries(0.995))
    assert_accurate(fit.predict(data), truth.summary(mean_response(link, truth.beta[:, 0])))
    assert fit.criteria()["log_evidence"].item() == pytest.approx(truth.log_evidence, abs=0.05)


@pytest.mark.parametrize("place", [-30, -2.5, 0, 1.9, 2.6])
def test_a_wall_that_the_mode_cannot_see(place):
    data = pl.DataFrame({"x": [1000.0], "y": [0], "shift": [-1000 * place]})
    fit = pb.glmb("y ~ 0 + x", data, pb.Normal(0, 1), family="binomial", offset="shift")
    if place < -9:
        assert fit.summary()["mean"].item() == pytest.approx(place - 0.0333, abs=0.001)
    else:
        truth = on_a_line(lambda beta: special.log_expit(1000 * (place - beta)), 1)
        assert_accurate(fit.summary(), truth.summaries())


def test_many_skewed_terms():
    """The levels are independent, so each has a posterior of its own, and no ellipsoid fits all."""
    y = np.arange(60) % 3
    data = pl.DataFrame({"level": [f"{index:02}" for index in range(60)], "y": y})
    fit = pb.glmb("y ~ 0 + level", data, pb.Normal(0, 5), family="poisson")
    truths = [on_a_line(lambda b, k=k: log_likelihood("poisson", "log", k, b), 5) for k in range(3)]
    assert_accurate(fit.summary(), np.vstack([own.summaries() for own in truths])[y])
    expected = 20 * sum(own.log_evidence for own in truths)
    assert fit.criteria()["log_evidence"].item() == pytest.approx(expected, abs=0.05)
    draws = fit.sample(1500, seed=0).to_numpy()
    below = np.interp(draws[:, ::3], truths[0].beta[:, 0], np.cumsum(truths[0].weights))
    assert stats.kstest(below.ravel(), "uniform").pvalue > 0.001


def test_a_mean_response_that_the_priors_tail_rules():
    data = pl.DataFrame({"x": [0.0] * 3, "y": [1, 0, 2]})
    fit = pb.glmb("y ~ 0 + x", data, pb.Normal(0, 4), family="poisson")
    truth = stats.lognorm(4)
    assert_accurate(fit.predict({"x": [1.0]}), [truth.mean(), truth.std(), *truth.interval(0.95)])

    fit = pb.glmb("y ~ x", data, pb.Normal(0, 4), family="poisson")
    level = on_a_line(lambda beta: 3 * beta - 3 * np.exp(beta), 4)
    first, second = (level.weights @ np.exp(k * level.beta[:, 0] + 8 * k**2) for k in (1, 2))
    found = fit.predict({"x": [1.0]})
    assert found["mean"].item() == pytest.approx(first, rel=0.03)
    assert found["sd"].item() == pytest.approx(np.sqrt(second), rel=0.03)


def test_huge_counts_keep_their_digits():
    data = pl.DataFrame({"y": [3e12, 1e12, 0], "level": ["a", "b", "c"]})
    found = pb.glmb("y ~ 0 + level", data, pb.Normal(0, 10), family="poisson").summary()
    expected = [
        [np.log(y), y**-0.5, *stats.norm.interval(0.95, np.log(y), y**-0.5)] for y in (3e12, 1e12)
    ]
    zero = on_a_line(lambda beta: -np.exp(beta), 10).summaries()
    assert_accurate(found, np.vstack([expected, zero]))


@pytest.mark.parametrize(
    ("family", "rows"), [("binomial", 25), ("poisson", 25), ("binomial", 3000)]
)
@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9), (3600, 1.7e9)])
def test_the_default_prior_makes_units_irrelevant(family, rows, scale, shift):
    x, y = problem(5, family, "log" if family == "poisson" else "logit", rows, 3)
    data = frame_of(x, y)
    moved = data.with_columns(pl.col("x1", "x2") * scale + shift)
    plain, other = (pb.glmb("y ~ x1 + x2", own, family=family) for own in (data, moved))
    assert_accurate(values(other.summary())[1:] * scale, values(plain.summary())[1:])
    assert_accurate(other.predict(moved.head(3)), values(plain.predict(data.head(3))))


def test_collinear_columns_under_a_wide_prior():
    x, y = problem(6, "poisson", "log", 5000, 2)
    data = frame_of(x, y).with_columns(copy="x1")
    single = pb.glmb("y ~ x1", data, pb.Normal(0, 1e6), family="poisson").summary()
    fit = pb.glmb("y ~ x1 + copy", data, pb.Normal(0, 1e6), family="poisson")
    assert_accurate(fit.contrast([0, 1, 1]), values(single)[1])
    assert fit.summary()["sd"][2] == pytest.approx(1e6 / np.sqrt(2), rel=0.03)


@pytest.mark.parametrize(("family", "link"), [FAMILIES[0], FAMILIES[3]])
@pytest.mark.parametrize("terms", [1, 3, 4, 5])
def test_quick_grids_agree_with_double_precision(family, link, terms):
    """A dispersion that is not exactly 1 keeps a group from the quick grids."""
    x, y = problem(7, family, link, 900, terms)
    keys = np.random.default_rng(0).integers(40, size=900)
    data = frame_of(x, y).with_columns(key=keys)
    quick, plain = (
        pb.glmb(formula_of(terms), data, family=family, by="key", dispersion=dispersion).summary()
        for dispersion in (None, 1 + 1e-12)
    )
    assert_accurate(quick, values(plain))


@pytest.mark.parametrize(("family", "link"), FAMILIES)
def test_draws_are_calibrated(family, link):
    """With parameters from the prior, each one's rank among its posterior's draws is uniform."""
    groups, rows, draws = 150, 6, 19
    rng = np.random.default_rng(11)
    beta, x = rng.normal(size=(groups, 2)), rng.normal(size=(groups, rows))
    sigma = np.abs(rng.standard_t(3, (groups, 1))).clip(1e-3, 6)
    y = responses(rng, family, link, beta[:, :1] + beta[:, 1:] * x, sigma**2)
    data = pl.DataFrame({"key": np.repeat(np.arange(groups), rows), "x": x.ravel(), "y": y.ravel()})
    fit = pb.glmb("y ~ x", data, pb.Normal(0, 1), family=family, link=link, by="key")
    found = fit.sample(draws, seed=0).drop("key").to_numpy().reshape(groups, draws, -1)
    ranks = (found < np.c_[beta, sigma][:, None, : found.shape[2]]).sum(axis=1)
    for own in ranks.T:
        assert stats.chisquare(np.bincount(own // 4, minlength=5)).pvalue > 0.001


def test_draws_follow_a_separated_posterior_and_are_independent():
    x = np.c_[np.ones(8), np.linspace(-1, 1, 8)]
    y = (x[:, 1] > 0).astype(int)
    truth = brute_force("binomial", "logit", x, y, 10)
    draws = pb.rglmb(x, y, pb.Normal(0, 10), 50_000, family="binomial", seed=0)
    found = Posterior(draws, None, np.full(len(draws), 1 / len(draws)), None)
    assert_accurate(found.summaries(), truth.summaries())
    assert len(np.unique(draws[:, 1])) == len(draws)
    assert abs(np.corrcoef(draws[1:, 1], draws[:-1, 1])[0, 1]) < 0.015


def test_rare_levels_among_many_rows():
    """Each level's rows are on columns of their own, so a fit of them apart is the same."""
    x, y = problem(8, "poisson", "log", 20_000, 4)
    rare = np.array([0, 1, 3, 9])
    common = frame_of(x, y).with_columns(x0=1.0)
    few = pl.DataFrame({"y": rare} | {f"r{j}": np.eye(4)[j] for j in range(4)})
    data = pl.concat([common, few], how="diagonal_relaxed").fill_null(0)
    fit = pb.glmb("y ~ 0 + .", data, pb.Normal(0, 3), family="poisson")
    apart = pb.glmb("y ~ 0 + .", common, pb.Normal(0, 3), family="poisson")
    truths = [on_a_line(lambda b, k=k: log_likelihood("poisson", "log", k, b), 3) for k in rare]
    expected = [values(apart.summary()), *(own.summaries() for own in truths)]
    assert_accurate(fit.summary(), np.vstack(expected))

    found, expected = (own.criteria().row(0, named=True) for own in (fit, apart))
    for own in truths:
        mean = own.weights @ own.beta[:, 0]
        expected["log_evidence"] += own.log_evidence
        expected["pd"] += 2 * (own.weights @ np.exp(own.beta[:, 0]) - np.exp(mean))
    assert found["log_evidence"] == pytest.approx(expected["log_evidence"], abs=0.05)
    assert found["pd"] == pytest.approx(expected["pd"], abs=0.15)
    draws = fit.sample(500, seed=0)["r0"].to_numpy()
    below = np.interp(draws, truths[0].beta[:, 0], np.cumsum(truths[0].weights))
    assert stats.kstest(below, "uniform").pvalue > 0.001
