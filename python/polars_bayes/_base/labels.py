"""The text by which pandas' intervals and periods are known as keys and levels."""

from __future__ import annotations

import json
from typing import Any

import polars as pl

#: Their names as Arrow extension types.
PANDAS_TYPES = ("pandas.interval", "pandas.period")


def label(value: Any) -> str:
    """How a category prints, except that equal ones print alike: `(0, 5]` for `(0.0, 5.0]` too."""
    if hasattr(value, "closed_left"):
        opening = "[" if value.closed_left else "("
        closing = "]" if value.closed_right else ")"
        return f"{opening}{label(value.left)}, {label(value.right)}{closing}"
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if is_whole else value)


def needs_labels(dtype: pl.DataType) -> bool:
    """Whether it is pandas' intervals or periods, which Polars holds but cannot read."""
    return isinstance(dtype, pl.Extension) and dtype.ext_name() in PANDAS_TYPES


def labelled(values: pl.Series) -> pl.Series:
    """A column of intervals or periods as text."""
    import pandas

    assert isinstance(values.dtype, pl.Extension)
    details = json.loads(values.dtype.ext_metadata() or "{}")
    stored = values.alias("").ext.storage()
    distinct = stored.drop_nulls().unique().sort()
    if "freq" in details:
        items = [pandas.Period(ordinal=own, freq=details["freq"]) for own in distinct]
    else:
        ends = (distinct.struct[side].to_pandas() for side in ("left", "right"))
        items = list(pandas.IntervalIndex.from_arrays(*ends, closed=details["closed"]))
    labels = pl.Series(list(map(label, items)), dtype=pl.String)
    return labels.gather(stored.rank("dense") - 1).alias(values.name)
