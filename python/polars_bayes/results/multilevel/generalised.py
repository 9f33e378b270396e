"""A fitted generalised linear model with group effects, and the rows that it keeps."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import polars as pl

from polars_bayes._data.progress import progress
from polars_bayes._design.specification import Specification
from polars_bayes._native import generalised
from polars_bayes._native.generalised import GeneralisedModel, ModelSpec
from polars_bayes._statistics.gathering import Batch, Gathered
from polars_bayes.priors.base import Prior
from polars_bayes.results.glm import rows
from polars_bayes.results.glm.base import BaseGlmFit, Settings
from polars_bayes.results.glm.refusals import not_finite
from polars_bayes.results.glm.rows import GlmGatherer, GroupedRows
from polars_bayes.results.multilevel.base import BaseMultilevelFit
from polars_bayes.results.multilevel.groupings import groupings_of, varying_specs
from polars_bayes.results.multilevel.refusals import require_variation
from polars_bayes.results.multilevel.statistics import levels_of, usable_batch
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved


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


class GeneralisedMultilevelFit(BaseGlmFit, BaseMultilevelFit):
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

    def criteria(self) -> pl.DataFrame:
        """`dic, pd, log_evidence`. The deviance is given the effects, which `pd` so counts.

        A quasi-likelihood has no evidence. A Poisson fit, or a binomial one with trials, adds
        `pearson_dispersion`: how many times the family's variance its rows show within levels.
        """
        columns = self._model.criteria()
        if self._may_be_overdispersed():
            found = self._generalised.pearson_dispersion()
            columns["pearson_dispersion"] = pl.Series([found], dtype=pl.Float64)
        return self._solution.table(columns)

    def __reduce__(self) -> tuple[Any, ...]:
        specification = self._solution.specification
        return type(self), (specification, self.prior, self._own, self._gathered, self._spread)

    def _refitted(self, gathered: Gathered[GroupedRows]) -> Self:
        specification = self._solution.specification
        return type(self)(specification, self.prior, self._own, gathered, self._spread)

    @classmethod
    def _restored(cls, saved: Saved) -> Self:
        details = saved.stored.details
        settings = Settings.from_details(details)
        part = rows.from_stored(_by_level(saved.specification), saved.stored)
        gathered = Gathered(part, saved.footprint)
        return cls(saved.specification, saved.prior, settings, gathered, details["spread"])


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
