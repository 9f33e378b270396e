"""One schema for partitions that differ, as empty ones and those read from CSV files do."""

from __future__ import annotations

import heapq
import itertools
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from polars_bayes import _keys
from polars_bayes._base.columns import column, require_columns
from polars_bayes._base.dtypes import TICKS_PER_SECOND, is_categorical, is_number, supertype
from polars_bayes._data.opening import as_source
from polars_bayes._data.sources import Eager, Source
from polars_bayes._data.streams import Stream

_ARGUMENT = "each partition"

#: The rows that are searched for a value before all are.
_FIRST_ROWS = 1000


class ColumnFacts(NamedTuple):
    """What one partition, or all, can say of a column."""

    dtype: pl.DataType
    categories: pl.Series | None
    is_blank: bool
    """With no value but null, its dtype was only some reader's guess."""

    @property
    def is_widest(self) -> bool:
        """Whether no other partition could call for a wider dtype."""
        return (
            self.dtype in (pl.Float64, pl.String) and self.categories is None and not self.is_blank
        )


#: Every column of a partition, with what is known of it if it has been examined.
Description: TypeAlias = dict[str, ColumnFacts | None]


def _opened(partition: Any, names: Collection[str] | None) -> Source:
    """A partition whose columns `names`, or all, can be read more than once."""
    if isinstance(partition, str | os.PathLike):
        partition = pl.scan_parquet(os.fspath(partition), glob=False)
    source = as_source(partition, _ARGUMENT)
    if not isinstance(source, Stream):
        return source
    held = Eager(source.collect(_present(names, source)), _ARGUMENT)
    held.categories = source.categories
    return held


def _present(names: Collection[str] | None, source: Source) -> list[str]:
    return [name for name in source.schema if names is None or name in names]


def _blank(source: Source, names: Sequence[str]) -> Sequence[str]:
    """Those of the columns that hold nothing but nulls."""

    def blank_within(rows: int | None, names: Sequence[str]) -> Sequence[str]:
        if not names:
            return names
        checks = [column(name).is_null().all() for name in names]
        found = source.run(lambda frame: frame.slice(0, rows).select(checks), names)
        return list(itertools.compress(names, found.row(0)))

    return blank_within(None, blank_within(_FIRST_ROWS, names))


def described(partition: Any, names: Collection[str] | None) -> Description:
    """Examines the columns `names`, or all of them."""
    source = _opened(partition, names)
    columns: Description = dict.fromkeys(source.schema)
    wanted = _present(names, source)
    blank = _blank(source, wanted)
    for name in wanted:
        columns[name] = ColumnFacts(source.schema[name], source.categories.get(name), name in blank)
    return columns


def agreed(name: str, partitions: Sequence[Description]) -> ColumnFacts:
    """What holds of a column for all partitions, whatever their order."""
    columns = [own for partition in partitions if (own := partition.get(name))]
    columns = [own for own in columns if not own.is_blank] or columns
    dtype = _widest([own.dtype for own in columns])
    if dtype is None and not columns[0].is_blank:
        raise _differing(name, [own.dtype for own in columns])
    dtype = pl.Null() if dtype is None else dtype
    orders = [own.categories for own in columns if own.categories is not None]
    if isinstance(dtype, pl.Enum):
        return ColumnFacts(dtype, dtype.categories, columns[0].is_blank)
    if len(orders) < len(columns) or is_categorical(dtype):
        return ColumnFacts(dtype, None, columns[0].is_blank)
    order = _merged_order(_aligned(name, orders))
    return ColumnFacts(dtype, order, columns[0].is_blank)


def _widest(dtypes: Sequence[pl.DataType]) -> pl.DataType | None:
    """The dtype that holds the values of all these, if they are of one kind."""
    if all(dtype == dtypes[0] for dtype in dtypes):
        return dtypes[0]
    enums = [dtype for dtype in dtypes if isinstance(dtype, pl.Enum)]
    if len(enums) == len(dtypes):
        return pl.Enum(_merged_order([enum.categories for enum in enums]))
    if all(map(is_categorical, dtypes)):
        return pl.String()
    if all(map(is_number, dtypes)):
        return supertype(sorted(set(dtypes), key=str))
    timed = [dtype for dtype in dtypes if isinstance(dtype, pl.Datetime | pl.Duration)]
    kinds = {(type(dtype), getattr(dtype, "time_zone", None)) for dtype in timed}
    if len(timed) == len(dtypes) and len(kinds) == 1:
        return max(timed, key=lambda dtype: TICKS_PER_SECOND[dtype.time_unit])
    return None


def _merged_order(orders: Sequence[pl.Series]) -> pl.Series:
    """All categories, in an order that keeps that of each partition. Where none does, sorted."""
    if all(order.equals(orders[0]) for order in orders):
        return orders[0]
    union = pl.concat(orders).unique().sort()
    sorter = TopologicalSorter[int](dict.fromkeys(range(len(union)), ()))
    for order in orders:
        for earlier, later in itertools.pairwise(union.search_sorted(order)):
            sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError:
        return union
    ready: list[int] = []
    ranks = []
    while sorter.is_active():
        for rank in sorter.get_ready():
            heapq.heappush(ready, rank)
        ranks.append(heapq.heappop(ready))
        sorter.done(ranks[-1])
    return union.gather(ranks)


def _aligned(name: str, columns: Sequence[pl.Series]) -> list[pl.Series]:
    try:
        return _keys.in_one_dtype(columns, name)
    except ValueError as error:
        raise _differing(name, [own.dtype for own in columns]) from error


def stacked(results: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The partitions' results of one query, in dtypes that neither merge nor split their values."""
    if all(result.schema == results[0].schema for result in results):
        return pl.concat(results)
    columns = {name: [result.get_column(name) for result in results] for name in results[0].columns}
    return pl.DataFrame({name: pl.concat(_aligned(name, own)) for name, own in columns.items()})


def in_agreed_dtypes(partition: Any, dtypes: Mapping[str, pl.DataType]) -> Source:
    """A partition with these columns of the same kinds as the agreed `dtypes`.

    Numbers and times keep their own width or unit, since a cast could change which are equal.
    """
    source = _opened(partition, dtypes)
    if not source.schema:
        return Eager(pl.DataFrame(schema=dict(dtypes)), _ARGUMENT)
    require_columns(dtypes, source.schema)
    for name, dtype in dtypes.items():
        if (own := source.schema[name]) == dtype:
            continue
        widest = _widest([own, dtype])
        if is_categorical(own) and is_categorical(dtype):
            source = source.with_columns(column(name).cast(pl.String).cast(dtype))
        elif widest == dtype and own == pl.Boolean:
            source = source.with_columns(column(name).cast(dtype))
        elif _blank(source, [name]):
            source = source.with_columns(pl.lit(None, dtype).alias(name))
        elif widest is None:
            raise _differing(name, [own, dtype])
    return source


def _differing(name: str, dtypes: Iterable[pl.DataType]) -> TypeError:
    listed = " and ".join(sorted(set(map(str, dtypes))))
    return TypeError(f"the partitions hold column '{name}' as {listed}; cast it to one type")
