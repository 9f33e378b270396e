"""The statistics of single responses by group, and their posteriors."""

from __future__ import annotations

import pickle
from typing import Any

import polars as pl

from polars_bayes import _core
from polars_bayes._native.tables import Ids, Table, table_of


def measure_groups(
    measures: list[dict[str, Any]], columns: list[list[pl.Series]], keys: list[pl.Series]
) -> tuple[list[Table], pl.Series]:
    """Each measure's statistics for every distinct key, and the first row that holds that key."""
    found = _core.measure_groups(pickle.dumps(measures), columns, keys)
    return [table_of(fields) for fields in found["tables"]], found["first_rows"]


def regroup_measure(statistic: str, table: list[pl.Series], targets: Ids, groups: int) -> Table:
    """Merges the rows of a statistic's `table` into so many `groups`, each into its target."""
    return table_of(_core.regroup_measure(statistic, table, targets, groups))


def posteriors_of_groups(series: list[pl.Series], **arguments: Any) -> pl.Series:
    """The plugin's `posterior`, outside a query."""
    return _core.posteriors_of_groups(pickle.dumps(arguments), series)
