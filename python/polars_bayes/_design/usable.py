"""The core's rule for which rows are used, as an expression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from polars_bayes import _native
from polars_bayes._base.columns import column

#: The options in which a zero makes a row unusable.
MULTIPLIERS = ("weights", "counts", "trials", "exposure")


def usable_rows(columns: Sequence[str], options: Mapping[str, str]) -> pl.Expr:
    """Whether each row is used by a model that reads `columns`, and those that `options` name."""
    # Only their nulls matter, so columns of any dtype can stand as numbers.
    others = [
        pl.when(column(name).is_not_null()).then(pl.lit(0, pl.UInt8))
        for name in (*columns, *options.values())
    ]
    multipliers = [column(options[name]) for name in MULTIPLIERS if name in options]

    def decide(series: Sequence[pl.Series]) -> pl.Series:
        return _native.usable_rows(list(series[: len(others)]), list(series[len(others) :]))

    if not others:
        return pl.lit(True)
    return pl.map_batches([*others, *multipliers], decide, pl.Boolean, is_elementwise=True)
