"""The linear model, and priors for it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, TypeAlias

import polars as pl

from polars_bayes import _core
from polars_bayes._native.model import Model, NewRows
from polars_bayes._native.stats import Stats
from polars_bayes._native.tables import Table, table_of

#: A prior for a regression, checked and decomposed once for any number of fits.
RegressionPrior: TypeAlias = _core.RegressionPrior


def regression_prior(update: str, values: Mapping[str, list[float]]) -> RegressionPrior:
    """Each parameter is a list: one value, one per term, or a row-major matrix."""
    return _core.RegressionPrior({"kind": update, "values": values})


class LinearModel(Model):
    """Statistics with a prior."""

    def __init__(self, stats: Stats, prior: RegressionPrior) -> None:
        self._hold(stats, _core.linear_model(stats._core, prior))

    def _hold(self, stats: Stats, linear: _core.Linear) -> None:
        super().__init__(linear.model())
        self._stats = stats
        self._linear = linear

    @property
    def groups(self) -> int:
        return self._stats.groups

    @property
    def n(self) -> float:
        return self._stats.n

    def counts(self) -> pl.Series:
        return self._stats._core.counts()

    def take(self, groups: pl.Series) -> LinearModel:
        stats, taken = self._stats.take(groups), copy.copy(self)
        taken._hold(stats, self._linear.subset(stats._core, groups))
        return taken

    def log_densities(self, rows: NewRows) -> pl.Series:
        return table_of(self._linear.log_densities(rows))["log_density"]

    def left_out(self, rows: NewRows, level: float) -> Table:
        """`mean, lower, upper, log_density` of each fitted row, as the others predict it."""
        return table_of(self._linear.left_out(rows, level))

    def averages(self, rows: NewRows, control: NewRows | None, level: float) -> Table:
        """`mean, sd, lower, upper` of each group's mean over `rows`, less that over `control`."""
        return table_of(self._linear.averages(rows, control, level))


def g_prior(stats: Stats, arguments: object) -> dict[str, Any]:
    """The g-prior for one group, from the attributes of `arguments`. Matrices are row-major."""
    return _core.g_prior(stats._core, arguments)


def learn_normal(stats: Stats, sigma: float | None, by_group: bool) -> dict[str, Any]:
    """`mean`, the row-major `covariance` and `sigma`; if groups' noise differs, also how."""
    learned = _core.learn_normal(stats._core, sigma, by_group)
    noise: dict[str, Any] = learned.pop("noise")
    return learned | noise


def piecewise_cubic(breaks: list[float], pieces: list[list[float]], x: pl.Series) -> pl.Series:
    """One column of a spline basis. A piece lies before the `breaks`, and one starts at each."""
    return _core.piecewise_cubic(breaks, pieces, x)
