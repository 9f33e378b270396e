"""Multilevel models: their statistics, and what they answer beyond any other model."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from polars_bayes import _core
from polars_bayes._native.linear import LinearModel, RegressionPrior
from polars_bayes._native.model import Model, NewRows
from polars_bayes._native.stats import Stats
from polars_bayes._native.tables import Floats, Ids, Table, table_of

MAX_SPREADS = _core.MAX_SPREADS

#: In a `Placement`, the id of a row with nulls, or the level of a value that was never seen.
NO_LEVEL = np.iinfo(np.uint32).max

Spec = dict[str, Any]


class Structure(NamedTuple):
    """A layout is a number of columns, and whether the first is an intercept."""

    fixed: tuple[int, bool]
    groupings: list[tuple[str, list[tuple[int, bool]]]]
    """Each with its name, and the layout of each of its terms."""
    noise: int | None
    """The key of the noise: a grouping, or else one more key after them."""


class Cells(NamedTuple):
    """One table of cross-products. docs/saved-fits.md gives their meaning."""

    levels: list[Ids]
    """For each of the table's keys, the level of every cell."""
    sums: Floats
    """Row-major."""


class CrossProducts:
    """The sufficient statistics of a multilevel model, beyond those of its fixed terms."""

    def __init__(self, structure: Structure, core: _core.CrossProducts) -> None:
        self.structure = structure
        self._core = core

    @staticmethod
    def of(
        structure: Structure,
        spec: Spec,
        varying: list[list[Spec]],
        columns: list[pl.Series],
        keys: list[tuple[Ids, int]],
    ) -> CrossProducts:
        """Of usable rows. Each of the `keys` is the level of every row, and their number."""
        core = _core.CrossProducts.of(structure, spec, varying, columns, keys)
        return CrossProducts(structure, core)

    @staticmethod
    def merged(
        parts: Sequence[CrossProducts], targets: list[list[Ids]], levels: list[int]
    ) -> CrossProducts:
        """For each key, `targets` says which of its new `levels` each part's levels become."""
        core = _core.CrossProducts.merged([part._core for part in parts], targets, levels)
        return CrossProducts(parts[0].structure, core)

    @staticmethod
    def from_parts(
        structure: Structure, totals: dict[str, Any], tables: Sequence[Cells]
    ) -> CrossProducts:
        return CrossProducts(structure, _core.CrossProducts(structure, totals, tables))

    def totals(self) -> dict[str, Any]:
        """`levels, n, sigma_squares`, and the `moments` (mean, squares) of each varying column."""
        return self._core.totals()

    def tables(self) -> list[Cells]:
        return [Cells(*table) for table in self._core.tables()]

    def __reduce__(self) -> tuple[Any, ...]:
        return CrossProducts.from_parts, (self.structure, self.totals(), self.tables())

    @property
    def cells(self) -> int:
        return self._core.cells

    def most_observations(self, grouping: int) -> float:
        """Those of the grouping's fullest level."""
        return self._core.most_observations(grouping)

    def discounted(self, share: float) -> CrossProducts:
        return CrossProducts(self.structure, self._core.discounted(share))


class Placement(NamedTuple):
    """Where new rows lie among the levels of one key."""

    ids: Ids
    """The number of each row's value."""
    levels: Ids
    """The level of each such value."""


class PlacedRows(NamedTuple):
    """New rows of a multilevel model. The specs refer to the `columns` by position."""

    spec: Spec
    varying: list[list[Spec]]
    columns: list[pl.Series]
    height: int
    keys: list[Placement]


class Effect(NamedTuple):
    """One of a grouping's columns, and the fixed term to add to it if any."""

    column: int
    fixed: int | None


class MultilevelModel(Model):
    """A model with one group, whose shared questions are about its fixed effects."""

    def __init__(self, core: _core.Multilevel | _core.Generalised, n: float) -> None:
        super().__init__(core.fixed())
        self._whole = core
        self._n = n
        self._varying: list[list[Spec]] = []
        self._keys: list[Placement] = []

    @property
    def groups(self) -> int:
        return 1

    @property
    def n(self) -> float:
        return self._n

    def counts(self) -> pl.Series:
        return pl.Series("n", [round(self._n)])

    def spreads(self, level: float) -> Table:
        """`mean, median, lower, upper` of each term's sds and then its correlations."""
        return table_of(self._whole.spreads(level))

    def effects(self, grouping: int, effects: list[Effect], level: float) -> Table:
        """`n, mean, sd, lower, upper` for each level and each of the `effects`."""
        return table_of(self._whole.effects(grouping, effects, level))

    def effect_posterior(self, grouping: int, effect: Effect, level: float) -> pl.Series:
        """A posterior column, with a row for each level."""
        fields = self._whole.effect_posterior(grouping, effect, level)
        return pl.DataFrame(fields).to_struct("posterior")

    def sample_effects(self, grouping: int, draws: int, seed: int) -> list[pl.Series]:
        """For each of the grouping's columns, so many `draws` for each level."""
        return self._whole.sample_effects(grouping, draws, seed)

    def at_levels(self, varying: list[list[Spec]], keys: list[Placement]) -> Self:
        """The same model, for questions about the rows that have these terms and `keys`."""
        placed = copy.copy(self)
        placed._varying, placed._keys = varying, keys
        return placed

    def _placed(self, rows: NewRows) -> PlacedRows:
        return PlacedRows(rows.spec, self._varying, rows.columns, rows.height, self._keys)

    def predict(self, rows: NewRows, level: float, *, is_noisy: bool) -> Table:
        return table_of(self._whole.predict(self._placed(rows), level, is_noisy))

    def residuals(self, rows: NewRows) -> pl.Series:
        return table_of(self._whole.residuals(self._placed(rows)))["residual"]

    def simulate(self, rows: NewRows, draws: int, seed: int, keys: list[pl.Series]) -> Floats:
        return self._whole.simulate(self._placed(rows), draws, seed).reshape(rows.height, draws).T

    def log_densities(self, rows: NewRows) -> pl.Series:
        return table_of(self._whole.log_densities(self._placed(rows)))["log_density"]

    def left_out(self, rows: NewRows, level: float) -> Table:
        return table_of(self._whole.left_out(self._placed(rows), level))

    def averaged_against(
        self, rows: NewRows, control: tuple[Self, NewRows] | None, level: float
    ) -> Table:
        """`mean, sd, lower, upper` of the average response, less that of any `control` rows."""
        others = None if control is None else control[0]._placed(control[1])
        return table_of(self._whole.averaged(self._placed(rows), others, level))


class LinearMultilevelModel(MultilevelModel):
    def __init__(
        self,
        products: CrossProducts,
        stats: Stats,
        prior: RegressionPrior,
        spread: float,
        progress: Callable[[int], object],
    ) -> None:
        """`stats` are those of the fixed terms, with a group for each level of the noise."""
        core = _core.Multilevel(products._core, stats._core, prior, spread, progress)
        super().__init__(core, stats.n)
        self._linear = core
        self._without_effects = LinearModel(stats, prior)

    def take(self, groups: pl.Series) -> Model:
        """With no rows there are no effects, and the prior is that of a linear model."""
        return self._without_effects.take(groups) if groups.has_nulls() else self

    def noise_by_level(self, level: float) -> Table:
        """`mean, sd, lower, upper` of the noise variance in each level of its key."""
        return table_of(self._linear.noise_by_level(level))
