"""Exact quantiles of one variable, in memory that does not grow with its rows.

A histogram shows which bins hold the ranks that are wanted, and only those bins are read in full.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_bayes._native import Floats
from polars_bayes.formula.moments import Observations

_BINS = 4096

#: A range with more rows than this is split again, and not read in full.
HELD_ROWS = 100_000

_X = pl.col("x")


def quantiles(observations: Observations, inner: int) -> list[float]:
    """The least value, so many evenly spaced `inner` quantiles (R's type 7), and the greatest."""
    extent = observations.extent
    if not inner or extent.low == extent.high:
        return [extent.low] * (inner + 1) + [extent.high]
    # Counts that average less than one are scaled up, to leave observations to interpolate between.
    unit = min(extent.n / extent.rows, 1.0)
    places = (extent.n / unit - 1) * np.arange(1, inner + 1) / (inner + 1)
    below = np.floor(places)
    middles = (np.concatenate([below, below + 1]) + 0.5) * unit
    found = _values_at(observations, middles, extent.low, extent.high, extent.rows)
    lower, upper = found.reshape(2, inner)
    return [extent.low, *(lower + (places - below) * (upper - lower)).tolist(), extent.high]


def _tally(observations: Observations, is_wanted: pl.Expr, key: pl.Expr) -> pl.DataFrame:
    """`key, low, high, rows, count` of the wanted values, in order of their key."""
    rows = pl.len().cast(pl.Float64)
    count = rows if observations.counts is None else pl.col("count").sum()
    parts = observations.run(
        lambda frame: (
            frame.filter(is_wanted)
            .group_by(key=key)
            .agg(low=_X.min(), high=_X.max(), rows=rows, count=count)
        )
    )
    totals = (pl.col("low").min(), pl.col("high").max(), pl.col("rows", "count").sum())
    return parts.group_by("key").agg(totals).sort("key")


def _located(tally: pl.DataFrame, ranks: Floats) -> tuple[np.ndarray, Floats]:
    """The row of `tally` that holds each rank, and the rank within that row."""
    passed = np.concatenate([[0.0], np.cumsum(tally["count"].to_numpy())])
    rows = np.searchsorted(passed, ranks, "right").clip(1, tally.height) - 1
    return rows, ranks - passed[rows]


def _values_at(
    observations: Observations, ranks: Floats, low: float, high: float, rows: float
) -> Floats:
    """The values with so many observations below them, among the `rows` from `low` to `high`."""
    is_within = _X.is_between(low, high)
    if rows <= HELD_ROWS:
        return _read_in_full(observations, is_within, ranks)
    bin_of = ((_X - low) / (high - low) * _BINS).cast(pl.Int32, strict=False)
    bins = _tally(observations, is_within, bin_of)
    places, within = _located(bins, ranks)
    values = np.empty(len(ranks))
    small, passed = [], 0.0
    is_in_small = np.zeros(len(ranks), bool)
    for place in np.unique(places):
        own, is_own = bins.row(int(place), named=True), places == place
        if own["low"] == own["high"]:
            values[is_own] = own["low"]
        elif own["rows"] > HELD_ROWS:
            values[is_own] = _values_at(
                observations, within[is_own], own["low"], own["high"], own["rows"]
            )
        else:
            # The small bins are read together, so their ranks run on from one to the next.
            small.append(own["key"])
            within[is_own] += passed
            is_in_small |= is_own
            passed += own["count"]
    if small:
        is_wanted = is_within & bin_of.is_in(small)
        values[is_in_small] = _read_in_full(observations, is_wanted, within[is_in_small])
    return values


def _read_in_full(observations: Observations, is_wanted: pl.Expr, ranks: Floats) -> Floats:
    rows = observations.run(lambda frame: frame.filter(is_wanted)).sort("x")
    if observations.counts is None:
        rows = rows.with_columns(count=1.0)
    places, _ = _located(rows, ranks)
    return rows["x"].gather(places).to_numpy()
