"""Brings two columns of keys to one dtype, under which keys that name the same thing are equal."""

from __future__ import annotations

from typing import TypeAlias

import polars as pl

Pair: TypeAlias = tuple[pl.Series, pl.Series]

#: Below these sizes a float names one integer, and every integer has a float of its own.
_WHOLE_LIMITS = {pl.Float16: 2**11, pl.Float32: 2**24, pl.Float64: 2**53}
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}


def is_categorical(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def aligned(ours: pl.Series, theirs: pl.Series, name: str) -> Pair:
    """Both columns in the dtype of `ours` if it can hold them, and otherwise in a wider one.

    No two different keys of one column become equal: that is an error.
    """
    if ours.dtype == theirs.dtype:
        return ours, theirs
    if theirs.null_count() == len(theirs):
        return ours, ours.clear(len(theirs))
    if ours.null_count() == len(ours):
        return theirs.clear(len(ours)), theirs
    dtypes = (ours.dtype, theirs.dtype)
    if all(map(is_categorical, dtypes)):
        return _texts(ours, theirs)
    if all(dtype.is_float() for dtype in dtypes):
        return _floats(ours, theirs, name)
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in dtypes):
        return _numbers(ours, theirs, name)
    if all(dtype == pl.Duration for dtype in dtypes) or _are_alike_instants(*dtypes):
        return _times(ours, theirs, name)
    if pair := _nested(ours, theirs, name):
        return pair
    raise TypeError(f"the key '{name}' is {ours.dtype} in the fit, but {theirs.dtype} here")


def comparable(known: pl.Series, new: pl.Series, name: str) -> Pair:
    """`aligned`, for looking keys up. Each new key is read alone, and the result is not kept."""
    if known.dtype == new.dtype:
        return known, new
    if is_categorical(known.dtype) and is_categorical(new.dtype) and len(new) > len(known):
        # Converting the shorter column is cheaper.
        return _texts(new, known)[::-1]
    if known.dtype.is_float() and new.dtype.is_float() and _is_narrower(known, new):
        rounded = new.cast(known.dtype)
        if not _is_out_of_range(new, rounded).any():
            return known, rounded
    return aligned(known, new, name)


def _exactly(values: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """`values` in `dtype`, if that changes none of them."""
    cast = values.cast(dtype, strict=False)
    return cast if cast.cast(values.dtype, strict=False).equals(values) else None


def _texts(ours: pl.Series, theirs: pl.Series) -> Pair:
    text = theirs.cast(pl.String)
    cast = text.cast(ours.dtype, strict=False)
    return (ours, cast) if cast.null_count() == text.null_count() else (ours.cast(pl.String), text)


def _is_narrower(first: pl.Series, second: pl.Series) -> bool:
    return _WHOLE_LIMITS[type(first.dtype)] < _WHOLE_LIMITS[type(second.dtype)]


def _is_out_of_range(wide: pl.Series, rounded: pl.Series) -> pl.Series:
    return (rounded.is_infinite() & wide.is_finite()) | ((rounded == 0) & (wide != 0))


def _floats(ours: pl.Series, theirs: pl.Series, name: str) -> Pair:
    """A narrow float stands for any wide one that rounds to it, as Float32's 0.1 does for 0.1."""
    narrow, wide = (ours, theirs) if _is_narrower(ours, theirs) else (theirs, ours)
    distinct = wide.drop_nulls().unique()
    is_lost = _is_out_of_range(distinct, distinct.cast(narrow.dtype))
    distinct = distinct.filter(~is_lost)
    rounded = distinct.cast(narrow.dtype)
    is_merged = rounded.is_duplicated()
    if narrow is ours and not is_merged.any() and not is_lost.any():
        return ours, theirs.cast(ours.dtype)
    if (is_ambiguous := is_merged & rounded.is_in(narrow.implode())).any():
        raise ValueError(
            f"the key '{name}' is {ours.dtype} in the fit and {theirs.dtype} here, and "
            f"{distinct.filter(is_ambiguous)[0]!r} is one of several values that are the same "
            f"{narrow.dtype}; use one dtype throughout"
        )
    # Where no wide key rounds to it, a narrow one is read as it prints.
    printed = narrow.cast(pl.String).cast(wide.dtype)
    widened = narrow.replace_strict(
        rounded.filter(~is_merged), distinct.filter(~is_merged), default=printed
    )
    return (widened, theirs) if narrow is ours else (ours, widened)


def _numbers(ours: pl.Series, theirs: pl.Series, name: str) -> Pair:
    """For integers, Booleans or Decimals against each other, or against floats."""
    for floats in (own for own in (ours, theirs) if own.dtype.is_float()):
        is_vague = floats.is_finite() & (floats.abs() >= _WHOLE_LIMITS[type(floats.dtype)])
        if is_vague.any():
            raise ValueError(
                f"the key '{name}' is {ours.dtype} in the fit and {theirs.dtype} here, and the "
                f"float {floats.filter(is_vague)[0]!r} is too large to name one integer; "
                "keep the column as integers throughout"
            )
    if (cast := _exactly(theirs, ours.dtype)) is not None:
        return ours, cast
    for dtype in (theirs.dtype, pl.Int128(), pl.Float64()):
        first, second = _exactly(ours, dtype), _exactly(theirs, dtype)
        if first is not None and second is not None:
            return first, second
    raise ValueError(
        f"the key '{name}' is {ours.dtype} in the fit and {theirs.dtype} here, and no dtype holds "
        "the keys of both exactly; use one dtype throughout"
    )


def _are_alike_instants(*dtypes: pl.DataType) -> bool:
    """Whether all are dates and times, and all or none have a time zone."""
    has_zones = {getattr(dtype, "time_zone", None) is not None for dtype in dtypes}
    return all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes) and len(has_zones) == 1


def _times(ours: pl.Series, theirs: pl.Series, name: str) -> Pair:
    """A date is its midnight, and an instant is the same in every zone and unit."""
    if zone := getattr(ours.dtype, "time_zone", None):
        theirs = theirs.dt.convert_time_zone(zone)
    for dtype in (ours.dtype, theirs.dtype):
        first, second = _in_unit(ours, dtype), _in_unit(theirs, dtype)
        if first is not None and second is not None:
            return first, second
    raise ValueError(
        f"the key '{name}' is {ours.dtype} in the fit and {theirs.dtype} here, and neither holds "
        "the keys of both exactly; use one time unit throughout"
    )


def _in_unit(times: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """`times` in `dtype` if it holds them exactly. Polars' own cast would wrap around."""

    def tick(dtype: pl.DataType) -> int:
        return _NANOSECONDS.get(getattr(dtype, "time_unit", ""), 86_400 * 10**9)

    if times.dtype == dtype:
        return times
    nanoseconds = times.to_physical().cast(pl.Int128) * tick(times.dtype)
    ticks = _exactly(nanoseconds // tick(dtype), pl.Int32() if dtype == pl.Date else pl.Int64())
    return None if ticks is None or (nanoseconds % tick(dtype) != 0).any() else ticks.cast(dtype)


def _nested(ours: pl.Series, theirs: pl.Series, name: str) -> Pair | None:
    """Structs field by field, and lists if `ours` can hold them."""
    if ours.dtype in (pl.List, pl.Array) and theirs.dtype in (pl.List, pl.Array):
        cast = _exactly(theirs, ours.dtype)
        return None if cast is None else (ours, cast)
    if ours.dtype != pl.Struct or theirs.dtype != pl.Struct:
        return None
    if sorted(ours.struct.fields) != sorted(theirs.struct.fields):
        return None
    others = theirs.struct.unnest()
    fields = [
        [own.alias(field.name) for own in aligned(field, others[field.name], name)]
        for field in ours.struct.unnest()
    ]

    def rebuilt(original: pl.Series, side: int) -> pl.Series:
        whole = pl.DataFrame([pair[side] for pair in fields]).to_struct()
        return pl.select(pl.when(original.is_not_null()).then(whole)).to_series()

    return rebuilt(ours, 0), rebuilt(theirs, 1)
