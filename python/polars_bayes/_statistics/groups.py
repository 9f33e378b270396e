"""The linear model's sufficient statistics, with the key of each group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.gathering import Batch, Gatherer


class Groups(NamedTuple):
    """The keys are distinct and sorted. With no key columns there is one group."""

    keys: pl.DataFrame
    stats: _native.Stats
    checksums: dict[str, int] | None = None
    """Those of the rows, if they were read as one batch."""


class LinearGatherer(Gatherer[Groups]):
    call = "lmb"

    def of(self, specification: Specification, batch: Batch) -> Groups:
        keys = _keys.keys_of(batch.frame, specification.by)
        stats, first_rows = _native.Stats.of(batch.rows.spec, batch.columns, _keys.for_core(keys))
        checksums = stats.checksums()
        keys = _keys.gathered(keys, first_rows) if keys.width else keys
        if _keys.is_in_order(keys):
            return Groups(keys, stats, checksums)
        order = _keys.ranks(keys).first_rows
        return Groups(_keys.gathered(keys, order), stats.take(order.cast(pl.UInt32)), checksums)

    def checksums(self, part: Groups, batch: Batch) -> dict[str, int]:
        assert part.checksums is not None
        return part.checksums

    def merged(self, specification: Specification, parts: Sequence[Groups]) -> Groups:
        keys, targets = merged_keys([part.keys for part in parts], specification.by)
        count = keys.height if specification.by else 1
        return Groups(keys, _native.Stats.regroup([part.stats for part in parts], targets, count))

    def size(self, part: Groups) -> int:
        return part.stats.groups

    def discounted(self, part: Groups, discount: float) -> Groups:
        return Groups(part.keys, part.stats.discounted(discount))


def merged_keys(
    parts: Sequence[pl.DataFrame], by: Sequence[str]
) -> tuple[pl.DataFrame, list[_native.Ids]]:
    """The sorted keys of all `parts`, which are each sorted, and where each part's keys went."""
    first = stacked = parts[0]
    if all(keys.schema == first.schema and keys.equals(first) for keys in parts[1:]):
        return first, [np.arange(first.height if by else 1, dtype=np.uint32)] * len(parts)
    for keys in parts[1:]:
        stacked = _keys.stacked(stacked, keys, by)
    keys, positions = _keys.distinct(stacked)
    return keys, np.split(positions, np.cumsum([keys.height for keys in parts[:-1]]))
