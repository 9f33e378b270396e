"""A column of posteriors in the order of its keys."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_bayes import _keys
from polars_bayes._data.opening import IntoFrame, as_source


def sorted_by_key(
    frame: IntoFrame, column: str, by: Sequence[str]
) -> tuple[pl.DataFrame, pl.Series]:
    """The keys, which must be distinct, and the posteriors in their order."""
    if not isinstance(column, str):
        raise TypeError(f"column must be a column name, got {type(column).__name__}")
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
    return _keys.gathered(keys, order), posteriors.alias("").gather(order).alias(column)
