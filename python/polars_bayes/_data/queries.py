"""Runs a Polars query to its end, or raises."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from typing import TypeAlias

import polars as pl

Query: TypeAlias = Callable[[pl.LazyFrame], pl.LazyFrame]
Batches: TypeAlias = Generator[pl.DataFrame, None, None]

#: Waits are cut this short, since Ctrl-C does not end one once Polars is loaded, or on Windows.
POLL_SECONDS = 0.1

#: How long to wait for a query that has been told to stop. One that is sorting, say, cannot yet.
_STOP_SECONDS = 1.0


@contextlib.contextmanager
def explaining_panics(argument: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PanicException as panic:
        raise ValueError(
            f"Polars could not read {argument} to its end. The usual cause is a file that has "
            "changed since it was scanned: scan it again"
        ) from panic


def result_of(query: pl.LazyFrame, argument: str) -> pl.DataFrame:
    with explaining_panics(argument):
        return query.collect(engine="streaming")


def batches_of(query: pl.LazyFrame, rows: int, argument: str) -> Batches:
    """The result in at least one batch of up to `rows`. Closing the generator stops the query.

    `collect_batches` would not do: after a panic its batches just end, as if they were all.
    """
    # Batches, and then an error or None for the end.
    messages: queue.SimpleQueue[pl.DataFrame | BaseException | None] = queue.SimpleQueue()
    # Whether to stop. Each batch waits here until the caller is done with the last.
    replies: queue.SimpleQueue[bool] = queue.SimpleQueue()
    replies.put(False)

    def deliver(batch: pl.DataFrame) -> bool:
        should_stop = replies.get()
        if should_stop:
            replies.put(True)  # Polars may deliver once more.
        else:
            messages.put(batch)
        return should_stop

    def read() -> None:
        try:
            query.sink_batches(deliver, chunk_size=rows, engine="streaming")
        except BaseException as error:
            messages.put(error)
        else:
            messages.put(None)

    def receive() -> pl.DataFrame | BaseException | None:
        while True:
            with contextlib.suppress(queue.Empty):
                return messages.get(timeout=POLL_SECONDS)

    is_empty = True
    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while isinstance(message := receive(), pl.DataFrame):
            is_empty = False
            yield message
            replies.put(False)
    finally:
        replies.put(True)
        reader.join(_STOP_SECONDS)
    if message is not None:
        with explaining_panics(argument):
            raise message
    if is_empty:
        yield pl.DataFrame(schema=query.collect_schema())
