"""Generalised linear models, and the rows that they keep."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_bayes import _core
from polars_bayes._native.model import Model, NewRows
from polars_bayes._native.tables import Table, table_of

#: The usable rows of each group as floats, with equal ones merged.
KeptRows: TypeAlias = _core.KeptRows


class Family(NamedTuple):
    name: str
    link: str


class CoefficientPrior(NamedTuple):
    """A Normal prior, by its row-major `covariance` or else by independent `sds`.

    With those, the first coefficient has its mean and sd once the others times their `centres` are
    added to it. A covariance would lose that to rounding where a column is far from zero.
    """

    mean: list[float]
    sds: list[float]
    centres: list[float]
    covariance: list[float] | None = None


def default_prior(rows: KeptRows, family: Family) -> CoefficientPrior:
    mean, sds, centres = rows.default_prior(family)
    return CoefficientPrior(mean, sds, centres)


class GlmModel(Model):
    """Kept rows with a family and a prior. Each group is solved when it is first asked about."""

    def __init__(
        self,
        rows: KeptRows,
        family: Family,
        prior: CoefficientPrior,
        dispersion: float | None,
        response_names: Sequence[str],
    ) -> None:
        self._hold(_core.Glm(rows, family, prior, dispersion, list(response_names)))

    def _hold(self, glm: _core.Glm) -> None:
        super().__init__(glm.model())
        self._glm = glm
        self._answers: dict[str, tuple[object, Table]] = {}

    def _recalled(self, question: str, argument: object, ask: Callable[[], Table]) -> Table:
        """The last answer to each dear question is kept."""
        found = self._answers.get(question)
        if found is None or found[0] != argument:
            found = self._answers[question] = (argument, ask())
        return {name: column.clone() for name, column in found[1].items()}

    @property
    def groups(self) -> int:
        return self._glm.groups

    @property
    def n(self) -> float:
        return self._glm.n

    def counts(self) -> pl.Series:
        return self._glm.counts()

    def take(self, groups: pl.Series) -> GlmModel:
        taken = copy.copy(self)
        taken._hold(self._glm.take(groups))
        return taken

    def summary(self, level: float) -> Table:
        return self._recalled("summary", level, lambda: Model.summary(self, level))

    def criteria(self) -> Table:
        return self._recalled("criteria", None, super().criteria)

    def known_statuses(self) -> pl.Series:
        """As `statuses`, but a group that is not yet solved is taken to converge."""
        return self._glm.known_statuses()

    def pearson_dispersions(self) -> pl.Series:
        return self._glm.pearson_dispersions()

    def mode(self) -> tuple[list[float], list[float]] | None:
        """The first group's mode and the row-major inverse of its curvature, if they are found."""
        return self._glm.mode()

    def predict_link(self, rows: NewRows, level: float) -> Table:
        """`mean, sd, lower, upper` of the linear predictor."""
        return table_of(self._glm.predict_link(rows, level))

    def log_densities(self, rows: NewRows) -> pl.Series:
        return table_of(self._glm.log_densities(rows))["log_density"]

    def left_out(self, rows: NewRows, level: float) -> Table:
        """`mean, lower, upper, log_density` of each fitted row, as the others predict it."""
        return table_of(self._glm.left_out(rows, level))

    def averages(self, rows: NewRows, control: NewRows | None, level: float) -> Table:
        """`mean, sd, lower, upper` of each group's mean over `rows`, less that over `control`."""
        return table_of(self._glm.averages(rows, control, level))
