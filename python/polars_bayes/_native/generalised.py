"""Generalised linear models with effects that vary by one grouping."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from polars_bayes import _core
from polars_bayes._native.glm import CoefficientPrior, Family, GlmModel, KeptRows
from polars_bayes._native.model import Model, NewRows
from polars_bayes._native.multilevel import MultilevelModel, Spec
from polars_bayes._native.tables import Ids, Table, table_of

MAX_COLUMNS = _core.MAX_GENERALISED_COLUMNS
MAX_TERMS = _core.MAX_GENERALISED_TERMS


class ModelSpec(NamedTuple):
    """What a model is, beside its rows."""

    family: Family
    prior: CoefficientPrior
    dispersion: float | None
    terms: list[tuple[int, bool]]
    """The number of columns of each varying term, and whether the first is an intercept."""
    spread: float
    names: list[str]
    """What errors call the responses."""


class Survey(NamedTuple):
    """What must be checked of kept rows before they are fitted."""

    n: float
    not_finite: int | None
    """The first of a GLM's columns that holds NaN or infinity."""
    moments: list[list[float]]
    """The mean and the sum of squares of each varying column."""


def kept_rows(
    spec: Spec,
    varying: list[Spec],
    columns: list[pl.Series],
    levels: tuple[Ids, int],
    family: Family,
    names: list[str],
) -> KeptRows:
    """Rows with no nulls, in their levels. `levels` has that of each row, and their number."""
    return _core.Generalised.gathered(spec, varying, columns, levels, family, names)


def survey(rows: KeptRows, terms: list[tuple[int, bool]]) -> Survey:
    return Survey(*_core.Generalised.survey(rows, terms))


class GeneralisedModel(MultilevelModel):
    def __init__(
        self, rows: KeptRows, model: ModelSpec, n: float, progress: Callable[[int], object]
    ) -> None:
        self._generalised = _core.Generalised(rows, model, progress)
        super().__init__(self._generalised, n)
        self._rows, self._spec = rows, model

    def take(self, groups: pl.Series) -> Model:
        """With no rows there are no effects, and the prior is that of a GLM."""
        if not groups.has_nulls():
            return self
        family, prior, dispersion, _, _, names = self._spec
        return GlmModel(self._rows, family, prior, dispersion, names).take(groups)

    def pearson_dispersion(self) -> float | None:
        return self._generalised.pearson_dispersion()

    def predict_link(self, rows: NewRows, level: float) -> Table:
        """`mean, sd, lower, upper` of the linear predictor."""
        return table_of(self._generalised.predict_link(self._placed(rows), level))
