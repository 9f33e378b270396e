"""A table with a column of posteriors, in the segments or the order of its keys."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import polars as pl

from polars_bayes import _keys
from polars_bayes._data.opening import IntoFrame, as_source


def _require_name(column: object) -> None:
    if not isinstance(column, str):
        raise TypeError(f"column must be a column name, got {type(column).__name__}")


def sorted_by_key(
    frame: IntoFrame, column: str, by: Sequence[str]
) -> tuple[pl.DataFrame, pl.Series]:
    """The keys, which must be distinct, and the posteriors in their order."""
    _require_name(column)
    table = as_source(frame, "frame").collect([*by, column])
    keys = _keys.keys_of(table, by)
    posteriors = table.get_column(column)
    if not by:
        if table.height > 1:
            raise ValueError(f"by must name the columns that tell the {table.height} rows apart")
        return keys, posteriors
    ids, order = _keys.ranks(keys)
    if len(order) < keys.height:
        key = dict(zip(by, keys.row(ids.is_duplicated().arg_true()[0]), strict=True))
        raise ValueError(f"more than one row has {key}; name every key in by")
    return _keys.gathered(keys, order), gathered(posteriors, order)


def gathered(column: pl.Series, rows: pl.Series) -> pl.Series:
    """These `rows` of a column, whose name Polars might otherwise read as a pattern."""
    return column.alias("").gather(rows).alias(column.name)


def whole_table(
    frame: IntoFrame, column: str, by: Sequence[str], added: Iterable[str]
) -> pl.DataFrame:
    """All of `frame`, which must have `column` and `by`, and no column that is to be `added`."""
    _require_name(column)
    source = as_source(frame, "frame")
    for name in added:
        if name in source.schema:
            raise ValueError(f"frame already has a column '{name}'; rename or drop it")
    return source.collect([*source.schema, column, *by])


def segment_ids(table: pl.DataFrame, by: Sequence[str]) -> pl.Series:
    """The place of each row's keys among the sorted distinct ones."""
    return _keys.ranks(_keys.keys_of(table, by)).ids
