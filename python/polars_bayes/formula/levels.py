"""The levels of a factor as plain values that remember their dtype, and how rows match them."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import polars as pl

from polars_bayes import _keys
from polars_bayes._base.dtypes import is_categorical, nanoseconds_per_tick

Level: TypeAlias = str | int | float | bool

#: The dtypes that levels are kept in, by name.
_DTYPES: dict[str, Any] = {
    dtype.__name__: dtype
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128),
        *(pl.Float16, pl.Float32, pl.Float64, pl.Boolean, pl.String),
        *(pl.Date, pl.Datetime, pl.Duration, pl.Time),
    )
}


class Levels(NamedTuple):
    """With treatment contrasts the baseline comes first."""

    values: list[Level]
    """Dates, times and durations are whole nanoseconds, whatever their unit."""
    dtype: list[str]
    """The name of the dtype, and then any time unit and zone."""
    sum_to_zero: bool = False

    @classmethod
    def of(cls, values: pl.Series) -> Levels:
        values = _without_decimals(values)
        if is_categorical(values.dtype):
            return cls(values.to_list(), ["String"])
        dtype = values.dtype
        details = (getattr(dtype, name, None) for name in ("time_unit", "time_zone"))
        described = [type(dtype).__name__, *filter(None, details)]
        if dtype.is_temporal():
            return cls(
                [tick * nanoseconds_per_tick(dtype) for tick in values.to_physical()], described
            )
        if dtype.is_float():
            # NumPy prints the shortest decimal that gives a float of that width: 0.1 for Float32.
            shortest = [float(str(x)) for x in values.to_numpy()]
            return cls(
                [int(x) if x.is_integer() and abs(x) < 2**53 else x for x in shortest], described
            )
        return cls(values.to_list(), described)

    def series(self) -> pl.Series:
        name, *details = self.dtype
        dtype = _DTYPES[name](*details)
        if dtype.is_temporal():
            ticks = [int(value) // nanoseconds_per_tick(dtype) for value in self.values]
            return pl.Series(ticks, dtype=pl.Int64).cast(dtype)
        return pl.Series(
            list(map(float, self.values)) if dtype.is_float() else self.values, dtype=dtype
        )

    def names(self) -> list[str]:
        match self.dtype:
            case ["Boolean"]:
                return [str(value).lower() for value in self.values]
            case ["Date" | "Time"]:
                return self.series().cast(pl.String).to_list()
            case ["Duration", _]:
                return self.series().dt.to_string("polars").to_list()
            case ["Datetime", _, *zone]:
                moments = self.series()
                are_days = not moments.dt.time().to_physical().cast(pl.Boolean).any()
                offset = "%:z" if zone else ""
                clock = "" if are_days else f" %H:%M:%S%.f{offset}"
                return moments.dt.to_string("%Y-%m-%d" + clock).to_list()
        return list(map(str, self.values))

    def starting_with(self, index: int) -> Levels:
        others = self.values[:index] + self.values[index + 1 :]
        return self._replace(values=[self.values[index], *others])


def _without_decimals(values: pl.Series) -> pl.Series:
    if not isinstance(values.dtype, pl.Decimal):
        return values
    return values.cast(pl.Float64 if values.dtype.scale else pl.Int128)


def _as_times(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Text as dates or times that can be compared with `dtype`; null where it is not one."""
    texts = texts.cast(pl.String)
    if dtype == pl.Time:
        return texts.str.to_time("%H:%M:%S%.f", strict=False)
    has_nanoseconds = texts.str.contains(r"\.[0-9]{7}").any()
    try:
        return texts.str.to_datetime(time_unit="ns" if has_nanoseconds else "us", strict=False)
    except pl.exceptions.ComputeError as error:
        raise TypeError("the text is not dates") from error


def conformed(given: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Levels as a user wrote them, for values of `dtype`; null for one that cannot be such."""
    if dtype.is_float() and given.dtype.is_numeric():
        return given.cast(dtype)
    if is_categorical(dtype) and given.dtype.is_numeric():
        return pl.Series(Levels.of(given).names(), dtype=pl.String)
    if given.dtype != pl.String:
        return given
    if dtype.is_numeric():
        return given.cast(dtype, strict=False)
    if dtype == pl.Boolean:
        return given.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    return _as_times(given, dtype) if dtype.is_temporal() else given


def positions(levels: pl.Series, values: pl.Series, subject: str) -> pl.Series:
    """The position of each value among the levels, or null. Unlike dtypes are a TypeError."""
    levels, values = _without_decimals(levels), _without_decimals(values)
    if levels.dtype == pl.Boolean and values.dtype.is_numeric():
        levels = levels.cast(pl.UInt8)
    elif values.dtype == pl.Boolean and levels.dtype.is_numeric():
        values = values.cast(pl.UInt8)
    elif levels.dtype == pl.String and values.dtype.is_temporal():
        return _positions_among_texts(levels, values, subject)
    elif levels.dtype.is_temporal() and is_categorical(values.dtype):
        values = _as_times(values, levels.dtype)
    return _keys.positions_among(levels, values, subject)


def _positions_among_texts(texts: pl.Series, times: pl.Series, subject: str) -> pl.Series:
    levels = _as_times(texts, times.dtype)
    if levels.has_nulls() or levels.n_unique() < len(levels):
        raise TypeError("the levels are not distinct dates")
    return positions(levels, times, subject)
