"""Sources of rows: every kind of table, behind one way of reading."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import polars as pl

from polars_bayes._base.columns import column, require_columns
from polars_bayes._data.foreign import Table
from polars_bayes._data.queries import Batches, Query, batches_of, result_of

_Value = TypeVar("_Value")

#: The categories, in order, of each column that its table declares categorical.
Categories: TypeAlias = Mapping[str, Any]


class OnDemand(Mapping[str, _Value]):
    """A value for each column, found when first looked up. Those columns are then `in_use`."""

    def __init__(self, names: Iterable[str], find: Callable[[str], _Value]) -> None:
        self._names = dict.fromkeys(names)
        self._find = find
        self.in_use: dict[str, _Value] = {}

    def __getitem__(self, name: str) -> _Value:
        if name not in self._names:
            raise KeyError(name)
        if name not in self.in_use:
            self.in_use[name] = self._find(name)
        return self.in_use[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def schema_on_demand(frame: pl.DataFrame | pl.LazyFrame) -> OnDemand[pl.DataType]:
    if isinstance(frame, pl.DataFrame):
        # Polars is slow to build the dtype of a large Enum.
        return OnDemand(frame.columns, lambda name: frame.get_column(name).dtype)
    dtypes = frame.collect_schema()
    return OnDemand(dtypes, dtypes.__getitem__)


class Source(ABC):
    """Rows to read. Each pass over them gives all of them, or raises."""

    #: The number of rows, if they are in memory.
    height: int | None = None

    def __init__(
        self, schema: OnDemand[pl.DataType], argument: str, categories: Categories | None = None
    ) -> None:
        self.schema = schema
        self.argument = argument
        self.categories = categories or {}

    @abstractmethod
    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        """One pass of `query`, which reads the columns in use and those of `inputs`."""

    def columns_for(self, inputs: Iterable[object]) -> list[str]:
        """The columns in use, and those that the names and expressions among `inputs` read."""
        names = list(self.schema.in_use)
        for value in inputs:
            if isinstance(value, str):
                names.append(value)
            elif isinstance(value, pl.Expr):
                is_selector = value.meta.has_multiple_outputs()
                names.extend(self.schema if is_selector else value.meta.root_names())
        require_columns(names, self.schema)
        return list(dict.fromkeys(names))

    def with_columns(self, expr: pl.Expr) -> Source:
        """These rows with one more column, computed from all of them."""
        return Eager(self._collect(list(self.schema)).with_columns(expr), self.argument)

    def batches(self, names: Sequence[str], rows: int) -> Batches:
        """One pass in at least one batch of up to `rows`, with at least the columns `names`."""
        return slices(self._collect(names), rows)

    def _collect(self, names: Sequence[str]) -> pl.DataFrame:
        return self.run(lambda frame: _narrowed(frame, names), names)

    def collect(self, names: Iterable[str]) -> pl.DataFrame:
        """All rows in memory, with at least the columns `names`."""
        needed = list(dict.fromkeys(names))
        require_columns(needed, self.schema)
        return self._collect(needed)


def slices(frame: pl.DataFrame, rows: int) -> Batches:
    yield from (frame,) if frame.height <= rows else frame.iter_slices(rows)


class Eager(Source):
    """A Polars DataFrame."""

    def __init__(self, frame: pl.DataFrame, argument: str) -> None:
        super().__init__(schema_on_demand(frame), argument)
        self._frame, self.height = frame, frame.height

    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        return query(self._frame.lazy()).collect(engine="streaming")

    def _collect(self, names: Sequence[str]) -> pl.DataFrame:
        return self._frame


class Converted(Source):
    """Another library's table, with any columns that have been `added` to it."""

    def __init__(self, table: Table, argument: str, added: Mapping[str, pl.Series]) -> None:
        def series(name: str) -> pl.Series:
            return added[name] if name in added else table.column(name)

        schema = OnDemand([*table.positions, *added], lambda name: series(name).dtype)
        super().__init__(schema, argument, OnDemand(table.categorical, table.categories))
        self._table, self._added, self._series = table, added, series
        self.height = table.height

    def with_columns(self, expr: pl.Expr) -> Source:
        name = expr.meta.output_name()
        added = self._collect(self.columns_for([expr])).with_columns(expr).get_column(name)
        return Converted(self._table, self.argument, {**self._added, name: added})

    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        return query(self._collect(self.columns_for(inputs)).lazy()).collect(engine="streaming")

    def _collect(self, names: Sequence[str]) -> pl.DataFrame:
        if not names:
            return pl.DataFrame([pl.repeat(None, self._table.height, eager=True)])
        return pl.DataFrame({name: self._series(name) for name in names})


def _narrowed(frame: pl.LazyFrame, names: Collection[str]) -> pl.LazyFrame:
    # With no column at all, the number of rows would be lost.
    return frame.select(map(column, names or frame.collect_schema().names()[:1]))


class Lazy(Source):
    """A LazyFrame over files or frames, which can be read any number of times."""

    def __init__(self, frame: pl.LazyFrame, argument: str) -> None:
        super().__init__(schema_on_demand(frame), argument)
        self._frame = frame

    def with_columns(self, expr: pl.Expr) -> Source:
        return Lazy(self._frame.with_columns(expr), self.argument)

    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        return result_of(query(self._frame), self.argument)

    def batches(self, names: Sequence[str], rows: int) -> Batches:
        return batches_of(_narrowed(self._frame, names), rows, self.argument)


class Wrapped(Lazy):
    """A LazyFrame that only wraps a DataFrame, and so needs no thread to stream it."""

    def batches(self, names: Sequence[str], rows: int) -> Batches:
        return slices(self._frame.collect(engine="in-memory"), rows)


class Partitioned(Source):
    """Rows in parts that are best read where they are."""

    @abstractmethod
    def reduced(
        self, summarise: Callable[[Source], _Value], merge: Callable[[list[_Value]], _Value]
    ) -> _Value:
        """The summaries of the parts, merged in the order of their rows."""


def no_rows_left(argument: str) -> ValueError:
    return ValueError(
        f"{argument} is a stream that gave no rows, as one does that has already been read; open "
        "it again, or if it may really be empty, collect it into a DataFrame first"
    )


class SecondPassError(ValueError):
    """A stream did not give the same rows again."""


@dataclass
class Passes:
    """What is known of a stream from reading it."""

    may_be_empty: bool = False
    """Whether no rows can be taken to mean no rows, rather than none left."""
    height: int | None = None
    """The rows of the first pass that reached the end."""


class Stream(Source):
    """Rows that other code hands over, perhaps only once. `scans` gives a frame for each pass."""

    def __init__(
        self,
        template: pl.LazyFrame,
        scans: Iterator[pl.LazyFrame],
        passes: Passes,
        argument: str,
        categories: Categories | None = None,
    ) -> None:
        super().__init__(schema_on_demand(template), argument, categories)
        self._template, self._scans, self._passes = template, scans, passes

    def with_columns(self, expr: pl.Expr) -> Source:
        scans = (scan.with_columns(expr) for scan in self._scans)
        template = self._template.with_columns(expr)
        return Stream(template, scans, self._passes, self.argument, self.categories)

    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        heights = []

        def count(batch: pl.DataFrame) -> pl.DataFrame:
            heights.append(batch.height)
            return batch

        counted = next(self._scans).map_batches(
            count,
            streamable=True,
            predicate_pushdown=False,
            slice_pushdown=False,
            projection_pushdown=True,
            validate_output_schema=False,
        )
        result = result_of(query(counted), self.argument)
        # A query may stop early, so only a pass with no rows at all proves anything.
        if not any(heights):
            self._check_pass(0)
        return result

    def batches(self, names: Sequence[str], rows: int) -> Batches:
        height, query = 0, _narrowed(next(self._scans), names)
        # A stream's rows are also held by their producer, and again while they are converted.
        rows = max(rows // 4, 1)
        with contextlib.closing(batches_of(query, rows, self.argument)) as batches:
            for batch in batches:
                height += batch.height
                yield batch
        self._check_pass(height)

    def _collect(self, names: Sequence[str]) -> pl.DataFrame:
        frame = result_of(_narrowed(next(self._scans), names), self.argument)
        self._check_pass(frame.height)
        return frame

    def _check_pass(self, height: int) -> None:
        if self._passes.height not in (None, height):
            raise SecondPassError(
                f"{self.argument} must be read twice, but is a stream that can be read only once "
                "or that gave other rows the second time. Collect it into a DataFrame, or write it "
                "to a file and scan that. One pass is enough if levels= lists the levels of every "
                "factor, and no term is learned from the data as scale() and poly() are"
            )
        if not height and not self._passes.may_be_empty:
            raise no_rows_left(self.argument)
        self._passes.height = height
