"""Decisions among the rows of a posterior column."""

from __future__ import annotations

import polars as pl

from polars_bayes import _core
from polars_bayes._native.tables import Table, table_of


def compare(
    column: pl.Series,
    bounds: list[int],
    is_control: list[bool],
    *,
    lower_is_better: bool,
    level: float,
) -> Table:
    """`prob_best, expected_loss`, and against the control `prob_beats_control, mean, lower, upper`.

    The arms of a segment are the rows from one of the `bounds` up to the next.
    """
    return table_of(_core.compare(column, bounds, is_control, lower_is_better, level))
