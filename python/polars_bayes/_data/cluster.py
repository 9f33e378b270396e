"""Partitions on a Dask cluster as one source, whose queries run where the rows are."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

import polars as pl

from polars_bayes._base.optional import optional_module
from polars_bayes._data.partitions import (
    ColumnFacts,
    Description,
    agreed,
    described,
    in_agreed_dtypes,
    stacked,
)
from polars_bayes._data.queries import POLL_SECONDS, Query
from polars_bayes._data.schemas import OnDemand
from polars_bayes._data.sources import Partitioned, Source

#: The results that one task merges.
_FAN_IN = 8

_Summary = TypeVar("_Summary")


def listed_partitions(partitions: Any, argument: str) -> Sequence[Any]:
    parts = partitions.to_delayed() if hasattr(partitions, "to_delayed") else partitions
    if not isinstance(parts, list | tuple) or not parts:
        raise TypeError(f"{argument} must be a Dask DataFrame, or a list that is not empty")
    return parts


class DaskPartitions(Partitioned):
    """Partitions on a cluster, with one schema for the columns that a model may read."""

    def __init__(
        self,
        client: Any,
        parts: Sequence[Any],
        *,
        by: tuple[str, ...],
        inputs: Sequence[str],
        names: Collection[str] | None,
        is_plain: bool,
    ) -> None:
        """Every query reads the keys `by` and the `inputs`, and may read `names`, or any if None.

        A model `is_plain` if it applies no function to its columns.
        """
        self._client = client or optional_module("distributed", "dask").get_client()
        self._by = by
        self._delayed = optional_module("dask", "dask").delayed
        self._parts = [self._delayed(part, traverse=False, pure=False) for part in parts]
        self._inputs = [*by, *inputs]

        found = self._describe(self._parts[:1], names)
        if not self._speaks_for_all(found[0], is_plain=is_plain):
            found += self._describe(self._parts[1:], names)

        all_names = dict.fromkeys(name for description in found for name in description)
        columns = {
            name: agreed(name, found) for name in all_names if names is None or name in names
        }

        def dtype_of(name: str) -> pl.DataType:
            column = columns.get(name) or agreed(name, self._describe(self._parts, [name]))
            return column.dtype

        categories = {
            name: column.categories
            for name, column in columns.items()
            if column.categories is not None
        }
        super().__init__(OnDemand(all_names, dtype_of), "partitions", categories)

    def _describe(self, parts: Sequence[Any], names: Collection[str] | None) -> list[Description]:
        return self._gathered([self._delayed(described)(part, names) for part in parts])

    def _speaks_for_all(self, first: Description, *, is_plain: bool) -> bool:
        """Whether the others need not be asked, which spares computing each of them once more.

        The width of a number does not matter to a key, or to a formula with no functions.
        """

        def is_settled(name: str, column: ColumnFacts) -> bool:
            is_numeric = column.dtype.is_numeric() and column.categories is None
            is_any_width = is_plain or name in self._by
            return column.is_widest or (is_numeric and is_any_width and not column.is_blank)

        settled = [is_settled(name, column) for name, column in first.items() if column]
        return bool(settled) and all(settled)

    def _on_each(self, task: Callable[[Source], Any], inputs: Iterable[object] = ()) -> list[Any]:
        """`task` of each partition in the agreed dtypes, not yet computed."""
        dtypes = {name: self.schema[name] for name in self.columns_for([*self._inputs, *inputs])}
        shared = self._delayed(lambda part: task(in_agreed_dtypes(part, dtypes)), traverse=False)
        return [self._delayed(_apply)(shared, part) for part in self._parts]

    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        names = self.columns_for(inputs)
        tasks = self._on_each(lambda part: part.run(query, names), names)
        return stacked(self._gathered(tasks))

    def reduced(
        self, summarise: Callable[[Source], _Summary], merge: Callable[[list[_Summary]], _Summary]
    ) -> _Summary:
        tree = self._on_each(summarise)
        while len(tree) > 1:
            branches = [tree[start : start + _FAN_IN] for start in range(0, len(tree), _FAN_IN)]
            tree = [self._delayed(merge)(branch) for branch in branches]
        total: _Summary = self._computed(tree[0])
        return total

    def _gathered(self, tasks: list[Any]) -> list[Any]:
        if len(tasks) < 2:
            return [self._computed(task) for task in tasks]
        return list(self._computed(self._delayed(list)(tasks)))

    def _computed(self, task: Any) -> Any:
        """The result of `task`. If waiting for it fails, as on Ctrl-C, its work is cancelled."""
        future = self._client.compute(task)
        try:
            while not future.done():
                with contextlib.suppress(TimeoutError):
                    future.exception(timeout=POLL_SECONDS)
            return future.result()
        except BaseException:
            future.cancel()
            raise


def _apply(task: Callable[[Any], Any], partition: Any) -> Any:
    return task(partition)
