"""Rows in batches of bounded size, with a progress bar for long work."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import polars as pl

from polars_bayes._data.progress import progress
from polars_bayes._data.queries import Batches

#: The memory that the columns of one batch may take.
BATCH_BYTES = 1 << 26

_Batch = TypeVar("_Batch")


def read_ahead(
    batches: Iterator[_Batch], limit: int, size: Callable[[_Batch], float]
) -> tuple[list[_Batch], bool]:
    """The first batches, until their sizes pass `limit`, and whether they are all."""
    start = []
    total = 0.0
    for batch in batches:
        start.append(batch)
        total += size(batch)
        if total > limit:
            return start, False
    return start, True


def resumed(start: list[_Batch], rest: Iterator[_Batch]) -> Iterator[_Batch]:
    """All the batches. Each is removed from `start` as it is given, which frees its memory."""
    start.reverse()
    return itertools.chain((start.pop() for _ in range(len(start))), rest)


def batch_rows(columns: int, width: int = 1) -> int:
    """The rows in a batch that holds so many new `columns`, for a model of this `width`.

    A row costs up to the width squared, so a wide model gets fewer, to keep it responsive.
    """
    by_memory = BATCH_BYTES // (8 * columns) if columns else 1 << 31
    return min(by_memory, max(1 << 18, (1 << 35) // width**2))


def with_progress(batches: Iterable[pl.DataFrame], total: int | None, name: str) -> Batches:
    """The same batches, with a bar in a terminal or a notebook once they have taken a while."""
    with progress("rows", total, name=name) as advance:
        for batch in batches:
            yield batch
            advance(batch.height)
