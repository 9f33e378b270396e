"""Dates, times and durations as numbers: days for a Date, and seconds for the others."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from polars_bayes._base.columns import column
from polars_bayes._base.dtypes import SECONDS_PER_DAY, TICKS_PER_SECOND

DATE, DATETIME, ZONED, DURATION = "Date", "Datetime", "Datetime with a time zone", "Duration"


#: The kinds of column that can stand for each kind. pandas holds a Date as a Datetime.
_READABLE = {
    DATE: (DATE, DATETIME, ZONED),
    DATETIME: (DATE, DATETIME),
    ZONED: (ZONED,),
    DURATION: (DURATION,),
}


class Split(NamedTuple):
    """A number in two parts, which together hold more digits than one float."""

    whole: pl.Expr
    fraction: pl.Expr

    def less(self, other: Split) -> pl.Expr:
        """Seconds since 1970 are too large to hold nanoseconds, but their difference is not."""
        return (self.whole - other.whole) + (self.fraction - other.fraction)


def kind_of(dtype: pl.DataType) -> str | None:
    if isinstance(dtype, pl.Datetime):
        return ZONED if dtype.time_zone else DATETIME
    if isinstance(dtype, pl.Date):
        return DATE
    return DURATION if dtype == pl.Duration else None


def split(name: str, dtype: pl.DataType, kind: str) -> Split:
    """The column `name` in the unit of `kind`, the kind that it had when it was fitted."""
    values, zero = column(name), pl.lit(0.0, pl.Float64)
    if dtype == pl.Null:
        return Split(values.cast(pl.Float64), zero)
    if kind_of(dtype) not in _READABLE[kind]:
        raise TypeError(f"column '{name}' was fitted as a {kind}, but is {dtype} here; cast it")
    if not isinstance(dtype, pl.Datetime | pl.Duration):
        days = values.to_physical().cast(pl.Float64)
        return Split(days if kind == DATE else days * SECONDS_PER_DAY, zero)
    per_unit = TICKS_PER_SECOND[dtype.time_unit]
    if kind == DATE:
        values, per_unit = values.dt.replace_time_zone(None), per_unit * SECONDS_PER_DAY
    ticks = values.to_physical()
    if kind == DURATION:
        return Split(ticks.cast(pl.Float64) / per_unit, zero)
    return Split((ticks // per_unit).cast(pl.Float64), (ticks % per_unit) / per_unit)


def number(name: str, dtype: pl.DataType, kind: str | None = None) -> pl.Expr:
    """A column of dates, times or durations in the unit of `kind`, or else in its own."""
    kind = kind or kind_of(dtype)
    assert kind is not None
    whole, fraction = split(name, dtype, kind)
    return whole + fraction
