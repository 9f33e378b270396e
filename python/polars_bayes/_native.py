"""The compiled module, with named results. No other module imports it.

A table is a mapping from the name of each column to its Series. Its rows go group by group.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _core

Floats: TypeAlias = npt.NDArray[np.float64]
Ids: TypeAlias = npt.NDArray[np.uint32]
Table: TypeAlias = dict[str, pl.Series]

#: A prior for a regression, checked and decomposed once for any number of fits.
RegressionPrior: TypeAlias = _core.RegressionPrior

__version__ = _core.__version__

#: The file that Polars loads as the plugin.
LIBRARY = Path(_core.__file__).resolve()

conflict_ratios = _core.conflict_ratios
find_keys = _core.find_keys
learn_beta = _core.learn_beta
learn_gamma = _core.learn_gamma
model_probabilities = _core.model_probabilities
rlmb = _core.rlmb
sample_column = _core.sample_column
total_memory = _core.total_memory
usable_rows = _core.usable_rows


def _table(columns: list[pl.Series]) -> Table:
    return {column.name: column for column in columns}


class Numbering(NamedTuple):
    """A number for each distinct key."""

    ids: pl.Series
    """The number of each row's key."""
    first_rows: pl.Series
    """The first row that has each number."""


def number_keys(columns: list[pl.Series]) -> Numbering:
    """Numbers the keys in order of appearance."""
    return Numbering(**_core.number_keys(columns))


def distinct_keys(columns: list[pl.Series]) -> Numbering:
    """Numbers the keys in ascending order."""
    return Numbering(**_core.distinct_keys(columns))


def regression_prior(update: str, values: Mapping[str, list[float]]) -> RegressionPrior:
    """Each parameter is a list: one value, one per term, or a row-major matrix."""
    return _core.RegressionPrior({"kind": update, "values": values})


class StatsParts(NamedTuple):
    """All that statistics hold, as flat arrays. docs/saved-fits.md gives their meaning."""

    records: Floats
    """For each group, its origin and then its packed triangle."""
    n: Floats
    log_weights: Floats
    precise_groups: Ids
    """The groups whose triangles are kept to twice the precision."""
    low_parts: Floats
    """For each of those, the low half of its triangle."""


class Summarised(NamedTuple):
    """The statistics of each distinct key, and the first row that holds it."""

    stats: Stats
    first_rows: pl.Series


class Stats:
    """The sufficient statistics of a linear model, for each group."""

    def __init__(self, core: _core.Stats) -> None:
        self._core = core

    @staticmethod
    def of(spec: dict[str, Any], columns: list[pl.Series], keys: list[pl.Series]) -> Summarised:
        found = _core.Stats.of(spec, columns, keys)
        return Summarised(Stats(found["stats"]), found["first_rows"])

    @staticmethod
    def of_summaries(n: pl.Series, mean: pl.Series, squares: pl.Series) -> Stats:
        """One group for each row of a table of means, with the squares summed about them."""
        return Stats(_core.Stats.of_summaries(n, mean, squares))

    @staticmethod
    def regroup(parts: Sequence[Stats], targets: Sequence[Ids], groups: int) -> Stats:
        """Merges `parts` into so many new `groups`, sending each old group to its target."""
        return Stats(_core.Stats.regroup([part._core for part in parts], targets, groups))

    @staticmethod
    def from_parts(parts: StatsParts, *, terms: int, intercept: bool) -> Stats:
        tallies = np.column_stack([parts.n, parts.log_weights])
        core = _core.Stats(
            terms=terms,
            intercept=intercept,
            records=np.asarray(parts.records, np.float64).tobytes(),
            tallies=np.asarray(tallies, np.float64).tobytes(),
            precise_groups=np.asarray(parts.precise_groups, np.uint32).tobytes(),
            low_parts=np.asarray(parts.low_parts, np.float64).tobytes(),
        )
        return Stats(core)

    def parts(self) -> StatsParts:
        parts = self._core.parts()
        n, log_weights = np.frombuffer(parts["tallies"]).reshape(-1, 2).T
        return StatsParts(
            records=np.frombuffer(parts["records"]),
            n=n,
            log_weights=log_weights,
            precise_groups=np.frombuffer(parts["precise_groups"], np.uint32),
            low_parts=np.frombuffer(parts["low_parts"]),
        )

    @property
    def groups(self) -> int:
        return self._core.groups

    @property
    def n(self) -> float:
        """The observations in all groups together."""
        return self._core.n

    def take(self, groups: pl.Series) -> Stats:
        """These groups in this order; a null is a group with no rows."""
        return Stats(self._core.take(groups))

    def checksums(self) -> dict[str, int]:
        """Sums that tell which rows were read, by name."""
        return self._core.footprint()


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


class Model:
    """Statistics with a prior: the posterior of each group."""

    def __init__(self, stats: Stats, prior: RegressionPrior) -> None:
        self._stats = stats
        self._prior = prior
        self._core = _core.Model(stats._core, prior)

    @property
    def groups(self) -> int:
        return self._stats.groups

    @property
    def n(self) -> float:
        """The observations in all groups together."""
        return self._stats.n

    def counts(self) -> pl.Series:
        """The observations in each group."""
        return self._stats._core.counts()

    def take(self, groups: pl.Series) -> Model:
        """These groups in this order; a null is a group with no rows, which has the prior."""
        return Model(self._stats.take(groups), self._prior)

    def statuses(self) -> pl.Series:
        return self._core.statuses()

    def diagnosis(self) -> Diagnosis:
        return Diagnosis(**self._core.diagnosis())

    def inestimable_terms(self) -> list[int]:
        """The positions of the terms that the first group has no estimate of."""
        return self._core.inestimable_terms()

    def summary(self, level: float) -> Table:
        """`n, mean, sd, lower, upper` of each coefficient."""
        return _table(self._core.summary(level))

    def dispersion(self, level: float) -> Table:
        """`mean, sd, lower, upper` of the noise variance."""
        return _table(self._core.dispersion(level))

    def criteria(self) -> Table:
        """`dic, pd, log_evidence`."""
        return _table(self._core.criteria())

    def covariance(self) -> Floats:
        """Each group's matrix, row-major."""
        return self._core.covariance()

    def densities(self, combinations: Combinations) -> pl.Series:
        return _table(self._core.densities(combinations))["density"]

    def tails(self, combinations: Combinations, level: float | None = None) -> Table:
        """`prob_below, prob_above`, and with a `level` also `mean, sd, lower, upper`."""
        return _table(self._core.tails(combinations, level))

    def sample(self, names: Sequence[str], draws: int, seed: int, keys: list[pl.Series]) -> Table:
        """A column for each coefficient and, if it is unknown, for sigma, under `names`."""
        return dict(zip(names, self._core.sample(draws, seed, keys), strict=False))

    def predict(self, rows: NewRows, level: float, *, is_noisy: bool) -> Table:
        """`mean, sd, lower, upper` of the mean response, or if `is_noisy` of an observation."""
        return _table(self._core.predict(rows, level, is_noisy))

    def residuals(self, rows: NewRows) -> pl.Series:
        return _table(self._core.residuals(rows))["residual"]

    def influence(self, rows: NewRows) -> Table:
        """`residual, fitted, std_residual, leverage, cooks_distance`."""
        return _table(self._core.influence(rows))

    def simulate(self, rows: NewRows, draws: int, seed: int, keys: list[pl.Series]) -> Floats:
        """Responses, with a row for each draw and a column for each of the `rows`."""
        return self._core.simulate(rows, draws, seed, keys).reshape(rows.height, draws).T


def compare(
    column: pl.Series,
    bounds: list[int],
    is_control: list[bool],
    *,
    lower_is_better: bool,
    level: float,
) -> Table:
    """`prob_best, expected_loss`, and against the control `prob_beats_control, mean, lower, upper`.

    The arms of a segment are the rows from one of the `bounds` up to the next.
    """
    return _table(_core.compare(column, bounds, is_control, lower_is_better, level))


def g_prior(stats: Stats, arguments: object) -> dict[str, Any]:
    """The g-prior for one group, from the attributes of `arguments`. Matrices are row-major."""
    return _core.g_prior(stats._core, arguments)


def learn_normal(stats: Stats, sigma: float | None, by_group: bool) -> dict[str, Any]:
    """`mean`, the row-major `covariance` and `sigma`; if groups' noise differs, also how."""
    learned = _core.learn_normal(stats._core, sigma, by_group)
    noise: dict[str, Any] = learned.pop("noise")
    return learned | noise
