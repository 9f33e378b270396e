"""The questions that a solved model of any kind answers."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_bayes import _core
from polars_bayes._native.tables import Floats, Table, table_of


class Diagnosis(NamedTuple):
    """The first group's status, and the column of the statistics that it blames or else zero."""

    status: str
    column: int


class Combinations(NamedTuple):
    """Linear combinations of the coefficients, and a point to evaluate each at."""

    weights: Floats
    """Row-major, with a row for each combination."""
    points: list[float]


class NewRows(NamedTuple):
    """Rows to put to a model. `spec` refers to the `columns` by position."""

    spec: dict[str, Any]
    columns: list[pl.Series]
    height: int
    groups: pl.Series | None
    """Each row's group in the model, if there are several."""


class Model(abc.ABC):
    """The posterior of each group."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core

    @property
    @abc.abstractmethod
    def groups(self) -> int: ...

    @property
    @abc.abstractmethod
    def n(self) -> float:
        """The observations in all groups together."""

    @abc.abstractmethod
    def counts(self) -> pl.Series:
        """The observations in each group."""

    @abc.abstractmethod
    def take(self, groups: pl.Series) -> Model:
        """These groups in this order; a null is a group with no rows, which has the prior."""

    def statuses(self) -> pl.Series:
        return self._core.statuses()

    def diagnosis(self) -> Diagnosis:
        return Diagnosis(**self._core.diagnosis())

    def inestimable_terms(self) -> list[int]:
        """The positions of the terms that the first group has no estimate of."""
        return self._core.inestimable_terms()

    def summary(self, level: float) -> Table:
        """`n, mean, sd, lower, upper` of each coefficient."""
        return table_of(self._core.summary(level))

    def term_posterior(self, term: int, level: float) -> pl.Series:
        """One coefficient as a posterior column, with a row for each group."""
        return pl.DataFrame(self._core.term_posterior(term, level)).to_struct("posterior")

    def dispersion(self, level: float) -> Table:
        """`mean, sd, lower, upper` of the noise variance."""
        return table_of(self._core.dispersion(level))

    def criteria(self) -> Table:
        """`dic, pd, log_evidence`."""
        return table_of(self._core.criteria())

    def covariance(self) -> Floats:
        """Each group's matrix, row-major."""
        return self._core.covariance()

    def densities(self, combinations: Combinations) -> pl.Series:
        return table_of(self._core.densities(combinations))["density"]

    def tails(self, combinations: Combinations, level: float | None = None) -> Table:
        """`prob_below, prob_above`, and with a `level` also `mean, sd, lower, upper`."""
        return table_of(self._core.tails(combinations, level))

    def sample(self, names: Sequence[str], draws: int, seed: int, keys: list[pl.Series]) -> Table:
        """A column for each coefficient and, if it is unknown, for sigma, under `names`."""
        return dict(zip(names, self._core.sample(draws, seed, keys), strict=False))

    def predict(self, rows: NewRows, level: float, *, is_noisy: bool) -> Table:
        """`mean, sd, lower, upper` of the mean response, or if `is_noisy` of an observation."""
        return table_of(self._core.predict(rows, level, is_noisy))

    def residuals(self, rows: NewRows) -> pl.Series:
        return table_of(self._core.residuals(rows))["residual"]

    def influence(self, rows: NewRows) -> Table:
        """`residual, fitted, std_residual, leverage, cooks_distance`."""
        return table_of(self._core.influence(rows))

    def simulate(self, rows: NewRows, draws: int, seed: int, keys: list[pl.Series]) -> Floats:
        """Responses, with a row for each draw and a column for each of the `rows`."""
        return self._core.simulate(rows, draws, seed, keys).reshape(rows.height, draws).T
