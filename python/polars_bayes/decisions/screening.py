"""Picks out the groups that are beyond a threshold, at a stated rate of false discoveries."""

from __future__ import annotations

import math

import polars as pl

from polars_bayes._base.arguments import IntoKeys, key_names, number, probability
from polars_bayes._data.opening import IntoFrame
from polars_bayes._native import decisions
from polars_bayes.decisions.tables import segment_ids, whole_table
from polars_bayes.expressions.queries import prob_above, prob_below


def _prob_false(column: str, above: float | None, below: float | None) -> pl.Expr:
    if (above is None) == (below is None):
        raise ValueError(
            "give either above or below, the threshold that a discovery passes; to look both ways, "
            "call discoveries once for each"
        )
    argument, value = ("below", below) if above is None else ("above", above)
    threshold = number(value, argument)
    if not math.isfinite(threshold):
        raise ValueError(f"{argument} must be finite, got {value!r}")
    return (prob_above if above is None else prob_below)(column, threshold)


def discoveries(
    frame: IntoFrame,
    column: str,
    *,
    above: float | None = None,
    below: float | None = None,
    fdr: float = 0.05,
    by: IntoKeys = None,
) -> pl.DataFrame:
    """The rows of `frame` whose posteriors in `column` are `above`, or `below`, a threshold.

    A row's `prob_false` is the probability that it is not. Within each `by`, the result holds the
    most rows whose mean `prob_false` is at most `fdr`, with the surest first. That mean is the
    expected share of false discoveries if the prior describes the groups, as a learned one does.
    """
    names = key_names(by)
    prob_false, rate = _prob_false(column, above, below), probability(fdr, "fdr")
    table = whole_table(frame, column, names, ["prob_false"])
    decisions.require_posteriors(table.get_column(column))
    rows = table.select(prob_false.alias("prob_false")).with_row_index("row")
    rows = rows.with_columns(segment=segment_ids(table, names) if names else 0)
    rows = rows.filter(pl.col("prob_false").is_finite()).sort("segment", "prob_false", "row")
    excess = (pl.col("prob_false") - rate).cum_sum()
    chosen = rows.filter((excess.over("segment") if names else excess) <= 0)
    return table[chosen["row"]].hstack([chosen["prob_false"]])
