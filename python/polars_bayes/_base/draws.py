"""The number of draws, and their seed."""

from __future__ import annotations

import functools
import operator
import os
from typing import SupportsIndex, TypeAlias

import numpy as np
import polars as pl

from polars_bayes import _native

# Quoted, because naming `np.random` imports it.
Seed: TypeAlias = "int | np.random.Generator | None"

_total_memory = functools.cache(_native.total_memory)

#: Draws of up to this many bytes are made without asking how much memory there is.
_SMALL_BYTES = 1 << 26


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
    if size > _SMALL_BYTES and size > _total_memory():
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


def draw_index(draws: int, groups: int) -> pl.Series:
    """The column `draw` of `sample(index=True)`, which counts from zero in each group."""
    return pl.Series("draw", np.tile(np.arange(draws, dtype=np.int64), groups))
