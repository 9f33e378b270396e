"""Numbers, orders and finds keys, through the core's key table."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _native
from polars_bayes._keys.alignment import aligned, comparable
from polars_bayes._keys.encoding import for_core, is_in_order


def keys_of(frame: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    keys = [frame.get_column(name).alias(str(index)) for index, name in enumerate(by)]
    for name, key in zip(by, keys, strict=True):
        if key.to_physical().dtype == pl.Object:
            raise TypeError(f"column '{name}' cannot be a key: it is {key.dtype}")
    return pl.DataFrame(keys)


def gathered(keys: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    return keys.select(pl.all().gather(rows))


def ranks(keys: pl.DataFrame) -> _native.Numbering:
    """Each row's place among the sorted distinct keys, and the first row of each of those."""
    return _native.distinct_keys(for_core(keys, is_ordered=True))


def distinct(keys: pl.DataFrame) -> tuple[pl.DataFrame, npt.NDArray[np.uint32]]:
    """The sorted distinct keys, nulls first, and each row's position among them."""
    numbering = ranks(keys)
    return gathered(keys, numbering.first_rows), numbering.ids.to_numpy()


def in_order(keys: pl.DataFrame, first_rows: pl.Series) -> tuple[pl.DataFrame, pl.Series | None]:
    """The sorted keys of the core's groups, and their order if it is not the core's own."""
    found = gathered(keys, first_rows) if keys.width else keys
    if is_in_order(found):
        return found, None
    order = ranks(found).first_rows.cast(pl.UInt32)
    return gathered(found, order), order


def numbered(keys: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The same in order of appearance, which is faster where most keys are repeats."""
    numbering = _native.number_keys(for_core(keys))
    return gathered(keys, numbering.first_rows), numbering.ids


def _stacked(pairs: Iterable[tuple[pl.Series, pl.Series]]) -> pl.DataFrame:
    columns = (first.clone().append(second) for first, second in pairs)
    return pl.DataFrame([key.alias(str(index)) for index, key in enumerate(columns)])


def _subjects(by: Sequence[str]) -> list[str]:
    return [f"the key '{name}'" for name in by]


def stacked(ours: pl.DataFrame, theirs: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """The keys of `ours` and then `theirs`, in dtypes that keep them all apart."""
    return _stacked(map(aligned, ours, theirs, _subjects(by)))


def _found(pairs: Iterable[tuple[pl.Series, pl.Series]], known: int) -> pl.Series:
    """Each pair is a column of so many `known` keys, and the same column of those to find."""
    return _native.find_keys(for_core(_stacked(pairs)), known)


def positions_in(known: pl.DataFrame, keys: pl.DataFrame, by: Sequence[str]) -> pl.Series:
    """Each row's position among the `known` keys, or null."""
    pairs = itertools.chain.from_iterable(map(comparable, known, keys, _subjects(by)))
    return _found(pairs, known.height)


def positions_among(known: pl.Series, values: pl.Series, subject: str) -> pl.Series:
    """The same for one column, which errors call `subject`."""
    return _found(comparable(known, values, subject), len(known))
