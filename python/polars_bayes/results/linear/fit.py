"""A fitted linear model: what its sufficient statistics allow beyond any other fit."""

from __future__ import annotations

import os
from typing import Any

import polars as pl

from polars_bayes import _native
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.agreement import require_same_specification
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.accumulation import accumulate
from polars_bayes._statistics.groups import Groups
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import IndependentNormalGamma, Normal
from polars_bayes.priors.matching import native_prior
from polars_bayes.results.base import BaseFit
from polars_bayes.results.linear import storage
from polars_bayes.results.linear.prior_check import prior_check
from polars_bayes.results.linear.refusals import require_posterior
from polars_bayes.results.new_rows import prepare
from polars_bayes.results.solution import Solution

#: With more groups than this, printing does not integrate over the noise of each.
_INTEGRATED_GROUPS = 10_000

_INFLUENCE_COLUMNS = ("fitted", "residual", "std_residual", "leverage", "cooks_distance")


class Fit(BaseFit):
    """What `lmb` returns. It holds no rows and never changes: `update` and `merge` give a new one.

    With `by`, every table starts with the keys and is sorted by them.
    """

    _call = "lmb"

    def __init__(self, specification: Specification, prior: Prior, groups: Groups) -> None:
        model = _native.LinearModel(groups.stats, native_prior(prior, specification.terms))
        super().__init__(Solution(specification, prior, groups.keys, model, groups.footprint))
        self._specification = specification
        self._groups = groups
        if not specification.by:
            require_posterior(self._solution, groups.null_columns)

    def influence(self, data: IntoFrame) -> pl.DataFrame:
        """`fitted, residual, std_residual, leverage, cooks_distance` for the fitted rows."""
        # The least-squares diagnostics of the data stacked on the prior's imaginary rows.
        prepared = prepare(self._solution, data, "data", is_noisy=True, has_response=True)
        columns = prepared.model.influence(prepared.rows)
        return pl.DataFrame([columns[name] for name in _INFLUENCE_COLUMNS])

    def prior_check(self, level: float = 0.95) -> pl.DataFrame:
        """Whether each term's prior interval misses the one that the data give on their own."""
        return prior_check(self._solution, self._groups.stats, level)

    def update(self, more: IntoFrame) -> Fit:
        """The fit of all rows so far and `more`, with the same levels and bases."""
        self._specification.require_row_wise()
        groups = accumulate(self._specification, as_source(more, "more"))
        return Fit(self._specification, self.prior, Groups.merged([self._groups, groups], self.by))

    def merge(self, other: Fit) -> Fit:
        """The fit of the rows of both, which must be of the same model and prior."""
        if not isinstance(other, Fit):
            raise TypeError(f"other must be a fit, got {type(other).__name__}")
        require_same_specification(self._specification, other._specification)
        if self.prior != other.prior:
            raise ValueError(f"the fits differ in prior: {self.prior} and {other.prior}")
        footprint = self._groups.footprint.merged_with(other._groups.footprint)
        groups = Groups.merged([self._groups, other._groups], self.by)
        return Fit(self._specification, self.prior, groups._replace(footprint=footprint))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fit as one Parquet file, replacing any old one only once it is complete."""
        storage.save(self._specification, self.prior, self._groups, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._specification, self.prior, self._groups)

    def _statuses_to_print(self) -> pl.Series:
        stats = self._groups.stats
        if isinstance(self.prior, IndependentNormalGamma) and stats.groups > _INTEGRATED_GROUPS:
            # Any proper prior finds the groups with NaN, without an integral for each.
            quick = native_prior(Normal(0, 1, sigma=1), self._specification.terms)
            return _native.LinearModel(stats, quick).statuses()
        return super()._statuses_to_print()


def stats_of(fit: Fit) -> _native.Stats:
    """What the functions of this folder that take a fit work on."""
    return fit._groups.stats


def load(path: str | os.PathLike[str]) -> Fit:
    """Reads a fit written by `Fit.save`."""
    return Fit(*storage.load(path))
