"""`lmb` on a Dask cluster: partitions are summarised where they are, and the results merged."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import polars as pl

from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._base.optional import optional_module
from polars_bayes._data.partitions import Column, Description, agreed, conformed, described
from polars_bayes._data.queries import POLL_SECONDS, Query
from polars_bayes._data.sources import OnDemand, Partitioned, Source
from polars_bayes._design.specification import Options
from polars_bayes.formula.syntax import parse
from polars_bayes.models.linear import lmb
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import Flat
from polars_bayes.priors.matching import require_regression, sigma_column
from polars_bayes.results.linear.fit import Fit

#: The results that one task merges.
_FAN_IN = 8

_Summary = TypeVar("_Summary")


def lmb_dask(
    formula: str,
    partitions: Any,
    prior: Prior = Flat(),
    *,
    client: Any = None,
    by: IntoKeys = None,
    weights: str | None = None,
    counts: str | None = None,
    offset: str | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> Fit:
    """The fit that `lmb` would give for all `partitions` together, computed by a Dask `client`.

    `partitions` is a Dask DataFrame, or a list of Parquet paths, frames, or futures or delayed
    objects that give frames. Dtypes, levels and bases are agreed across all of them first.
    """
    client = client or optional_module("distributed", "dask").get_client()
    require_regression(prior)
    keys, options = key_names(by), Options(weights, counts, offset, sigma_column(prior))
    for name, value in options.given().items():
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a column name here, got {type(value).__name__}")
    parts = partitions.to_delayed() if hasattr(partitions, "to_delayed") else partitions
    if not isinstance(parts, list | tuple) or not parts:
        raise TypeError("partitions must be a Dask DataFrame, or a list that is not empty")
    source = _Partitions(client, parts, formula, keys, options)
    return lmb(
        formula,
        source,
        prior,
        by=keys,
        weights=weights,
        counts=counts,
        offset=offset,
        levels=levels,
    )


class _Partitions(Partitioned):
    """Partitions on a cluster, with one schema for the columns that a model may read."""

    def __init__(
        self, client: Any, parts: Sequence[Any], formula: str, by: tuple[str, ...], options: Options
    ) -> None:
        self._client, self._by = client, by
        self._delayed = optional_module("dask", "dask").delayed
        self._parts = [self._delayed(part, traverse=False, pure=False) for part in parts]
        self._inputs = [*by, *map(str, options.given().values())]

        nodes = [node for side in parse(formula) for node in side.walk()]
        kinds = {node.kind for node in nodes}
        mentioned = {node.text for node in nodes if node.kind in ("name", "string")}
        names = None if "dot" in kinds else {*mentioned, *self._inputs}
        found = self._describe(self._parts[:1], names)
        if not self._speaks_for_all(found[0], is_plain="call" not in kinds):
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

        def is_settled(name: str, column: Column) -> bool:
            is_number = column.dtype.is_numeric() and column.categories is None
            is_any_width = is_plain or name in self._by
            return column.is_widest or (is_number and is_any_width and not column.is_blank)

        settled = [is_settled(name, column) for name, column in first.items() if column]
        return bool(settled) and all(settled)

    def _on_each(self, task: Callable[[Source], Any], inputs: Iterable[object] = ()) -> list[Any]:
        """`task` of each partition in the agreed dtypes, not yet computed."""
        dtypes = {name: self.schema[name] for name in self.columns_for([*self._inputs, *inputs])}
        by = self._by
        shared = self._delayed(lambda part: task(conformed(part, dtypes, by)), traverse=False)
        return [self._delayed(_apply)(shared, part) for part in self._parts]

    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        names = self.columns_for(inputs)
        tasks = self._on_each(lambda part: part.run(query, names), names)
        results: list[pl.DataFrame] = self._gathered(tasks)
        return pl.concat(results, how="vertical_relaxed")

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
