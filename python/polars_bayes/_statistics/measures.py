"""The statistics of any number of single responses by group, from one reading of the keys."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_bayes import _keys
from polars_bayes._base.columns import column_name
from polars_bayes._base.plugin import Input
from polars_bayes._data.batches import batch_rows
from polars_bayes._data.sources import Partitioned, Source
from polars_bayes._native.measures import measure_groups, regroup_measure
from polars_bayes._native.tables import Table
from polars_bayes._statistics.groups import merged_keys
from polars_bayes._statistics.reduction import Reduction


class Measure(NamedTuple):
    """A response with the inputs beside it, each computed row by row, and what to keep of them."""

    statistic: str
    inputs: list[Input]
    others: str = "multipliers"
    has_counts: bool = False

    def described(self) -> dict[str, Any]:
        return self._asdict() | {"inputs": [item.described() for item in self.inputs]}


class Measured(NamedTuple):
    """The sorted distinct keys, and each measure's table with a row for each."""

    keys: pl.DataFrame
    tables: list[Table]


def measured(measures: Sequence[Measure], by: Sequence[str], source: Source) -> Measured:
    """One pass over `source`."""

    def merged(parts: list[Measured]) -> Measured:
        return _merged(measures, by, parts)

    if isinstance(source, Partitioned):
        return source.reduced(functools.partial(measured, measures, by), merged)
    exprs = [item.expr for measure in measures for item in measure.inputs]
    names = source.columns_for([*by, *exprs])
    computed = sum(column_name(expr) is None for expr in exprs)
    loaded = len(names) if source.height is None else 0
    of_batch = functools.partial(_of_batch, measures, by)
    reduction = Reduction("posterior_by", of_batch, merged, lambda part: part.keys.height)
    return reduction.run(source, names, batch_rows(loaded + computed))


def _of_batch(measures: Sequence[Measure], by: Sequence[str], batch: pl.DataFrame) -> Measured:
    def values(expr: pl.Expr) -> pl.Series:
        if (name := column_name(expr)) is not None:
            return batch.get_column(name)
        # Unlike `select`, this repeats a single value down the rows.
        return batch.with_columns(expr.alias("(value)")).get_column("(value)")

    keys = _keys.keys_of(batch, by)
    tables, first_rows = measure_groups(
        [measure.described() for measure in measures],
        [[values(item.expr) for item in measure.inputs] for measure in measures],
        _keys.for_core(keys),
    )
    keys, order = _keys.in_order(keys, first_rows)
    if order is not None:
        tables = [_keys.gathered(pl.DataFrame(table), order).to_dict() for table in tables]
    return Measured(keys, tables)


def _merged(measures: Sequence[Measure], by: Sequence[str], parts: list[Measured]) -> Measured:
    if len(parts) == 1:
        return parts[0]
    keys, each_targets = merged_keys([part.keys for part in parts], by)
    targets = np.concatenate(each_targets)
    tables = []
    for index, measure in enumerate(measures):
        stacked = pl.concat([pl.DataFrame(part.tables[index]) for part in parts], rechunk=False)
        tables.append(regroup_measure(measure.statistic, list(stacked), targets, keys.height))
    return Measured(keys, tables)
