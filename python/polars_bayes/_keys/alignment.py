"""Brings two columns of keys to one dtype, under which keys that name the same thing are equal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import polars as pl

from polars_bayes._base.dtypes import is_categorical, is_number, nanoseconds_per_tick, supertype

Pair: TypeAlias = tuple[pl.Series, pl.Series]

#: Below these sizes a float names one integer, and every integer has a float of its own.
_WHOLE_LIMITS: dict[type, int] = {pl.Float16: 2**11, pl.Float32: 2**24, pl.Float64: 2**53}


def aligned(ours: pl.Series, theirs: pl.Series, subject: str) -> Pair:
    """Both columns in one dtype, which is that of `ours` unless that is too narrow.

    No two different keys of one column become equal: that is an error, about the `subject`.
    """
    if ours.dtype == theirs.dtype:
        return ours, theirs
    if theirs.null_count() == len(theirs):
        return ours, ours.clear(len(theirs))
    if ours.null_count() == len(ours):
        return theirs.clear(len(ours)), theirs
    dtypes = (ours.dtype, theirs.dtype)
    if all(map(is_categorical, dtypes)):
        return _categories(ours, theirs)
    if all(dtype.is_float() for dtype in dtypes):
        return _floats(ours, theirs, subject)
    if _are_exact_kinds(ours, theirs, subject):
        for dtype in _candidates(ours, theirs):
            first, second = _converted(ours, dtype), _converted(theirs, dtype)
            if first.null_count() + second.null_count() == ours.null_count() + theirs.null_count():
                return first, second
        raise ValueError(
            f"{_mismatch(ours, theirs, subject)}, and no dtype holds the values of both exactly; "
            "use one dtype throughout"
        )
    if pair := _nested(ours, theirs, subject):
        return pair
    raise TypeError(f"{subject} is {ours.dtype} in the fit, but {theirs.dtype} here")


def in_one_dtype(columns: Sequence[pl.Series], subject: str) -> list[pl.Series]:
    """Any number of columns aligned, in a dtype that does not depend on their order."""
    # By name, Float64 comes before the narrower floats, whose values may stand for its own.
    order = sorted(range(len(columns)), key=lambda index: str(columns[index].dtype), reverse=True)
    whole, starts = columns[order[0]].clear(), {}
    for index in order:
        starts[index] = len(whole)
        whole = pl.concat(aligned(whole, columns[index], subject))
    return [whole.slice(starts[index], len(own)) for index, own in enumerate(columns)]


def comparable(known: pl.Series, new: pl.Series, subject: str) -> list[Pair]:
    """Columns to look `new` keys up by. Unlike `aligned`, no dtype need hold all the keys."""
    if known.dtype == new.dtype:
        return [(known, new)]
    if is_categorical(known.dtype) and is_categorical(new.dtype):
        # Converting the shorter column is cheaper.
        return [_texts(new, known)[::-1] if len(new) > len(known) else _texts(known, new)]
    if known.dtype.is_float() and new.dtype.is_float():
        rounded = new.cast(known.dtype)
        if _is_narrower(known, new) and not _is_out_of_range(new, rounded).any():
            return [(known, rounded)]
    elif _are_exact_kinds(known, new, subject):
        cast = _converted(known, new.dtype)
        is_lost = cast.is_null() & known.is_not_null()
        # A key that the new dtype cannot hold is marked, so that it does not pass for null.
        marks = [(is_lost, pl.repeat(False, len(new), eager=True))] if is_lost.any() else []
        return [(cast, new), *marks]
    return [aligned(known, new, subject)]


def _mismatch(ours: pl.Series, theirs: pl.Series, subject: str) -> str:
    return f"{subject} is {ours.dtype} in the fit and {theirs.dtype} here"


def _are_exact_kinds(ours: pl.Series, theirs: pl.Series, subject: str) -> bool:
    """Whether both are numbers, durations or instants. A float must name a single number."""
    dtypes = (ours.dtype, theirs.dtype)
    if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
        return len({getattr(dtype, "time_zone", None) is None for dtype in dtypes}) == 1
    if not all(map(is_number, dtypes)):
        return all(dtype == pl.Duration for dtype in dtypes)
    for floats in (own for own in (ours, theirs) if own.dtype.is_float()):
        is_vague = floats.is_finite() & (floats.abs() >= _WHOLE_LIMITS[type(floats.dtype)])
        if is_vague.any():
            raise ValueError(
                f"{_mismatch(ours, theirs, subject)}, and the float {floats.filter(is_vague)[0]!r} "
                "is too large to name one integer; keep the column as integers throughout"
            )
    return True


def _candidates(ours: pl.Series, theirs: pl.Series) -> list[pl.DataType]:
    """The dtypes that might hold both, best first. Integers stay integers if they can."""
    if ours.dtype.is_temporal():
        return [ours.dtype, theirs.dtype]
    if ours.dtype.is_integer() and theirs.dtype.is_integer():
        return [supertype([ours.dtype, theirs.dtype]), pl.Int128()]
    own = sorted([ours.dtype, theirs.dtype], key=lambda dtype: dtype.is_float())
    return [*own, pl.Int64(), pl.Float64()]


def _converted(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """`values` in `dtype`, with null for each that it cannot hold exactly."""
    if values.dtype == dtype:
        return values
    if dtype.is_temporal():
        return _converted_times(values, dtype)
    cast = values.cast(dtype, strict=False)
    return _where(cast.cast(values.dtype, strict=False) == values, cast)


def _converted_times(times: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A date is its midnight, and an instant is the same in every zone and unit.

    Polars' own cast would round, or wrap around.
    """

    def tick(dtype: pl.DataType) -> pl.Series:
        return pl.Series([nanoseconds_per_tick(dtype)], dtype=pl.Int128)

    nanoseconds = times.to_physical().cast(pl.Int128) * tick(times.dtype)
    stored = pl.Int32 if dtype == pl.Date else pl.Int64
    ticks = (nanoseconds // tick(dtype)).cast(stored, strict=False)
    return _where(ticks * tick(dtype) == nanoseconds, ticks).cast(dtype)


def _texts(ours: pl.Series, theirs: pl.Series) -> Pair:
    text = theirs.cast(pl.String)
    cast = text.cast(ours.dtype, strict=False)
    return (ours, cast) if cast.null_count() == text.null_count() else (ours.cast(pl.String), text)


def _categories(ours: pl.Series, theirs: pl.Series) -> Pair:
    """As `_texts`, but an Enum that lacks some of `theirs` gains them, and so keeps its order."""
    first, second = _texts(ours, theirs)
    if not isinstance(ours.dtype, pl.Enum) or first.dtype != pl.String:
        return first, second
    if isinstance(theirs.dtype, pl.Enum):
        order = _interleaved(ours.dtype.categories, theirs.dtype.categories)
    else:
        both = [ours.dtype.categories, second.drop_nulls().sort()]
        order = pl.concat(both).unique(maintain_order=True)
    dtype = pl.Enum(order)
    return first.cast(dtype), second.cast(dtype)


def _interleaved(ours: pl.Series, theirs: pl.Series) -> pl.Series:
    """Both orders of categories. A new one goes before the next that they share, or else last."""
    both = pl.concat([ours, theirs])
    if ours.is_sorted() and theirs.is_sorted():
        return both.unique().sort()
    places = theirs.cast(pl.Enum(ours), strict=False).to_physical().cast(pl.Float64)
    new_places = places.fill_null(strategy="backward").fill_null(len(ours)) - 0.5
    own_places = pl.int_range(len(ours), eager=True).cast(pl.Float64)
    table = pl.DataFrame({"text": both, "place": pl.concat([own_places, new_places])})
    distinct = table.unique("text", keep="first", maintain_order=True)
    return distinct.sort("place", maintain_order=True).to_series()


def _is_narrower(first: pl.Series, second: pl.Series) -> bool:
    return _WHOLE_LIMITS[type(first.dtype)] < _WHOLE_LIMITS[type(second.dtype)]


def _is_out_of_range(wide: pl.Series, rounded: pl.Series) -> pl.Series:
    return (rounded.is_infinite() & wide.is_finite()) | ((rounded == 0) & (wide != 0))


def _floats(ours: pl.Series, theirs: pl.Series, subject: str) -> Pair:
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
            f"{_mismatch(ours, theirs, subject)}, and "
            f"{distinct.filter(is_ambiguous)[0]!r} is one of several values that are the same "
            f"{narrow.dtype}; use one dtype throughout"
        )
    # Where no wide key rounds to it, a narrow one is read as it prints.
    printed = narrow.cast(pl.String).cast(wide.dtype)
    widened = narrow.replace_strict(
        rounded.filter(~is_merged), distinct.filter(~is_merged), default=printed
    )
    return (widened, theirs) if narrow is ours else (ours, widened)


def _nested(ours: pl.Series, theirs: pl.Series, subject: str) -> Pair | None:
    """Structs field by field, and lists if `ours` can hold them."""
    if ours.dtype in (pl.List, pl.Array) and theirs.dtype in (pl.List, pl.Array):
        cast = theirs.cast(ours.dtype, strict=False)
        return (ours, cast) if cast.cast(theirs.dtype).equals(theirs) else None
    if ours.dtype != pl.Struct or theirs.dtype != pl.Struct:
        return None
    if sorted(ours.struct.fields) != sorted(theirs.struct.fields):
        return None
    others = theirs.struct.unnest()
    fields = [
        [own.alias(field.name) for own in aligned(field, others[field.name], subject)]
        for field in ours.struct.unnest()
    ]

    def rebuilt(original: pl.Series, side: int) -> pl.Series:
        whole = pl.DataFrame([pair[side] for pair in fields]).to_struct()
        return _where(original.is_not_null(), whole)

    return rebuilt(ours, 0), rebuilt(theirs, 1)


def _where(is_kept: pl.Series, values: pl.Series) -> pl.Series:
    return pl.select(pl.when(is_kept).then(values.alias(""))).to_series()
