"""Checks on the arguments that many calls share."""

from __future__ import annotations

import functools
import importlib
import operator
import os
from collections.abc import Collection, Iterable, Sequence
from numbers import Real
from types import ModuleType
from typing import SupportsIndex, TypeAlias

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_bayes import _core

IntoColumn: TypeAlias = str | pl.Expr
IntoValue: TypeAlias = str | pl.Expr | float
IntoKeys: TypeAlias = str | Sequence[str] | None
# Quoted, because naming `np.random` imports it.
Seed: TypeAlias = "int | np.random.Generator | None"

_total_memory = functools.cache(_core.total_memory)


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


def number(value: object, argument: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number, got {value!r}")
    return float(value)


def probability(value: object, argument: str = "level") -> float:
    checked = number(value, argument)
    if not 0 < checked < 1:
        raise ValueError(f"{argument} must be strictly between 0 and 1, got {value!r}")
    return checked


def key_names(by: IntoKeys) -> tuple[str, ...]:
    names = () if by is None else tuple(by) if isinstance(by, list | tuple) else (by,)
    texts = tuple(name for name in names if isinstance(name, str))
    if len(texts) < len(names):
        raise TypeError(f"by must be a column name or a list of them, got {by!r}")
    if len(set(texts)) < len(texts):
        raise ValueError(f"by names a column twice: {by!r}")
    return texts


def _whole(value: object, argument: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | SupportsIndex):
        raise TypeError(f"{argument} must be a whole number, got {value!r}")
    return operator.index(value)


def draw_count(n: int, values_per_draw: int, argument: str = "n") -> int:
    """`n` as a number of draws, refused if they could not fit in memory."""
    count = _whole(n, argument)
    if count < 0:
        raise ValueError(f"{argument} must be zero or more, got {n!r}")
    size = 8 * count * max(values_per_draw, 1)
    if size > 1 << 26 and size > _total_memory():
        raise ValueError(
            f"{argument}={count:,} draws would need {size // 10**9:,} GB, more than the "
            f"{_total_memory() // 10**9:,} GB of memory here; ask for fewer"
        )
    return count


def seed_value(seed: Seed) -> int:
    if seed is None:
        return int.from_bytes(os.urandom(8))
    if not isinstance(seed, int) and isinstance(seed, np.random.Generator):
        return int(seed.integers(1 << 63))
    value = _whole(seed, "seed")
    if not 0 <= value < 1 << 64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, got {seed!r}")
    return value


def suggestion(name: str, choices: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold()[:200], folded, n=1, cutoff=0.5)
    return f"; did you mean '{folded[nearest[0]]}'?" if nearest else ""


def require_columns(names: Iterable[str], available: Collection[str]) -> None:
    for name in names:
        if name not in available:
            raise ValueError(f"the data has no column '{name}'{suggestion(name, available)}")


def require_numeric(name: str, dtype: pl.DataType) -> None:
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise TypeError(f"column '{name}' must be numeric or Boolean, got {dtype}")


def optional_module(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"this needs {name}, which comes with the '{extra}' extra of polars-bayes: "
            f'run `pip install ".[{extra}]"` in its source folder, or `pip install {name}`'
        ) from error
