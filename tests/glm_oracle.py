"""GLM posteriors by brute force in NumPy and SciPy, and random problems to try them on."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special, stats
from support import SUMMARY, values

FAMILIES = [
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("poisson", "log"),
    ("gamma", "log"),
    ("negative_binomial", "log"),
]


def mean_response(link, eta):
    with np.errstate(over="ignore"):
        if link == "cloglog":
            return -np.expm1(-np.exp(eta))
        return {"logit": special.expit, "probit": special.ndtr, "log": np.exp}[link](eta)


def log_likelihood(family, link, y, eta, phi=1.0, trials=1):
    """Of each row, with every constant."""
    with np.errstate(all="ignore"):
        if family == "binomial":
            if link == "cloglog":
                rate = np.exp(eta.clip(-700, 700))
                success, failure = np.log(-np.expm1(-rate)), -rate
            else:
                log_cdf = special.log_expit if link == "logit" else special.log_ndtr
                success, failure = log_cdf(eta), log_cdf(-eta)
            return np.log(special.comb(trials, y)) + y * success + (trials - y) * failure
        if family == "poisson":
            return y * eta - np.exp(eta) - special.gammaln(y + 1)
        shape = 1 / phi
        if family == "gamma":
            ratio = np.log(y) - eta
            kernel = shape * (np.log(shape) + ratio - np.exp(ratio))
            return kernel - special.gammaln(shape) - np.log(y)
        logit = eta + np.log(phi)
        choices = -special.betaln(shape, y + 1) - np.log(shape + y)
        return choices + y * special.log_expit(logit) + shape * special.log_expit(-logit)


def responses(rng, family, link, eta, phi=0.5, trials=1):
    mean = mean_response(link, eta)
    if family == "binomial":
        return rng.binomial(trials, mean)
    if family != "poisson":
        mean = mean * rng.gamma(1 / phi, phi, np.shape(eta))
    return np.maximum(mean, 1e-300) if family == "gamma" else rng.poisson(np.minimum(mean, 1e15))


def frame_of(x, y):
    """The first column of `x` is the intercept."""
    return pl.DataFrame({f"x{j}": x[:, j] for j in range(1, x.shape[1])} | {"y": y})


def formula_of(terms):
    return " + ".join(["y ~ 1", *(f"x{j}" for j in range(1, terms))])


class Posterior(NamedTuple):
    """Weighted points."""

    beta: np.ndarray
    phi: np.ndarray
    weights: np.ndarray
    log_evidence: float

    def summary(self, quantity, level=0.95):
        kept = self.weights > 0
        quantity, weights = quantity[kept], self.weights[kept]
        mean = weights @ quantity
        order = np.argsort(quantity)
        below = np.cumsum(weights[order]) - weights[order] / 2
        ends = np.interp([(1 - level) / 2, (1 + level) / 2], below, quantity[order])
        return np.array([mean, np.sqrt(weights @ (quantity - mean) ** 2), *ends])

    def summaries(self, level=0.95):
        return np.array([self.summary(column, level) for column in self.beta.T])


def brute_force(family, link, x, y, sd, *, phi=None, trials=1, power=16):
    """Under N(0, sd²) for each term, from Sobol points of ever better Student t proposals."""
    p = x.shape[1]
    has_phi = phi is None and family in ("gamma", "negative_binomial")
    d = p + has_phi
    centre, root = np.zeros(d), np.diag([*np.minimum(np.broadcast_to(sd, p), 3), 3][:d])
    for stage, size in enumerate([11] * 8 + [13, power]):
        uniform = stats.qmc.Sobol(d + 1, seed=stage).random_base2(size).clip(1e-12, 1 - 1e-12)
        # The sum of two exponentials would need two numbers, so the t has 2 degrees of freedom.
        standard = special.ndtri(uniform[:, :d]) / np.sqrt(-np.log(uniform[:, d:]))
        points = centre + standard @ root.T
        beta = points[:, :p]
        phis = np.exp(points[:, p].clip(-25, 60)) if has_phi else np.full(len(beta), phi or 1.0)
        rows = log_likelihood(family, link, y, beta @ x.T, phis[:, None], trials)
        logs = rows.sum(axis=1) + stats.norm.logpdf(beta, 0, sd).sum(axis=1)
        if has_phi:
            logs += stats.t.logpdf(np.sqrt(phis), 3) + points[:, p].clip(None, 60) / 2
            logs[points[:, p] > 60] = -np.inf
        logs -= stats.multivariate_t.logpdf(standard, np.zeros(d), df=2)
        logs = np.nan_to_num(logs, nan=-np.inf) + np.log(np.diag(root)).sum()
        weights = special.softmax(logs)
        flatter = special.softmax(np.minimum(logs, np.sort(logs)[-10 * d]))
        centre = flatter @ points
        root = 0.85 * np.linalg.cholesky(np.atleast_2d(np.cov(points.T, aweights=flatter)))
    return Posterior(beta, phis, weights, special.logsumexp(logs) - power * np.log(2))


def errors(found, expected):
    """Of `mean, sd, lower, upper` in each row, as shares of what the accuracy rule allows."""
    found = values(found, SUMMARY) if isinstance(found, pl.DataFrame) else found
    expected = np.atleast_2d(expected)
    return (found - expected) / expected[:, 1:2] / [0.03, 0.03, 0.1, 0.1]


def assert_accurate(found, expected):
    shares = errors(found, expected)
    assert np.abs(shares).max() <= 1, shares
