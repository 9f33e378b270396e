"""A fitted generalised linear model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import polars as pl

from polars_bayes import _native
from polars_bayes._design.specification import Specification
from polars_bayes._native.glm import CoefficientPrior, Family, GlmModel
from polars_bayes._statistics.gathering import Gathered
from polars_bayes.priors.base import Prior
from polars_bayes.results.base import BaseFit
from polars_bayes.results.glm import rows
from polars_bayes.results.glm.refusals import require_posterior
from polars_bayes.results.glm.solving import solve_with_progress
from polars_bayes.results.new_rows import Prepared
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved, Stored

#: With more groups than this, printing solves only the first.
_PRINTED_GROUPS = 200


class Settings(NamedTuple):
    """What a GLM is, beside its formula and its rows."""

    family: Family
    dispersion: float | None
    """If it was given."""
    prior: CoefficientPrior


class GlmFit(BaseFit):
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

    @property
    def family(self) -> str:
        return self._own.family.name

    @property
    def link(self) -> str:
        return self._own.family.link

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

    def _may_be_overdispersed(self) -> bool:
        specification = self._solution.specification
        has_trials = specification.options.trials is not None or specification.formula.has_cbind
        return self.family == "poisson" or has_trials

    def _refitted(self, gathered: Gathered[rows.GroupedRows]) -> Self:
        return type(self)(self._solution.specification, self.prior, self._own, gathered)

    def _stored(self) -> Stored:
        details = {**self._settings(), "coefficients": self._own.prior._asdict()}
        return rows.to_stored(self._gathered.part, details)

    @classmethod
    def _restored(cls, saved: Saved) -> Self:
        details = saved.stored.details
        settings = Settings(
            Family(details["family"], details["link"]),
            details["dispersion"],
            CoefficientPrior(**details["coefficients"]),
        )
        part = rows.from_stored(saved.specification, saved.stored)
        return cls(saved.specification, saved.prior, settings, Gathered(part, saved.footprint))

    def _settings(self) -> Mapping[str, object]:
        return {"family": self.family, "link": self.link, "dispersion": self._own.dispersion}

    def _predicted(
        self, prepared: Prepared, level: float, *, is_noisy: bool, scale: str
    ) -> _native.Table:
        if scale == "response":
            return super()._predicted(prepared, level, is_noisy=is_noisy, scale=scale)
        if is_noisy:
            raise ValueError("an observation is on the response's scale; leave out scale='link'")
        return _model_of(prepared).predict_link(prepared.rows, level)

    def _log_densities(self, prepared: Prepared) -> pl.Series:
        return _model_of(prepared).log_densities(prepared.rows)

    def _left_out(self, prepared: Prepared, level: float) -> _native.Table:
        return _model_of(prepared).left_out(prepared.rows, level)

    def _averaged(self, at: Prepared, control: Prepared | None, level: float) -> _native.Table:
        return _model_of(at).averages(at.rows, None if control is None else control.rows, level)

    def _printed_lines(self) -> list[str]:
        family = f"family: {self.family}, with the {self.link} link"
        if self._own.dispersion is not None:
            family += f" and dispersion {self._own.dispersion:g}"
        return [family, *self._dispersion_lines()]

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
