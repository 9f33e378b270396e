"""Finds keys among a fit's own, at a cost that depends on how many are asked for."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_bayes import _keys
from polars_bayes._base.dtypes import is_categorical

#: One bisection costs about as much as reading this many keys.
_KEYS_PER_BISECTION = 10_000


def positions(
    known: pl.DataFrame, keys: pl.DataFrame, by: Sequence[str], sorted_by: int
) -> pl.Series:
    """The place of each of `keys` among the `known`, or null.

    Their columns are named `by`, and the known are sorted by so many of the first.
    """
    if keys.height * _KEYS_PER_BISECTION > known.height:
        return _keys.positions_in(known, keys, by)
    pairs = []
    for ours, theirs, _ in zip(known, keys, range(sorted_by), strict=False):
        if (pair := _in_python_order(ours, theirs)) is None:
            break
        pairs.append(pair)
    spans = {_span(pairs, row, known.height) for row in range(keys.height)}
    if not pairs or sum(map(len, spans)) * 100 > known.height:
        return _keys.positions_in(known, keys, by)
    candidates = pl.Series(sorted({place for span in spans for place in span}), dtype=pl.UInt32)
    return candidates.gather(_keys.positions_in(known[candidates], keys, by))


def _in_python_order(ours: pl.Series, theirs: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """The columns in dtypes whose values Python compares as the keys are sorted, if any do."""
    own, other = ours.dtype, theirs.dtype
    if isinstance(own, pl.Enum):
        if not is_categorical(other):
            return None
        return ours.to_physical(), theirs.cast(pl.String).cast(own, strict=False).to_physical()
    if (own.is_integer() and other.is_integer()) or (is_categorical(own) and is_categorical(other)):
        return ours, theirs
    if own == other and (own.is_temporal() or own.is_numeric() or own == pl.Boolean):
        return ours.to_physical(), theirs.to_physical()
    return None


def _span(pairs: Sequence[tuple[pl.Series, pl.Series]], row: int, height: int) -> range:
    """The known keys that agree with one of those to find, in the columns of `pairs`."""
    start, stop = 0, height
    for ours, theirs in pairs:
        wanted = _rank(theirs.item(row))

        def rank_at(place: int, ours: pl.Series = ours) -> tuple[int, Any]:
            return _rank(ours.item(place))

        start = bisect.bisect_left(range(height), wanted, start, stop, key=rank_at)
        is_alone = start + 1 >= stop or rank_at(start + 1) != wanted
        if is_alone:
            return range(start, min(start + 1, stop))
        stop = bisect.bisect_right(range(height), wanted, start, stop, key=rank_at)
    return range(start, stop)


def _rank(value: Any) -> tuple[int, Any]:
    """Null comes first, and NaN last."""
    if value is None:
        return 0, 0
    return (1, value) if value == value else (2, 0)
