"""A generalised multilevel posterior by brute force, which shares no method with `glmerb`.

Effects are summed on an even grid under their prior. The other parameters are importance sampled,
with the prior on spreads stated on sds and correlations as the manual has it.
"""

import itertools

import numpy as np
from scipy import special, stats
from scipy.stats import qmc

MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "log": np.exp,
}


def log_likelihood(family, link, y, trials, eta, phi):
    eta = np.clip(eta, -30, 30)
    mean = MEANS[link](eta)
    if family == "binomial":
        mean = np.clip(mean, 1e-300, 1 - 1e-16)
        return np.log(special.comb(trials, y)) + y * np.log(mean) + (trials - y) * np.log1p(-mean)
    if family == "poisson":
        return y * eta - mean - special.gammaln(y + 1)
    size = 1 / phi
    if family == "gamma":
        return size * (np.log(size * y) - eta - y / mean) - np.log(y) - special.gammaln(size)
    choices = -np.log(y + size) - special.betaln(size, y + 1)
    return choices + y * (eta + np.log(phi)) - (y + size) * np.log1p(phi * mean)


def summary(values, weights):
    """`mean, sd, lower, upper, median`."""
    values, weights = (own.ravel() for own in np.broadcast_arrays(values, weights))
    kept = weights > 1e-10 * weights.max()
    values, weights = values[kept], weights[kept] / weights[kept].sum()
    mean, order = values @ weights, np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    ends = np.interp([0.025, 0.975, 0.5], below, values[order])
    return np.array([mean, np.sqrt((values - mean) ** 2 @ weights), *ends])


class Brute:
    """`x` and `z` are designs whose first column is 1, and each coefficient is N(0, `sd`²)."""

    def __init__(
        self, y, x, z, groups, sd, family, link, trials=1, correlated=True, points=13, step=0.3
    ):
        self.y, self.x, self.groups, self.sd = y, x, groups, sd
        self.family, self.link, self.trials = family, link, np.broadcast_to(trials, y.shape)
        (_, self.p), (_, k) = x.shape, z.shape
        self.pairs = list(itertools.combinations(range(k), 2)) if correlated else []
        self.has_phi = family in ("gamma", "negative_binomial")
        # Each row is what an original effect takes of the standardised ones.
        self.unscale = np.diag(1 / np.sqrt(np.mean(z**2, axis=0)))
        if correlated:
            self.unscale = np.diag([1, *(1 / z[:, 1:].std(axis=0))])
            self.unscale[0, 1:] = -z[:, 1:].mean(axis=0) / z[:, 1:].std(axis=0)
        self.z = z
        grid = np.array(list(itertools.product(np.arange(-5.1, 5.2, step), repeat=k)))
        self.grid = grid[np.sum(grid**2, axis=1) < 27]

        size = self.p + k + len(self.pairs) + self.has_phi
        centre, covariance = np.zeros(size), np.eye(size)
        for seed, power in enumerate([9, 9, 9, 10, 11, points]):
            uniform = qmc.Sobol(size + 1 + k, seed=seed).random_base2(power)
            # Each point has the grid shifted, so that together they leave no gaps.
            uniform, self.shifts = uniform[:, :-k], step * (uniform[:, -k:] - 0.5)
            squares = np.sum((self.grid + self.shifts[:, None]) ** 2, axis=2)
            self.log_cells = k * np.log(step / np.sqrt(2 * np.pi)) - squares / 2
            radii = np.sqrt(4 / stats.chi2.ppf(uniform[:, -1:], 4))
            deviates = radii * special.ndtri(uniform[:, :-1])
            theta = centre + deviates @ np.linalg.cholesky(covariance).T
            logs = -stats.multivariate_t(centre, covariance, df=4).logpdf(theta)
            logs += self._weigh(theta)
            self.weights = special.softmax(logs)
            self.log_evidence = special.logsumexp(logs) - np.log(len(logs))
            clipped = np.minimum(self.weights, np.sort(self.weights)[-10 * size])
            centre = np.average(theta, axis=0, weights=clipped)
            covariance = 0.8 * np.cov(theta.T, aweights=clipped)

    def _weigh(self, theta):
        k, half_t = self.z.shape[1], stats.t(3)
        self.beta, rest = theta[:, : self.p], np.clip(theta[:, self.p :], -15, 15)
        scales = np.exp(np.c_[rest[:, :k], rest[:, k + len(self.pairs) :]])
        self.phi = scales[:, -1:] ** 2 if self.has_phi else np.ones((len(theta), 1))
        total = stats.norm(0, self.sd).logpdf(self.beta).sum(axis=1)
        total += (np.log(2 * scales) + half_t.logpdf(scales)).sum(axis=1)
        # LKJ(1) is uniform over the correlation matrices, whose volume is 2 or π²/2.
        matrices = np.tile(np.eye(k), (len(theta), 1, 1))
        for place, (i, j) in enumerate(self.pairs):
            matrices[:, i, j] = matrices[:, j, i] = np.tanh(rest[:, k + place])
            total -= 2 * np.log(np.cosh(rest[:, k + place]))
        total -= np.log({0: 1, 1: 2, 3: np.pi**2 / 2}[len(self.pairs)])
        is_invalid = np.linalg.eigvalsh(matrices)[:, 0] < 1e-12
        total[is_invalid], matrices[is_invalid] = -np.inf, np.eye(k)
        self.root = self.unscale @ (scales[:, :k, None] * np.linalg.cholesky(matrices))
        self.shares = []
        for level in range(self.groups.max() + 1):
            rows = np.flatnonzero(self.groups == level)
            logs = self.log_cells + sum(self.row_logs(row) for row in rows)
            integrals = special.logsumexp(logs, axis=1)
            self.shares.append(np.exp(logs - integrals[:, None]).astype(np.float32))
            total += integrals
        return total

    def predictor(self, x, z):
        loadings = z @ self.root
        centres = self.beta @ x + np.sum(loadings * self.shifts, axis=1)
        return centres[:, None] + loadings @ self.grid.T

    def row_logs(self, row):
        eta = self.predictor(self.x[row], self.z[row])
        return log_likelihood(self.family, self.link, self.y[row], self.trials[row], eta, self.phi)

    def joint(self, level):
        """The weights of the parameters by the grid, in a level or for `None` in a new one."""
        shares = np.exp(self.log_cells) if level is None else self.shares[level]
        return self.weights[:, None] * shares

    def coefficients(self):
        return np.array([summary(own, self.weights) for own in self.beta.T])[:, :4]

    def spreads(self):
        covariance = self.root @ self.root.transpose(0, 2, 1)
        sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        correlations = [covariance[:, i, j] / (sds[:, i] * sds[:, j]) for i, j in self.pairs]
        found = np.array([summary(own, self.weights) for own in [*sds.T, *correlations]])
        return dict(zip(["mean", "sd", "lower", "upper", "median"], found.T, strict=True))

    def effects(self, levels):
        units = np.eye(self.z.shape[1])
        values = [self.predictor(np.zeros(self.p), unit) for unit in units]
        return np.array([summary(own, self.joint(at)) for at in levels for own in values])[:, :4]
