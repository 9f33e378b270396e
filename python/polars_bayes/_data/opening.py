"""Opens any kind of table as a `Source`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Protocol, TypeAlias, TypeVar

import polars as pl

from polars_bayes._data import batches
from polars_bayes._data.batches import read_ahead
from polars_bayes._data.foreign import ArrowTable, MappingTable, PandasTable, is_from
from polars_bayes._data.queries import explaining_panics
from polars_bayes._data.readers import long_stream
from polars_bayes._data.schemas import schema_on_demand
from polars_bayes._data.sources import Converted, Eager, Lazy, Source, Wrapped
from polars_bayes._data.streams import Passes, Stream, no_rows_left

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame

#: What columns can be added to, giving another of its kind.
FrameOrSource = TypeVar("FrameOrSource", pl.DataFrame, pl.LazyFrame, Source)


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


IntoFrame: TypeAlias = Frame | Source | ArrowStream | Mapping[str, Any]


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
        kind = "a Dask one; see lmb_dask()" if hasattr(data, "to_delayed") else type(data).__name__
        raise TypeError(f"{argument} must be a Polars, pandas or Arrow table, got {kind}")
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


def _of_record_batches(record_batches: list[Any], argument: str) -> Source:
    import pyarrow

    return Converted(ArrowTable(pyarrow.Table.from_batches(record_batches)), argument, {})


def _of_reader(reader: Any, argument: str) -> Source:
    """A short stream is a table."""
    import pyarrow

    start, has_ended = read_ahead(
        reader, batches.BATCH_BYTES, pyarrow.RecordBatch.get_total_buffer_size
    )
    if not start:
        raise no_rows_left(argument)
    if has_ended:
        return _of_record_batches(start, argument)
    return long_stream(start, reader, argument)


def schema_of(frame: Frame | Source) -> Mapping[str, pl.DataType]:
    return frame.schema if isinstance(frame, Source) else schema_on_demand(frame)
