"""Data as users hold it, read a bounded number of rows at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import polars as pl

from polars_bayes._arguments import column, require_columns

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


IntoFrame: TypeAlias = Frame | ArrowStream | Mapping[str, Any]

#: The memory that the columns of one batch may take.
BATCH_BYTES = 1 << 26

#: Seconds before a progress bar appears.
PROGRESS_DELAY = 2.0


def as_frame(data: IntoFrame, argument: str = "data") -> Frame:
    if isinstance(data, Frame):
        return data
    if not isinstance(data, pl.Series) and (
        isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__")
    ):
        return pl.DataFrame(data)
    raise TypeError(
        f"{argument} must be a Polars, pandas or Arrow table, got {type(data).__name__}"
    )


class _Dtypes(Mapping[str, pl.DataType]):
    """A schema read a column at a time, since Polars is slow to build the dtype of a large Enum."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self.names = dict.fromkeys(frame.columns)

    def __getitem__(self, name: str) -> pl.DataType:
        return self.frame.get_column(name).dtype

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def schema_of(frame: Frame) -> Mapping[str, pl.DataType]:
    return _Dtypes(frame) if isinstance(frame, pl.DataFrame) else frame.collect_schema()


def collected(data: IntoFrame, names: Iterable[str], argument: str) -> pl.DataFrame:
    """`data` in memory, with at least the columns `names`."""
    frame, needed = as_frame(data, argument), list(dict.fromkeys(names))
    require_columns(needed, schema_of(frame))
    return frame if isinstance(frame, pl.DataFrame) else _narrowed(frame, needed).collect()


def _narrowed(frame: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    # With no column at all, the number of rows would be lost.
    return frame.select(map(column, names or frame.collect_schema().names()[:1]))


def batches(
    frame: Frame, names: Sequence[str], computed: int, entries: int
) -> Iterator[pl.DataFrame]:
    """At least one batch of the columns `names`, given how many more will be `computed` from them.

    A frame in memory is cut only to bound those, and to keep a wide fit responsive.
    """
    held = computed + (len(names) if isinstance(frame, pl.LazyFrame) else 0)
    rows = min(
        BATCH_BYTES // (8 * held) if held else 1 << 31, max(1 << 18, (1 << 35) // entries**2)
    )
    if isinstance(frame, pl.DataFrame):
        if frame.height <= rows:
            yield frame
        else:
            yield from _with_progress(frame.iter_slices(rows), frame.height)
        return
    query, is_empty = _narrowed(frame, names), True
    for batch in _with_progress(query.collect_batches(chunk_size=rows), None):
        is_empty = False
        yield batch
    if is_empty:
        yield pl.DataFrame(schema=query.collect_schema())


def _with_progress(frames: Iterable[pl.DataFrame], total: int | None) -> Iterator[pl.DataFrame]:
    from tqdm.auto import tqdm

    # `disable=None` shows the bar only in a terminal or a notebook.
    with tqdm(
        desc="lmb",
        total=total,
        unit=" rows",
        unit_scale=True,
        delay=PROGRESS_DELAY,
        leave=False,
        disable=None,
    ) as bar:
        for frame in frames:
            yield frame
            bar.update(frame.height)
