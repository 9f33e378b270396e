"""Sufficient statistics with the key of each group."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._design.footprint import Footprint


class Groups(NamedTuple):
    """The keys are distinct and sorted. With no key columns there is one group."""

    keys: pl.DataFrame
    stats: _native.Stats
    footprint: Footprint = Footprint()
    null_columns: frozenset[str] = frozenset()
    """Where no row is usable, the data's columns that are all null, for the error to name."""

    @classmethod
    def of(cls, spec: dict[str, Any], columns: list[pl.Series], keys: pl.DataFrame) -> Groups:
        """The statistics of the rows in `columns`, which `spec` describes, by their `keys`."""
        stats, first_rows = _native.Stats.of(spec, columns, _keys.for_core(keys))
        footprint = Footprint.of_reading(len(columns[0]), stats.checksums())
        keys = _keys.gathered(keys, first_rows) if keys.width else keys
        if _keys.is_in_order(keys):
            return cls(keys, stats, footprint)
        order = _keys.ranks(keys).first_rows
        return cls(_keys.gathered(keys, order), stats.take(order.cast(pl.UInt32)), footprint)

    @classmethod
    def merged(cls, parts: Sequence[Groups], by: Sequence[str]) -> Groups:
        """The groups of the rows of all `parts`, which come in that order."""
        first = stacked = parts[0].keys
        if all(part.keys.schema == first.schema and part.keys.equals(first) for part in parts[1:]):
            keys = first
            targets = [np.arange(parts[0].stats.groups, dtype=np.uint32)] * len(parts)
        else:
            for part in parts[1:]:
                stacked = _keys.stacked(stacked, part.keys, by)
            keys, positions = _keys.distinct(stacked)
            targets = np.split(positions, np.cumsum([part.keys.height for part in parts[:-1]]))
        count = keys.height if by else 1
        stats = _native.Stats.regroup([part.stats for part in parts], targets, count)
        footprint = functools.reduce(Footprint.followed_by, (part.footprint for part in parts))
        null_columns = frozenset.intersection(*(part.null_columns for part in parts))
        return cls(keys, stats, footprint, null_columns)
