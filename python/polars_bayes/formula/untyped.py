"""Columns for an expression, whose dtypes are not known until its query is planned.

A selector that matches no column expands to nothing, so `coalesce` over selectors picks a branch
by dtype at no cost to the others.
"""

from __future__ import annotations

import functools

import polars as pl
import polars.selectors as cs

from polars_bayes._base.plugin import Input, usable
from polars_bayes.formula import times

_SELECTORS = {pl.Date: cs.date, pl.Datetime: cs.datetime, pl.Duration: cs.duration}


def _time_as_number(name: str, kind: str | None, values: pl.Series) -> pl.Series:
    return values.to_frame(name).select(times.number(name, values.dtype, kind)).to_series()


@functools.lru_cache(maxsize=4096)
def number(
    name: str, time_types: tuple[type[pl.DataType], ...], label: str = "", kind: str | None = None
) -> pl.Expr:
    """The column as Float64. It must be numeric, Boolean or one of `time_types`.

    Times are in the unit of `kind`, if a learned prior has fixed it.
    """
    named = cs.by_name(name)
    is_time = functools.reduce(cs.Selector.__or__, (_SELECTORS[own]() for own in time_types))
    convert = functools.partial(_time_as_number, name, kind)
    converted = (named & is_time).map_batches(convert, pl.Float64, is_elementwise=True)
    values = pl.coalesce(converted, named - is_time)
    # The plugin refuses a wrong dtype when it is asked for its own, and so need never run.
    checked = usable([Input(values, label or f"column '{name}'")])[0]
    return values.cast(pl.dtype_of(checked), strict=False)


def column_or_constant(name: str, value: float) -> pl.Expr:
    """The column `name` if there is one, and otherwise `value`."""
    both = pl.struct(cs.by_name(name, require_all=False), pl.lit(float(value)).alias("(constant)"))
    return usable([Input(both.struct[0], f"column '{name}'")])[0]


@functools.lru_cache(maxsize=4096)
def precision(names: tuple[str, ...], *, has_column: bool) -> pl.DataTypeExpr:
    """The widest float among the columns that have these names; Float64 if one is no float.

    Unless it is known that one name is a column's, only the first is looked for.
    """
    if not has_column:
        first = cs.by_name(names[:1], require_all=False) & cs.float()
        return pl.dtype_of(pl.struct(first, pl.lit(0, pl.Float64).alias("(constant)")).struct[0])
    named = cs.by_name(names, require_all=False)
    others = (named - cs.float()).is_null().cast(pl.Float64)
    return pl.dtype_of(pl.coalesce(named & cs.float(), others))


def _refuse(message: str, values: pl.Series) -> pl.Series:
    raise pl.exceptions.ComputeError(message)


def unless_boolean(name: str, message: str, values: pl.Expr) -> pl.Expr:
    """`values`, or an error with this message if the column `name` is Boolean."""
    return _unless_any(cs.by_name(name) & cs.boolean(), message, values)


def unless_present(name: str, message: str, values: pl.Expr) -> pl.Expr:
    """`values`, or an error with this message if there is a column `name`."""
    return _unless_any(cs.by_name(name, require_all=False), message, values)


def _unless_any(columns: cs.Selector, message: str, values: pl.Expr) -> pl.Expr:
    refusal = functools.partial(_refuse, message)
    return pl.coalesce(columns.map_batches(refusal, pl.Float64, is_elementwise=True), values)
