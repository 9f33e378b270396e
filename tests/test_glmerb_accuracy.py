"""glmerb against the reference figures, and against brute force in every family."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from accuracy_rule import SUMMARY, within_rule
from brute_glmm import MEANS, Brute, summary
from scipy import special, stats
from support import cases, dataset

FAMILIES = [
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("poisson", "log"),
    ("gamma", "log"),
    ("negative_binomial", "log"),
]
SPREAD = ["mean", "median", "lower", "upper"]


@pytest.mark.parametrize("case", cases("glmerb"), ids=lambda case: case["name"])
def test_reference_case(case):
    prior = pb.Normal(**case["prior"])
    fit = pb.glmerb(case["formula"], dataset(case["data"]), prior, **case["options"])
    assert fit.terms == case["terms"]
    within_rule(fit.summary(), case["expected"])
    spreads = {(row["term"], row["other"]): row for row in fit.spreads().to_dicts()}
    for own in case["spreads"] + case.get("correlations", []):
        within_rule(spreads.pop((own["term"], own.get("other"))), own, SPREAD)
    assert not spreads
    effects = fit.effects(fit.groupings[0])
    for own in case["effects"]:
        within_rule(effects.filter(**{own["group"]: own["level"]}, term=own["term"]), own)


def small_problem(family, link, varying="1 |", levels=6, size=4, seed=0, **precision):
    """Rows, their fit, and the same by brute force."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(levels), size)
    x, w = rng.normal(0.5, 1, (2, g.size))
    mean = MEANS[link](-0.5 + 0.5 * x + rng.normal(0, 0.7, levels)[g])
    y = {
        "binomial": rng.binomial(2, np.minimum(mean, 1)),
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(1.5, mean / 1.5),
        "negative_binomial": rng.poisson(rng.gamma(2, mean)),
    }[family]
    rows = pl.DataFrame({"g": g, "x": x, "w": w, "y": y, "of": 2})
    trials = "of" if family == "binomial" else None
    formula = f"y ~ x + ({varying} g)"
    fit = pb.glmerb(formula, rows, pb.Normal(0, 2), family=family, link=link, trials=trials)
    columns = np.c_[np.ones(g.size), x, w]
    z = columns[:, : 1 + ("x" in varying) + ("w" in varying)]
    arguments = (y, columns[:, :2], z, g, 2, family, link, 2, "||" not in varying)
    return rows, fit, Brute(*arguments, **precision)


def check_parameters(fit, brute):
    within_rule(fit.summary(), brute.coefficients())
    within_rule(fit.spreads(), brute.spreads(), SPREAD)
    within_rule(fit.effects("g").filter(pl.col("g") < 2), brute.effects([0, 1]))
    assert fit.criteria()["log_evidence"][0] == pytest.approx(brute.log_evidence, abs=0.05)


@pytest.mark.parametrize(("family", "link"), FAMILIES)
def test_every_family(family, link):
    _, fit, brute = small_problem(family, link)
    check_parameters(fit, brute)
    if brute.has_phi:
        within_rule(fit.dispersion(), summary(brute.phi[:, 0], brute.weights)[None, :4])
    new, eta = pl.DataFrame({"g": [2, 99], "x": 1.5}), brute.predictor([1, 1.5], np.ones(1))
    expected = np.array([summary(eta, brute.joint(level))[:4] for level in (2, None)])
    within_rule(fit.predict(new, scale="link"), expected)
    if family == "binomial":
        means = MEANS[link](np.minimum(eta, 30))
        expected = np.array([summary(means, brute.joint(level))[:4] for level in (2, None)])
        within_rule(fit.predict(new), expected)


@pytest.mark.parametrize("varying", ["x |", "x ||"])
def test_a_varying_slope(varying):
    _, fit, brute = small_problem("binomial", "logit", varying, size=3, step=0.6)
    check_parameters(fit, brute)


def test_rows_are_scored_left_out_and_averaged():
    rows, fit, brute = small_problem("binomial", "logit")
    found = fit.loo(rows)
    for row in range(0, rows.height, 5):
        weights, likelihood = brute.joint(rows["g"][row]), np.exp(brute.row_logs(row))
        scored = fit.score(rows[row])["log_score"][0]
        assert scored == pytest.approx(np.log(np.sum(weights * likelihood)), abs=0.02)
        expected = -np.log(np.sum(weights / likelihood))
        assert found["log_density"][row] == pytest.approx(expected, abs=0.05)

    log_likelihoods = (
        np.sum(brute.joint(rows["g"][row]) * brute.row_logs(row)) for row in range(rows.height)
    )
    criteria = fit.criteria().row(0, named=True)
    assert criteria["dic"] - criteria["pd"] == pytest.approx(-2 * sum(log_likelihoods), abs=0.1)


@pytest.mark.parametrize("tally", [(1960, 39, 1), (1960, 40, 0), (9000, 7000, 4000)])
def test_many_levels_of_two_rows(tally):
    """So many levels have 0, 1 and 2 successes, which leaves a posterior that a grid can sum."""
    successes = np.repeat([0, 1, 2], tally)
    rows = pl.DataFrame({"g": np.arange(successes.size), "y": successes, "of": 2})
    fit = pb.glmerb("y ~ 1 + (1 | g)", rows, pb.Normal(0, 5), family="binomial", trials="of")
    found, spread = fit.summary().row(0, named=True), fit.spreads().row(0, named=True)
    intercept = found["mean"] + found["sd"] * np.linspace(-12, 6, 300)[:, None, None]
    reach = 2 * (spread["upper"] - spread["lower"])
    edges = np.linspace(max(spread["mean"] - reach, 0), spread["mean"] + reach, 151)
    sd = (edges[1:, None] + edges[:-1, None]) / 2
    # Each sd has the grid of effects shifted, so that together they leave no gaps.
    scores = 0.2 * (np.arange(-35, 35) + (0.618 * np.arange(150)[:, None]) % 1)
    rates = special.expit(intercept + sd * scores)
    cells = [stats.norm.pdf(scores) * rates**y * (1 - rates) ** (2 - y) for y in range(3)]
    sums = [own.sum(axis=2, keepdims=True) for own in cells]
    logs = sum(count * np.log(own) for count, own in zip(tally, sums, strict=True))
    weights = special.softmax(logs + stats.norm(0, 5).logpdf(intercept) + stats.t(3).logpdf(sd))

    within_rule(fit.summary(), summary(intercept.ravel(), weights.sum(axis=(1, 2)))[None, :4])
    expected = dict(
        zip([*SUMMARY, "median"], summary(sd.ravel(), weights.sum(axis=(0, 2))), strict=True)
    )
    within_rule(fit.spreads(), expected, SPREAD)
    effects = np.array(
        [summary(sd * scores, (weights * cells[y] / sums[y]).sum(0)) for y in range(3)]
    )
    found, expected = fit.effects("g"), effects[successes, :4]
    within_rule(found, expected)
