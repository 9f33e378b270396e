"""A fitted linear model: what its sufficient statistics allow beyond any other fit."""

from __future__ import annotations

from typing import Any, Self

import polars as pl

from polars_bayes import _native
from polars_bayes._data.opening import IntoFrame
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.gathering import Gathered
from polars_bayes._statistics.groups import Groups, LinearGatherer
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import IndependentNormalGamma, Normal
from polars_bayes.priors.matching import native_prior
from polars_bayes.results.base import BaseFit
from polars_bayes.results.linear import storage
from polars_bayes.results.linear.prior_check import prior_check
from polars_bayes.results.linear.refusals import require_posteriors
from polars_bayes.results.new_rows import Prepared
from polars_bayes.results.responses import row_table, with_responses
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved, Stored

#: With more groups than this, printing does not integrate over the noise of each.
_INTEGRATED_GROUPS = 10_000

_INFLUENCE_COLUMNS = ("fitted", "residual", "std_residual", "leverage", "cooks_distance")


class Fit(BaseFit):
    """What `lmb` returns. It holds no rows and never changes: `update` and `merge` give a new one.

    With `by`, every table starts with the keys and is sorted by them.
    """

    def __init__(
        self, specification: Specification, prior: Prior, gathered: Gathered[Groups]
    ) -> None:
        self._groups = gathered.part
        model = _native.LinearModel(self._groups.stats, native_prior(prior, specification.terms))
        keys = self._groups.keys
        if specification.separates_responses:
            keys = with_responses(keys, specification.responses)
        solution = Solution(specification, prior, keys, model, gathered.footprint)
        super().__init__(solution, LinearGatherer(), gathered)
        self._specification = specification
        if not specification.by:
            require_posteriors(solution, gathered.null_columns)

    def influence(self, data: IntoFrame) -> pl.DataFrame:
        """`fitted, residual, std_residual, leverage, cooks_distance` for the fitted rows."""
        # The least-squares diagnostics of the data stacked on the prior's imaginary rows.
        prepared = self._prepare(data, "data", is_noisy=True, has_response=True)
        columns = prepared.model.influence(prepared.rows)
        return row_table(
            {name: columns[name] for name in _INFLUENCE_COLUMNS}, self._solution.responses
        )

    def prior_check(self, level: float = 0.95) -> pl.DataFrame:
        """Whether each term's prior interval misses the one that the data give on their own."""
        return prior_check(self._solution, self._groups.stats, level)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._specification, self.prior, self._gathered)

    def _refitted(self, gathered: Gathered[Groups]) -> Self:
        return type(self)(self._specification, self.prior, gathered)

    def _stored(self) -> Stored:
        return Stored(storage.to_table(self._specification, self._groups))

    @classmethod
    def _restored(cls, saved: Saved) -> Self:
        groups = storage.from_table(saved.specification, saved.stored.table)
        return cls(saved.specification, saved.prior, Gathered(groups, saved.footprint))

    def _log_densities(self, prepared: Prepared) -> pl.Series:
        return _model_of(prepared).log_densities(prepared.rows)

    def _left_out(self, prepared: Prepared, level: float) -> _native.Table:
        return _model_of(prepared).left_out(prepared.rows, level)

    def _averaged(self, at: Prepared, control: Prepared | None, level: float) -> _native.Table:
        return _model_of(at).averages(at.rows, None if control is None else control.rows, level)

    def _statuses_to_print(self) -> pl.Series:
        stats = self._groups.stats
        if isinstance(self.prior, IndependentNormalGamma) and stats.groups > _INTEGRATED_GROUPS:
            # Any proper prior finds the groups with NaN, without an integral for each.
            quick = native_prior(Normal(0, 1, sigma=1), self._specification.terms)
            return _native.LinearModel(stats, quick).statuses()
        return super()._statuses_to_print()


def _model_of(prepared: Prepared) -> _native.LinearModel:
    assert isinstance(prepared.model, _native.LinearModel)
    return prepared.model


def stats_of(fit: Fit) -> _native.Stats:
    """What the functions of this folder that take a fit work on."""
    return fit._groups.stats
