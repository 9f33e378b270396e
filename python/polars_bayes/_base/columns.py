"""Arguments that name a column or give an expression."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from numbers import Real
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from polars_bayes._base.messages import suggestion

IntoColumn: TypeAlias = str | pl.Expr
IntoValue: TypeAlias = str | pl.Expr | float


def column(name: str) -> pl.Expr:
    """The column with exactly this name, which `pl.col` might read as a pattern."""
    return cs.by_name(name).as_expr() if name == "*" or name.startswith("^") else pl.col(name)


def expression(value: IntoValue, argument: str, *, allow_number: bool = False) -> pl.Expr:
    if isinstance(value, str):
        return column(value)
    if isinstance(value, pl.Expr):
        return value
    if allow_number and isinstance(value, Real):
        return pl.lit(float(value), pl.Float64)
    kinds = "a number, a column name" if allow_number else "a column name"
    raise TypeError(f"{argument} must be {kinds} or an expression, got {type(value).__name__}")


def label(value: object, argument: str) -> str:
    """How an error refers to an argument, with the column behind it if there is just one."""
    names = value.meta.root_names() if isinstance(value, pl.Expr) else [value]
    if names and isinstance(names[0], str) and len(set(names)) == 1:
        return f"{argument} (column '{names[0]}')"
    return argument


def require_columns(names: Iterable[str], available: Collection[str]) -> None:
    for name in names:
        if name not in available:
            raise ValueError(f"the data has no column '{name}'{suggestion(name, available)}")


def column_name(value: object) -> str | None:
    """The name of the column that `value` is, if it is just a column."""
    if isinstance(value, pl.Expr) and value.meta.is_column():
        return value.meta.output_name()
    return value if isinstance(value, str) else None


def as_float(value: IntoColumn) -> pl.Expr:
    """A named column as Float64. An expression is taken to be that already."""
    return column(value).cast(pl.Float64) if isinstance(value, str) else value
