"""A fitted generalised linear model with group effects, and the rows that it keeps."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import polars as pl

from polars_bayes import _native
from polars_bayes._data.progress import progress
from polars_bayes._design.specification import Specification
from polars_bayes._native import generalised
from polars_bayes._native.generalised import GeneralisedModel, ModelSpec
from polars_bayes._native.glm import CoefficientPrior, Family
from polars_bayes._statistics.gathering import Batch, Gathered
from polars_bayes.priors.base import Prior
from polars_bayes.results.glm import rows
from polars_bayes.results.glm.fit import Settings
from polars_bayes.results.glm.refusals import not_finite
from polars_bayes.results.glm.rows import GlmGatherer, GroupedRows
from polars_bayes.results.multilevel.base import BaseMultilevelFit
from polars_bayes.results.multilevel.groupings import groupings_of, varying_specs
from polars_bayes.results.multilevel.refusals import require_variation
from polars_bayes.results.multilevel.statistics import levels_of, usable_batch
from polars_bayes.results.new_rows import Prepared
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved, Stored


class GeneralisedGatherer(GlmGatherer):
    """Keeps rows as a GLM does, with a group for each level."""

    call = "glmerb"
    takes_group_terms = True

    def of(self, specification: Specification, batch: Batch) -> GroupedRows:
        (grouping,) = groupings_of(specification)
        usable = usable_batch(batch, [grouping.keys])
        levels, ids = levels_of(usable.frame, grouping.keys)
        kept = generalised.kept_rows(
            batch.rows.spec,
            varying_specs([grouping], batch)[0],
            usable.columns,
            (ids, levels.height),
            self.family,
            rows.response_names(specification),
        )
        return GroupedRows(levels, kept)

    def merged(self, specification: Specification, parts: Sequence[GroupedRows]) -> GroupedRows:
        return super().merged(_by_level(specification), parts)


class GeneralisedMultilevelFit(BaseMultilevelFit):
    """What `glmerb` returns. It keeps its distinct rows, and never changes."""

    def __init__(
        self,
        specification: Specification,
        prior: Prior,
        settings: Settings,
        gathered: Gathered[GroupedRows],
        spread: float,
    ) -> None:
        family, dispersion, coefficients = self._own = settings
        (grouping,), (levels, kept) = groupings_of(specification), gathered.part
        n = checked_observations(specification, gathered)
        names = rows.response_names(specification)
        model = ModelSpec(family, coefficients, dispersion, grouping.layouts, spread, names)
        with progress(" integrals") as advance:
            self._generalised = GeneralisedModel(kept, model, n, advance)
        solution = Solution(
            specification, prior, pl.DataFrame(), self._generalised, gathered.footprint
        )
        keys = [(grouping.keys, levels)]
        super().__init__(solution, GeneralisedGatherer(family), gathered, keys, spread)

    @property
    def family(self) -> str:
        return self._own.family.name

    @property
    def link(self) -> str:
        return self._own.family.link

    def criteria(self) -> pl.DataFrame:
        """`dic, pd, log_evidence`. The deviance is given the effects, which `pd` so counts.

        A quasi-likelihood has no evidence. A Poisson fit, or a binomial one with trials, adds
        `pearson_dispersion`: how many times the family's variance its rows show within levels.
        """
        columns, specification = self._model.criteria(), self._solution.specification
        has_trials = specification.options.trials is not None or specification.formula.has_cbind
        if self.family == "poisson" or has_trials:
            found = self._generalised.pearson_dispersion()
            columns["pearson_dispersion"] = pl.Series([found], dtype=pl.Float64)
        return self._solution.table(columns)

    def __reduce__(self) -> tuple[Any, ...]:
        specification = self._solution.specification
        return type(self), (specification, self.prior, self._own, self._gathered, self._spread)

    def _refitted(self, gathered: Gathered[GroupedRows]) -> Self:
        specification = self._solution.specification
        return type(self)(specification, self.prior, self._own, gathered, self._spread)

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
        part = rows.from_stored(_by_level(saved.specification), saved.stored)
        gathered = Gathered(part, saved.footprint)
        return cls(saved.specification, saved.prior, settings, gathered, details["spread"])

    def _settings(self) -> Mapping[str, object]:
        own = {"family": self.family, "link": self.link, "dispersion": self._own.dispersion}
        return {**own, **super()._settings()}

    def _predicted(
        self, prepared: Prepared, level: float, *, is_noisy: bool, scale: str
    ) -> _native.Table:
        if scale == "response":
            return super()._predicted(prepared, level, is_noisy=is_noisy, scale=scale)
        if is_noisy:
            raise ValueError("an observation is on the response's scale; leave out scale='link'")
        return cast(GeneralisedModel, prepared.model).predict_link(prepared.rows, level)

    def _printed_lines(self) -> list[str]:
        family = f"family: {self.family}, with the {self.link} link"
        if self._own.dispersion is not None:
            family += f" and dispersion {self._own.dispersion:g}"
        return [family, *super()._printed_lines()]


def checked_observations(specification: Specification, gathered: Gathered[GroupedRows]) -> float:
    """The number of observations, once it is sure that the rows can be fitted."""
    (grouping,), (levels, kept) = groupings_of(specification), gathered.part
    found = generalised.survey(kept, grouping.layouts)
    if gathered.null_columns and not found.n:
        raise ValueError(
            f"column '{min(gathered.null_columns)}' is all null, which leaves no usable rows; "
            "drop it from the model, or fill it"
        )
    if found.not_finite is not None:
        raise not_finite(specification, found.not_finite)
    require_variation(grouping, levels.height if found.n else 0, found.moments)
    return found.n


def _by_level(specification: Specification) -> Specification:
    """The GLM that has a group for each level."""
    return dataclasses.replace(specification, by=groupings_of(specification)[0].keys)
