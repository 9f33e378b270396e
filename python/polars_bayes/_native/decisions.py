"""Decisions among the rows of a posterior column."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from polars_bayes import _core
from polars_bayes._native.tables import Table, table_of


class CompareOptions(NamedTuple):
    lower_is_better: bool
    level: float
    is_relative: bool
    margin: float | None


def compare(
    column: pl.Series, bounds: list[int], is_control: list[bool], options: CompareOptions
) -> Table:
    """`prob_best, expected_loss`, and against the control `prob_beats_control, mean, lower, upper`.

    If asked, `lift, lift_lower, lift_upper` and `prob_equivalent` follow. The arms of a segment are
    the rows from one of the `bounds` up to the next.
    """
    return table_of(_core.compare(column, bounds, is_control, options))


def rank(
    column: pl.Series, bounds: list[int], *, top: float, lower_is_better: bool, level: float
) -> Table:
    """`rank, rank_lower, rank_upper, prob_top`, in segments as for `compare`.

    `top` is a number of groups if it is an `int`, and otherwise a share of them.
    """
    return table_of(_core.rank(column, bounds, top, lower_is_better, level))


def require_posteriors(column: pl.Series) -> None:
    """Raises a TypeError unless `column` holds posteriors."""
    _core.require_posteriors(column.clear())
