"""Data as users hold it, read a bounded number of rows at a time."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias, TypeVar

import polars as pl

from polars_bayes._arguments import column
from polars_bayes._queries import Batches, explaining_panics
from polars_bayes._sources import (
    Converted,
    Eager,
    Lazy,
    Passes,
    Source,
    Stream,
    Wrapped,
    no_rows_left,
    schema_on_demand,
)
from polars_bayes._tables import ArrowTable, MappingTable, PandasTable, is_from

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame

#: What columns can be added to, giving another of its kind.
FrameOrSource = TypeVar("FrameOrSource", pl.DataFrame, pl.LazyFrame, Source)


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


IntoFrame: TypeAlias = Frame | Source | ArrowStream | Mapping[str, Any]

#: The memory that the columns of one batch may take.
BATCH_BYTES = 1 << 26

#: Seconds before a progress bar appears.
PROGRESS_DELAY = 2.0

_Batch = TypeVar("_Batch")


def as_source(data: IntoFrame, argument: str = "data") -> Source:
    """`data` ready to be read. Call this once, since it may start a stream."""
    if isinstance(data, pl.DataFrame):
        return Eager(data, argument)
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.LazyFrame):
        return _of_lazy_frame(data, argument)
    if isinstance(data, Mapping):
        return Converted(MappingTable(data), argument, {})
    if is_from("pandas", "DataFrame", data):
        return Converted(PandasTable(data), argument, {})
    if is_from("pyarrow", "Table", data):
        return Converted(ArrowTable(data), argument, {})
    if is_from("pyarrow", "RecordBatch", data):
        return _of_record_batches([data], argument)
    if is_from("pyarrow", "RecordBatchReader", data):
        return _of_reader(data, argument)
    is_column = (
        isinstance(data, pl.Series)
        or is_from("pandas", "Series", data)
        or is_from("pyarrow", "ChunkedArray", data)
    )
    if is_column or not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            f"{argument} must be a Polars, pandas or Arrow table, got {type(data).__name__}"
        )
    first = pl.scan_arrow_c_stream(data)
    scans = itertools.chain([first], map(pl.scan_arrow_c_stream, itertools.repeat(data)))
    return Stream(first, scans, Passes(may_be_empty=not isinstance(data, Iterator)), argument)


def _of_lazy_frame(frame: pl.LazyFrame, argument: str) -> Source:
    with explaining_panics(argument):
        # The plan is all that tells a scan of files from one of an Arrow stream or a generator.
        plan = frame.explain(optimized=False)
        if plan.startswith("DF ["):
            return Wrapped(frame, argument)
        if "PYTHON SCAN" in plan:
            return Stream(frame, itertools.repeat(frame), Passes(), argument)
        return Lazy(frame, argument)


def _of_record_batches(batches: list[Any], argument: str) -> Source:
    import pyarrow

    return Converted(ArrowTable(pyarrow.Table.from_batches(batches)), argument, {})


def _of_reader(reader: Any, argument: str) -> Source:
    """A short stream is a table. Of a long one, the start gives the order of its categories."""
    import pyarrow

    start, has_ended = read_ahead(reader, BATCH_BYTES, lambda batch: batch.get_total_buffer_size())
    if not start:
        raise no_rows_left(argument)
    if has_ended:
        return _of_record_batches(start, argument)
    table = ArrowTable(pyarrow.Table.from_batches(start))
    categories = {name: table.categories(name) for name in table.categorical}
    whole = pyarrow.RecordBatchReader.from_batches(reader.schema, resumed(start, reader))
    frame = pl.scan_arrow_c_stream(whole).select(
        column(name).cast(table.column(name).dtype) if name in categories else column(name)
        for name in table.positions
    )
    return Stream(frame, itertools.repeat(frame), Passes(), argument, categories)


def read_ahead(
    batches: Iterator[_Batch], limit: int, size: Callable[[_Batch], float]
) -> tuple[list[_Batch], bool]:
    """The first batches, until their sizes pass `limit`, and whether they are all."""
    start, total = [], 0.0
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


def schema_of(frame: Frame | Source) -> Mapping[str, pl.DataType]:
    return frame.schema if isinstance(frame, Source) else schema_on_demand(frame)


def collected(data: IntoFrame, names: Iterable[str], argument: str) -> pl.DataFrame:
    """`data` in memory, with at least the columns `names`."""
    return as_source(data, argument).collect(names)


def batch_rows(columns: int, entries: int = 1) -> int:
    """The rows in a batch that holds so many new `columns`, for a model of so many `entries`.

    The second bound keeps a wide fit responsive.
    """
    by_memory = BATCH_BYTES // (8 * columns) if columns else 1 << 31
    return min(by_memory, max(1 << 18, (1 << 35) // entries**2))


def with_progress(batches: Iterable[pl.DataFrame], total: int | None) -> Batches:
    """The same batches, with a bar in a terminal or a notebook once they have taken a while."""
    bar, done, started = None, 0, time.monotonic()
    with contextlib.ExitStack() as stack:
        for batch in batches:
            yield batch
            done += batch.height
            if bar is not None:
                bar.update(batch.height)
            elif done != total and time.monotonic() - started >= PROGRESS_DELAY:
                bar = stack.enter_context(_progress_bar()(total=total, initial=done))


@functools.cache
def _progress_bar() -> Callable[..., Any]:
    from tqdm.auto import tqdm

    # tqdm's own class would start a thread, and fix the start method of `multiprocessing`.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return functools.partial(
        bar, desc="lmb", unit=" rows", unit_scale=True, miniters=1, leave=False, disable=None
    )
