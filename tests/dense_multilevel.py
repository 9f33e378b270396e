"""A multilevel posterior by dense algebra and a product rule, written apart from the package."""

import itertools

import numpy as np
from scipy import linalg, optimize, special, stats


class Term:
    """Effects on the one or two `columns` for each value of `ids`, which count from zero."""

    def __init__(self, ids, *columns):
        self.ids = np.asarray(ids)
        self.levels = self.ids.max() + 1
        self.columns = np.column_stack(columns or [np.ones(len(ids))])
        self.k = self.columns.shape[1]
        # Effects on the original scale are this matrix times standardised ones.
        if self.k == 1:
            self.basis = np.array([[1 / np.sqrt(np.mean(self.columns**2))]])
        else:
            x = self.columns[:, 1]
            self.basis = np.array([[1, -x.mean() / x.std()], [0, 1 / x.std()]])

    def matrix(self):
        z = np.zeros((len(self.ids), self.levels, self.k))
        z[np.arange(len(self.ids)), self.ids] = self.columns
        return z.reshape(len(self.ids), -1)

    def prior(self, point, spread):
        """The covariance of one level's effects over sigma², and the log prior of `point`."""
        sds, rho = np.exp(point[: self.k]), np.tanh(point[self.k :])
        log_prior = np.sum(np.log(2 * sds / spread) - 2 * np.log1p((sds / spread) ** 2 / 3))
        log_prior += self.k * np.log(2 / np.pi / np.sqrt(3)) + np.sum(np.log((1 - rho**2) / 2))
        correlation = np.where(np.eye(self.k), 1, rho.sum())
        return self.basis @ (np.outer(sds, sds) * correlation) @ self.basis.T, log_prior


class Dense:
    """`prior` is None for flat, or the (mean, n0, shape, rate) of a Normal-Gamma."""

    def __init__(self, x, y, terms, *, weights=None, prior=None, spread=1.0, order=5):
        self.terms, self.prior, self.spread, self.p = terms, prior, spread, x.shape[1]
        self.design = np.hstack([x, *(term.matrix() for term in terms)])
        self.y, self.w = y, np.ones(len(y)) if weights is None else weights
        self.gram = self.design.T @ (self.w[:, None] * self.design)
        self.df = len(y) - self.p if prior is None else len(y) + 2 * prior[2]
        sizes = [term.k * (term.k + 1) // 2 for term in terms]
        self.splits = np.cumsum(sizes)[:-1]
        points, log_volumes = self._rule(sum(sizes), order)
        solved = [self._solve(point, with_inverse=True) for point in points]
        logs = np.array([own[0] for own in solved]) + log_volumes
        self.log_evidence = special.logsumexp(logs)
        self.weights = np.exp(logs - self.log_evidence)
        self.variances, self.means, self.inverses, self.covariances = (
            [own[place] for own in solved] for place in (1, 2, 3, 4)
        )

    def _rule(self, size, order):
        """In one dimension a fine grid, and otherwise Gauss-Hermite about the mode."""
        if size == 1:
            return np.arange(-9, 15, 0.1)[:, None], np.log(0.1)

        def height(point):
            return self._solve(point)[0]

        mode = optimize.minimize(lambda point: -height(point), np.full(size, -0.3), tol=0.05).x
        steps = 0.02 * np.eye(size)

        def bend(a, b):
            corners = [height(mode + s * a + t * b) * s * t for s in (1, -1) for t in (1, -1)]
            return -sum(corners) / 0.04**2

        root = np.linalg.cholesky(np.linalg.inv([[bend(a, b) for a in steps] for b in steps]))
        nodes, weights = np.polynomial.hermite_e.hermegauss(order)
        picks = np.array(list(itertools.product(range(order), repeat=size)))
        log_volumes = (np.log(weights) + nodes**2 / 2)[picks].sum(axis=1)
        return mode + nodes[picks] @ root.T, log_volumes + np.log(root.diagonal()).sum()

    def _solve(self, point, with_inverse=False):
        mean, n0, shape, rate = self.prior or (np.zeros(self.p), np.zeros(self.p), 0, 0)
        priors = [
            term.prior(own, self.spread)
            for term, own in zip(self.terms, np.split(point, self.splits), strict=True)
        ]
        blocks = [
            np.kron(np.eye(term.levels), np.linalg.inv(own[0]))
            for term, own in zip(self.terms, priors, strict=True)
        ]
        precision = linalg.block_diag(np.diag(n0), *blocks)
        centre = np.r_[mean, np.zeros(len(precision) - self.p)]
        factor = linalg.cho_factor(self.gram + precision)
        solution = linalg.cho_solve(factor, self.design.T @ (self.w * self.y) + precision @ centre)
        gap = solution - centre
        squares = self.w @ (self.y - self.design @ solution) ** 2 + gap @ precision @ gap + 2 * rate
        log = special.gammaln(self.df / 2) - self.df / 2 * np.log(squares / 2)
        log += np.log(self.w / (2 * np.pi)).sum() / 2 - np.log(factor[0].diagonal()).sum()
        for term, (covariance, log_prior) in zip(self.terms, priors, strict=True):
            log += log_prior - term.levels * np.linalg.slogdet(covariance)[1] / 2
        if self.prior:
            log += np.log(n0).sum() / 2 + shape * np.log(rate) - special.gammaln(shape)
        inverse = linalg.cho_solve(factor, np.eye(len(centre))) if with_inverse else None
        return log, squares / self.df, solution, inverse, [own[0] for own in priors]

    def parts(self, rows, extra=lambda covariances: 0):
        """The location and scale at each point of the combinations in `rows`."""
        locations = np.array(self.means) @ rows.T
        relative = [
            np.sum(rows @ inverse * rows, axis=1) + extra(covariances)
            for inverse, covariances in zip(self.inverses, self.covariances, strict=True)
        ]
        return locations, np.sqrt(np.array(self.variances)[:, None] * relative)

    def summary(self, rows, extra=lambda covariances: 0):
        """`mean, sd, lower, upper` of each combination, plus a variance of `extra` times sigma²."""
        locations, scales = self.parts(np.atleast_2d(rows), extra)
        mean = self.weights @ locations
        sd = np.sqrt(self.weights @ (scales**2 * self.df / (self.df - 2) + (locations - mean) ** 2))
        ends = []
        for below in (0.025, 0.975):
            low, high = mean - 8 * sd, mean + 8 * sd
            for _ in range(16):
                middle = (low + high) / 2
                is_low = (
                    self.weights @ special.stdtr(self.df, (middle - locations) / scales) < below
                )
                low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
            ends.append(middle)
        return np.column_stack([mean, sd, *ends])

    def density(self, row, value, extra):
        locations, scales = self.parts(np.atleast_2d(row), lambda covariances: extra)
        return (self.weights @ stats.t.pdf(value, self.df, locations, scales)).item()

    def effects(self, index):
        """The rows that pick each effect of one term, level by level."""
        start = self.p + sum(term.levels * term.k for term in self.terms[:index])
        return np.eye(self.design.shape[1])[start:][
            : self.terms[index].levels * self.terms[index].k
        ]
