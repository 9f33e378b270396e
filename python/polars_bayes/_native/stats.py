"""The sufficient statistics of a linear model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_bayes import _core
from polars_bayes._native.tables import Floats, Ids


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
    def of_each(
        spec: dict[str, Any], columns: list[pl.Series], keys: list[pl.Series]
    ) -> tuple[list[Stats], pl.Series]:
        """`of` for each of the spec's responses alone, from one reading of the keys."""
        specs = [spec | {"responses": [response]} for response in spec["responses"]]
        each, first_rows = _core.Stats.of_each(specs, columns, keys)
        return [Stats(core) for core in each], first_rows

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

    def discounted(self, share: float) -> Stats:
        """The same rows, with each one's count multiplied by `share`."""
        return Stats(self._core.discounted(share))

    def checksums(self) -> dict[str, int]:
        """Sums that tell which rows were read, by name."""
        return self._core.footprint()
