"""Keys of any dtype as the plain columns of numbers and text that the core reads."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from polars_bayes._base.dtypes import is_categorical


def _is_coded(stored: pl.Series) -> bool:
    """Whether a key's physical values are plain integers. Asking them spares building an Enum."""
    return stored.dtype.is_integer() and stored.dtype not in (pl.Int128, pl.UInt128)


def _plain(key: pl.Series, *, is_ordered: bool) -> Iterator[pl.Series]:
    """Columns of numbers or text that are together equal as `key` is.

    They also sort as it does if it `is_ordered`, which takes a Categorical's text for its codes.
    """
    stored = key.to_physical()
    if _is_coded(stored):
        is_text = is_ordered and key.dtype == pl.Categorical
        yield key.cast(pl.String) if is_text else stored
    elif key.dtype in (pl.Boolean, pl.Null):
        yield key.cast(pl.UInt8)
    elif key.dtype == pl.Float16:
        yield key.cast(pl.Float32)
    elif key.dtype in (pl.Decimal, pl.Int128, pl.UInt128):
        base = pl.Series([2**64], dtype=stored.dtype)
        yield (stored // base).cast(pl.UInt64 if key.dtype == pl.UInt128 else pl.Int64)
        yield (stored % base).cast(pl.UInt64)
    elif key.dtype.is_nested():
        for part in (key.is_not_null(), *_parts(key)):
            yield from _plain(part, is_ordered=is_ordered)
    else:
        yield stored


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
    if keys.width == 1 and _is_coded(keys.to_series().to_physical()):
        return keys.to_series().is_sorted()
    return not any(key.dtype == pl.Categorical or key.dtype.is_nested() for key in keys)
