"""Group keys, as the core's key table numbers, orders and finds them.

Inside the package their columns are named by position, so that any name is safe.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _core
from polars_bayes._keys.alignment import aligned, comparable, is_categorical


def keys_of(frame: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    keys = [frame.get_column(name).alias(str(index)) for index, name in enumerate(by)]
    for name, key in zip(by, keys, strict=True):
        if key.to_physical().dtype == pl.Object:
            raise TypeError(f"column '{name}' cannot be a key: it is {key.dtype}")
    return pl.DataFrame(keys)


def gathered(keys: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    return keys.select(pl.all().gather(rows))


def _is_coded(key: pl.Series) -> bool:
    """Whether it is stored as plain integers. This avoids building the dtype of a large Enum."""
    stored = key.to_physical().dtype
    return stored.is_integer() and stored not in (pl.Int128, pl.UInt128)


def _plain(key: pl.Series, *, is_ordered: bool) -> Iterator[pl.Series]:
    """Columns of numbers or text that are together equal as `key` is.

    They also sort as it does if it `is_ordered`, which takes a Categorical's text for its codes.
    """
    if _is_coded(key):
        is_text = is_ordered and key.dtype == pl.Categorical
        yield key.cast(pl.String) if is_text else key.to_physical()
    elif key.dtype in (pl.Boolean, pl.Null):
        yield key.cast(pl.UInt8)
    elif key.dtype == pl.Float16:
        yield key.cast(pl.Float32)
    elif key.dtype in (pl.Decimal, pl.Int128, pl.UInt128):
        stored = key.to_physical()
        base = pl.Series([2**64], dtype=stored.dtype)
        yield (stored // base).cast(pl.UInt64 if key.dtype == pl.UInt128 else pl.Int64)
        yield (stored % base).cast(pl.UInt64)
    elif key.dtype.is_nested():
        for part in (key.is_not_null(), *_parts(key)):
            yield from _plain(part, is_ordered=is_ordered)
    else:
        yield key.to_physical()


def _parts(key: pl.Series) -> Iterator[pl.Series]:
    """A struct's fields; or for each place in a list, whether it is filled and its value."""
    if key.dtype == pl.Struct:
        yield from key.struct.unnest()
        return
    lists = key.arr.to_list() if key.dtype == pl.Array else key
    lengths = lists.list.len()
    for place in range(int(lengths.drop_nulls().to_numpy().max(initial=0))):
        yield lengths > place
        yield lists.list.get(place, null_on_oob=True)


def for_core(keys: pl.DataFrame, *, is_ordered: bool = False) -> list[pl.Series]:
    return [part for key in keys for part in _plain(key, is_ordered=is_ordered)]


def for_streams(keys: pl.DataFrame) -> list[pl.Series]:
    """The keys in a form that depends on each one's value alone, to choose its random stream."""

    def by_value(key: pl.Series) -> pl.Series:
        if key.dtype.is_nested():
            return pl.Series([repr(value) for value in key.to_list()], dtype=pl.String)
        if is_categorical(key.dtype) or key.dtype in (pl.Decimal, pl.Int128, pl.UInt128):
            return key.cast(pl.String)
        return next(_plain(key, is_ordered=False))

    return [by_value(key) for key in keys]


def is_in_order(keys: pl.DataFrame) -> bool:
    """Whether keys that the core has put in the order of their codes are in their own."""
    if keys.width == 1 and _is_coded(keys.to_series()):
        return keys.to_series().is_sorted()
    return not any(key.dtype == pl.Categorical or key.dtype.is_nested() for key in keys)


def ranks(keys: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Each row's place among the sorted distinct keys, and the first row of each of those."""
    return _core.distinct_keys(for_core(keys, is_ordered=True))


def distinct(keys: pl.DataFrame) -> tuple[pl.DataFrame, npt.NDArray[np.uint32]]:
    """The sorted distinct keys, nulls first, and each row's position among them."""
    ids, first_rows = ranks(keys)
    return gathered(keys, first_rows), ids.to_numpy()


def numbered(keys: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The same in order of appearance, which is faster where most keys are repeats."""
    ids, first_rows = _core.number_keys(for_core(keys))
    return gathered(keys, first_rows), ids


def _stacked(pairs: Iterable[tuple[pl.Series, pl.Series]]) -> pl.DataFrame:
    columns = (first.clone().append(second) for first, second in pairs)
    return pl.DataFrame([key.alias(str(index)) for index, key in enumerate(columns)])


def stacked(ours: pl.DataFrame, theirs: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """The keys of `ours` and then `theirs`, in dtypes that keep them all apart."""
    return _stacked(map(aligned, ours, theirs, by))


def positions_in(known: pl.DataFrame, keys: pl.DataFrame, by: Sequence[str]) -> pl.Series:
    """Each row's position among the `known` keys, or null."""
    pairs = itertools.chain.from_iterable(map(comparable, known, keys, by))
    return _core.find_keys(for_core(_stacked(pairs)), known.height)


def require_no_clash(by: Iterable[str], outputs: Iterable[str]) -> None:
    if clash := sorted(set(by) & set(outputs)):
        raise ValueError(f"the key column '{clash[0]}' has the name of a result column; rename it")


def with_keys(
    keys: pl.DataFrame, by: Sequence[str], columns: Sequence[pl.Series], repeats: int = 1
) -> pl.DataFrame:
    """`columns` after the keys, under their own names, with each key on `repeats` rows."""
    require_no_clash(by, (series.name for series in columns))
    if by and repeats != 1:
        rows = np.repeat(np.arange(keys.height, dtype=np.uint32), repeats)
        keys = gathered(keys, pl.Series(rows))
    # From a list, Polars would rename a column whose name is empty.
    return pl.DataFrame(dict(zip(by, keys, strict=True)) | {own.name: own for own in columns})


def cycled(name: str, values: Sequence[str], times: int) -> pl.Series:
    """`values` over and over, as a String column."""
    series = pl.Series(name, values, dtype=pl.String)
    if len(values) == 1 or times == 1:
        return series if times == 1 else series.new_from_index(0, times)
    return series.gather(np.tile(np.arange(len(values), dtype=np.uint32), times))
