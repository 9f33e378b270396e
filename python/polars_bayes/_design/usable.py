"""The core's rule for which rows are used, as an expression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from polars_bayes import _native
from polars_bayes._base.columns import column
from polars_bayes.formula.design import Design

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


def usable_for(design: Design, options: Mapping[str, str], *, separates_responses: bool) -> pl.Expr:
    """Whether each row is used. If responses are fitted separately, one of them is enough."""
    if not separates_responses or len(design.responses) < 2:
        return usable_rows(design.columns, options)
    needs = ([*own, *design.other_columns] for own in design.response_columns)
    return pl.any_horizontal(usable_rows(columns, options) for columns in needs)
