"""Rows in batches of bounded size, with a progress bar for long work."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import polars as pl

from polars_bayes._data.queries import Batches

#: The memory that the columns of one batch may take.
BATCH_BYTES = 1 << 26

#: Seconds before a progress bar appears.
PROGRESS_DELAY = 2.0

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
    bar = None
    done = 0
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        for batch in batches:
            yield batch
            done += batch.height
            if bar is not None:
                bar.update(batch.height)
            elif done != total and time.monotonic() - started >= PROGRESS_DELAY:
                bar = stack.enter_context(_progress_bar()(desc=name, total=total, initial=done))


@functools.cache
def _progress_bar() -> Callable[..., Any]:
    from tqdm.auto import tqdm

    # tqdm's own class would start a thread, and fix the start method of `multiprocessing`.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return functools.partial(
        bar, unit=" rows", unit_scale=True, miniters=1, leave=False, disable=None
    )
