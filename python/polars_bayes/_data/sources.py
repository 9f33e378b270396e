"""Sources of rows: every kind of table, behind one way of reading."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import polars as pl

from polars_bayes._base.columns import column, require_columns
from polars_bayes._data.foreign import ForeignTable
from polars_bayes._data.queries import Batches, Query, batches_of, result_of
from polars_bayes._data.schemas import OnDemand, schema_on_demand

_Value = TypeVar("_Value")

#: The categories, in order, of each column that its table declares categorical.
Categories: TypeAlias = Mapping[str, Any]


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
        return self.run(lambda frame: narrowed(frame, names), names)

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
        self._frame = frame
        self.height = frame.height

    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        return query(self._frame.lazy()).collect(engine="streaming")

    def _collect(self, names: Sequence[str]) -> pl.DataFrame:
        return self._frame


class Converted(Source):
    """Another library's table, with any columns that have been `added` to it."""

    def __init__(self, table: ForeignTable, argument: str, added: Mapping[str, pl.Series]) -> None:
        def series(name: str) -> pl.Series:
            return added[name] if name in added else table.column(name)

        schema = OnDemand([*table.positions, *added], lambda name: series(name).dtype)
        super().__init__(schema, argument, OnDemand(table.categorical, table.categories))
        self._table = table
        self._added = added
        self._series = series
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


def narrowed(frame: pl.LazyFrame, names: Collection[str]) -> pl.LazyFrame:
    """Just these columns; or with none, the first, since the number of rows would be lost."""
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
        return batches_of(narrowed(self._frame, names), rows, self.argument)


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
