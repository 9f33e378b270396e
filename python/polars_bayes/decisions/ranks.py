"""Ranks the groups of a posterior column."""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from polars_bayes._base.arguments import IntoKeys, key_names, number, probability
from polars_bayes._data.opening import IntoFrame
from polars_bayes._native import decisions
from polars_bayes.decisions.tables import gathered, segment_ids, whole_table

_COLUMNS = ("rank", "rank_lower", "rank_upper", "prob_top")

#: More groups than a frame can hold.
_ALL = 1 << 32


def _top_size(top: float) -> float:
    """`top` as a float if it is a share, and as an int if it is a number of groups."""
    size = number(top, "top")
    if 0 < size < 1:
        return size
    if size == 1 and isinstance(top, float | np.floating):
        raise ValueError(
            "top=1.0 could mean one group or all of them; write top=1 for the best one"
        )
    if not (1 <= size < math.inf and size.is_integer()):
        raise ValueError(
            f"top must be a share between 0 and 1, or a whole number of groups, got {top!r}"
        )
    return min(int(size), _ALL)


def rank(
    frame: IntoFrame,
    column: str,
    *,
    by: IntoKeys = None,
    top: float = 0.1,
    lower_is_better: bool = False,
    level: float = 0.95,
) -> pl.DataFrame:
    """`frame`, in its own order, with the rank of each posterior in `column` within its `by`.

    `rank` is the expected rank, where 1 is the best, and `rank_lower` to `rank_upper` is its
    interval. `prob_top` is the probability of being among the best `top`: a number of groups, or a
    share of them, which is rounded down but is at least one group.

    The rows are taken to be independent. One with no posterior gets nulls, and is not counted.
    """
    names = key_names(by)
    size, share = _top_size(top), probability(level)
    table = whole_table(frame, column, names, _COLUMNS)
    posteriors, bounds = table.get_column(column), [0, table.height]
    if names:
        ids = segment_ids(table, names).to_numpy()
        order = pl.Series(np.argsort(ids, kind="stable"))
        posteriors = gathered(posteriors, order)
        bounds = [0, *np.bincount(ids).cumsum().tolist()]
    ranks = decisions.rank(
        posteriors, bounds, top=size, lower_is_better=bool(lower_is_better), level=share
    )
    results = pl.DataFrame(ranks)
    return table.hstack(results[order.arg_sort()] if names else results)
