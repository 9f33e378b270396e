"""Kinds of dtype, and the units of the temporal ones."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
SECONDS_PER_DAY = 86_400


def is_categorical(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    """Whether it is numeric, or Boolean and so read as 0 and 1."""
    return dtype.is_numeric() or dtype == pl.Boolean


def require_numeric(name: str, dtype: pl.DataType) -> None:
    if not (is_number(dtype) or dtype == pl.Null):
        raise TypeError(f"column '{name}' must be numeric or Boolean, got {dtype}")


def supertype(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    """The dtype that Polars gives to columns of these dtypes when it stacks them."""
    frames = [pl.DataFrame(schema={"values": dtype}) for dtype in dtypes]
    return pl.concat(frames, how="vertical_relaxed").dtypes[0]


def nanoseconds_per_tick(dtype: pl.DataType) -> int:
    """The length of one step of the integers that a temporal dtype is stored as."""
    if dtype == pl.Date:
        return SECONDS_PER_DAY * 10**9
    return 10**9 // TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")]
