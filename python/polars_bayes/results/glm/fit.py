"""A fitted generalised linear model."""

from __future__ import annotations

from typing import Any, Self

import polars as pl

from polars_bayes import _native
from polars_bayes._design.specification import Specification
from polars_bayes._native.glm import GlmModel
from polars_bayes._statistics.gathering import Gathered
from polars_bayes.priors.base import Prior
from polars_bayes.results.glm import rows
from polars_bayes.results.glm.base import BaseGlmFit, Settings
from polars_bayes.results.glm.refusals import require_posterior
from polars_bayes.results.glm.solving import solve_with_progress
from polars_bayes.results.new_rows import Prepared
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved

#: With more groups than this, printing solves only the first.
_PRINTED_GROUPS = 200


class GlmFit(BaseGlmFit):
    """What `glmb` returns. It keeps its distinct rows, and never changes: `update` gives a new one.

    With `by`, every table starts with the keys and is sorted by them.
    """

    def __init__(
        self,
        specification: Specification,
        prior: Prior,
        settings: Settings,
        gathered: Gathered[rows.GroupedRows],
    ) -> None:
        family, dispersion, coefficients = self._own = settings
        keys, kept = gathered.part
        names = rows.response_names(specification)
        self._model = GlmModel(kept, family, coefficients, dispersion, names)
        solution = Solution(specification, prior, keys, self._model, gathered.footprint)
        super().__init__(solution, rows.GlmGatherer(family), gathered)
        if not specification.by:
            require_posterior(solution, gathered.null_columns)

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """`term, n, mean, sd, lower, upper` of each coefficient, the same on every run."""
        solve_with_progress(self._model)
        return super().summary(level)

    def status(self) -> pl.DataFrame:
        """Each group's `status`: "ok", or why some or all of its answers are null or NaN."""
        solve_with_progress(self._model)
        return super().status()

    def criteria(self) -> pl.DataFrame:
        """`dic, pd, log_evidence`. A quasi-likelihood has no evidence.

        A Poisson fit, or a binomial one with trials, adds `pearson_dispersion`: how many times the
        family's variance its rows show. Well above 1, the intervals are too narrow.
        """
        solve_with_progress(self._model)
        columns = self._model.criteria()
        if self._may_be_overdispersed():
            columns["pearson_dispersion"] = self._model.pearson_dispersions()
        return self._solution.table(columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return GlmFit, (self._solution.specification, self.prior, self._own, self._gathered)

    def _refitted(self, gathered: Gathered[rows.GroupedRows]) -> Self:
        return type(self)(self._solution.specification, self.prior, self._own, gathered)

    @classmethod
    def _restored(cls, saved: Saved) -> Self:
        settings = Settings.from_details(saved.stored.details)
        part = rows.from_stored(saved.specification, saved.stored)
        return cls(saved.specification, saved.prior, settings, Gathered(part, saved.footprint))

    def _log_densities(self, prepared: Prepared) -> pl.Series:
        return _model_of(prepared).log_densities(prepared.rows)

    def _left_out(self, prepared: Prepared, level: float) -> _native.Table:
        return _model_of(prepared).left_out(prepared.rows, level)

    def _averaged(self, at: Prepared, control: Prepared | None, level: float) -> _native.Table:
        return _model_of(at).averages(at.rows, None if control is None else control.rows, level)

    def _printed_lines(self) -> list[str]:
        return [*super()._printed_lines(), *self._dispersion_lines()]

    def _dispersion_lines(self) -> list[str]:
        """What the rows say of the dispersion, in the typical one of the first groups."""
        shown, groups = self._model, self._model.groups
        if groups > _PRINTED_GROUPS:
            shown = shown.take(pl.Series(range(_PRINTED_GROUPS), dtype=pl.UInt32))
        if self._may_be_overdispersed():
            name, values = "Pearson dispersion", shown.pearson_dispersions()
        elif self.family != "binomial" and self._own.dispersion is None:
            name, values = "dispersion", shown.dispersion(0.95)["mean"]
        else:
            return []
        typical = values.drop_nans().median()
        if not isinstance(typical, float):
            return []
        line = f"{name}: {typical:.3g}"
        if self.by:
            line += (
                f" (the median of {'the first ' * (shown.groups < groups)}{shown.groups} groups)"
            )
        return [line]

    def _statuses_to_print(self) -> pl.Series:
        is_large = self._model.groups > _PRINTED_GROUPS
        return self._model.known_statuses() if is_large else self._model.statuses()


def _model_of(prepared: Prepared) -> GlmModel:
    assert isinstance(prepared.model, GlmModel)
    return prepared.model
