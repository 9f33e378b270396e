"""The linear model, and priors for it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import polars as pl

from polars_bayes import _core
from polars_bayes._native.model import Model
from polars_bayes._native.stats import Stats

#: A prior for a regression, checked and decomposed once for any number of fits.
RegressionPrior: TypeAlias = _core.RegressionPrior


def regression_prior(update: str, values: Mapping[str, list[float]]) -> RegressionPrior:
    """Each parameter is a list: one value, one per term, or a row-major matrix."""
    return _core.RegressionPrior({"kind": update, "values": values})


class LinearModel(Model):
    """Statistics with a prior."""

    def __init__(self, stats: Stats, prior: RegressionPrior) -> None:
        super().__init__(_core.linear_model(stats._core, prior))
        self._stats = stats
        self._prior = prior

    @property
    def groups(self) -> int:
        return self._stats.groups

    @property
    def n(self) -> float:
        return self._stats.n

    def counts(self) -> pl.Series:
        return self._stats._core.counts()

    def take(self, groups: pl.Series) -> LinearModel:
        return LinearModel(self._stats.take(groups), self._prior)


def g_prior(stats: Stats, arguments: object) -> dict[str, Any]:
    """The g-prior for one group, from the attributes of `arguments`. Matrices are row-major."""
    return _core.g_prior(stats._core, arguments)


def learn_normal(stats: Stats, sigma: float | None, by_group: bool) -> dict[str, Any]:
    """`mean`, the row-major `covariance` and `sigma`; if groups' noise differs, also how."""
    learned = _core.learn_normal(stats._core, sigma, by_group)
    noise: dict[str, Any] = learned.pop("noise")
    return learned | noise
