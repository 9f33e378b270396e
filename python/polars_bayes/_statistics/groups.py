"""The linear model's sufficient statistics, with the key of each group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.gathering import Batch, Gatherer

#: So few keys are sorted again sooner than their order can be checked.
_SORTED_KEYS = 1000


class Groups(NamedTuple):
    """The keys are distinct and sorted. With no key columns there is one group."""

    keys: pl.DataFrame
    stats: _native.Stats
    """Those of each response in turn for the first key, then for the second, and so on."""
    checksums: dict[str, int] | None = None
    """Those of the rows, if they were read as one batch."""


class LinearGatherer(Gatherer[Groups]):
    call = "lmb"
    takes_cbind = True
    separates_responses = True

    def of(self, specification: Specification, batch: Batch) -> Groups:
        keys = _keys.keys_of(batch.frame, specification.by)
        spec, core_keys = batch.rows.spec, _keys.for_core(keys)
        if len(spec["responses"]) > 1:
            each, first_rows = _native.Stats.of_each(spec, batch.columns, core_keys)
        else:
            # One response is summed as its keys are read, with no pass to number them.
            stats, first_rows = _native.Stats.of(spec, batch.columns, core_keys)
            each = [stats]
        checksums = each[0].checksums()
        keys, order = _keys.in_order(keys, first_rows)
        if order is not None:
            each = [stats.take(order) for stats in each]
        return Groups(keys, _interleaved(each), checksums)

    def checksums(self, part: Groups, batch: Batch) -> dict[str, int]:
        assert part.checksums is not None
        return part.checksums

    def merged(self, specification: Specification, parts: Sequence[Groups]) -> Groups:
        keys, targets = merged_keys([part.keys for part in parts], specification.by)
        count = keys.height if specification.by else 1
        if (responses := len(specification.responses)) > 1:
            targets = [for_each_response(own, responses) for own in targets]
        stats = _native.Stats.regroup([part.stats for part in parts], targets, count * responses)
        return Groups(keys, stats)

    def size(self, part: Groups) -> int:
        return part.stats.groups

    def discounted(self, part: Groups, discount: float) -> Groups:
        return Groups(part.keys, part.stats.discounted(discount))


def for_each_response(places: _native.Ids, responses: int) -> _native.Ids:
    """Where the statistics of the keys at `places` are."""
    firsts = places[:, None] * responses
    return (firsts + np.arange(responses)).astype(np.uint32).ravel()


def _interleaved(each: list[_native.Stats]) -> _native.Stats:
    """The statistics of several responses, which have the same groups, as `Groups` holds them."""
    if len(each) == 1:
        return each[0]
    total = len(each) * each[0].groups
    targets = [np.arange(first, total, len(each), dtype=np.uint32) for first in range(len(each))]
    return _native.Stats.regroup(each, targets, total)


def merged_keys(
    parts: Sequence[pl.DataFrame], by: Sequence[str]
) -> tuple[pl.DataFrame, list[_native.Ids]]:
    """The sorted keys of all `parts`, which are each sorted, and where each part's keys went."""
    first = stacked = parts[0]
    if all(keys.schema == first.schema for keys in parts[1:]):
        if all(keys.equals(first) for keys in parts[1:]):
            return first, [np.arange(first.height if by else 1, dtype=np.uint32)] * len(parts)
        if found := _end_to_end(parts):
            return found
    for keys in parts[1:]:
        stacked = _keys.stacked(stacked, keys, by)
    keys, positions = _keys.distinct(stacked)
    return keys, np.split(positions, np.cumsum([keys.height for keys in parts[:-1]]))


def _end_to_end(parts: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, list[_native.Ids]] | None:
    """`merged_keys` with no sort, if each part starts at or after the end of the one before.

    So it is with the batches of a table that is sorted by key.
    """
    if min(keys.height for keys in parts) < _SORTED_KEYS:
        return None
    _, ranks = _keys.distinct(pl.concat(end for keys in parts for end in (keys[:1], keys[-1:])))
    if (ranks[1:] < ranks[:-1]).any():
        return None
    pieces, targets, count = [], [], 0
    for index, keys in enumerate(parts):
        shared = int(index > 0 and ranks[2 * index] == ranks[2 * index - 1])
        pieces.append(keys[shared:])
        targets.append(np.arange(count - shared, count - shared + keys.height, dtype=np.uint32))
        count += keys.height - shared
    return pl.concat(pieces, rechunk=True), targets
