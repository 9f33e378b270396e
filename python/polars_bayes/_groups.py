"""Sufficient statistics with the key of each group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_bayes import _core, _keys


class Groups(NamedTuple):
    """The keys are distinct and sorted. With no key columns there is one group."""

    keys: pl.DataFrame
    stats: _core.Stats

    @classmethod
    def in_key_order(cls, keys: pl.DataFrame, stats: _core.Stats) -> Groups:
        order = _keys.sort_order(keys) if keys.width else None
        if order is None or order.is_sorted():
            return cls(keys, stats)
        return cls(_keys.gathered(keys, order), stats.take(order.cast(pl.UInt32)))

    def merge(self, other: Groups, by: Sequence[str]) -> Groups:
        ours, theirs = _keys.aligned(self.keys, other.keys, by)
        if ours.schema == self.keys.schema and ours.equals(theirs):
            keys, targets = ours, [np.arange(self.stats.groups, dtype=np.uint32)] * 2
        else:
            keys, positions = _keys.distinct(pl.concat([ours, theirs]))
            targets = np.split(positions, [ours.height])
        count = keys.height if by else 1
        return Groups(keys, _core.Stats.regroup([self.stats, other.stats], targets, count))
