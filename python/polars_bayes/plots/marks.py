"""What the charts are drawn with, and the limits on their size."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_bayes import _keys
from polars_bayes._base.optional import optional_module
from polars_bayes.expressions.queries import density, quantile

COLOURS = {"prior": "#e69f00", "scaled likelihood": "#56b4e9", "posterior": "#007a5e"}

#: Okabe and Ito's colours, which most people with a colour deficiency can tell apart.
PALETTE = ["#0072b2", "#e69f00", "#cc79a7", "#009e73", "#56b4e9", "#d55e00", "#000000", "#f0e442"]

WIDTH = 480

CURVE_POINTS = 201

#: The probability that a curve leaves out at each end.
_TAIL = 5e-4

MAX_CURVES = 200

MAX_MARKS = 2000

#: The most rows that Altair takes from a frame, unless its global settings are changed.
_MAX_ROWS = 5000

#: Curves are thinned to stay within those rows, but to no fewer points than this.
_FEWEST_POINTS = 25


def altair_module() -> Any:
    return optional_module("altair", "plot")


def points_per_curve(curves: int, wanted: int) -> int:
    """As many points as are `wanted`, if that keeps so many `curves` within Altair's limit."""
    return min(wanted, max(_MAX_ROWS // curves, _FEWEST_POINTS))


def chart_of(table: pl.DataFrame, **size: int) -> Any:
    """Altair's limit on rows applies to frames, and not to plain values."""
    data = table if table.height <= _MAX_ROWS else {"values": table.to_dicts()}
    return altair_module().Chart(data, **size)


def key_labels(table: pl.DataFrame, by: Sequence[str]) -> list[str]:
    """Each row's keys as one text."""
    keys = _keys.keys_of(table, by)
    return [", ".join(map(str, row)) for row in keys.iter_rows()]


def sorted_labels(table: pl.DataFrame, by: Sequence[str]) -> list[str]:
    """The labels of the distinct keys, in the order of their values and not of their text."""
    return key_labels(table[_keys.ranks(_keys.keys_of(table, by)).first_rows], by)


def posterior_curves(frame: pl.DataFrame) -> pl.DataFrame:
    """`x` and `density` along each row's `posterior`, beside the other columns."""
    low, high = quantile("posterior", _TAIL), quantile("posterior", 1 - _TAIL)
    points = points_per_curve(max(frame.height, 1), CURVE_POINTS)
    grid = frame.join(pl.DataFrame({"x": np.linspace(0, 1, points)}), how="cross")
    curves = grid.with_columns(x=low + (high - low) * pl.col("x"))
    curves = curves.with_columns(density=density("posterior", "x"))
    # A density with a pole is cut off, so that the rest of the chart stays readable.
    others = [name for name in frame.columns if name != "posterior"]
    ceiling = 1.5 * pl.col("density").quantile(0.985).over(others)
    return (
        curves.with_columns(pl.col("density").clip(upper_bound=ceiling))
        .drop("posterior")
        .drop_nulls()
    )


def area_chart(
    curves: pl.DataFrame, title: str | None, colour: Any, *, width: int = WIDTH, height: int = 260
) -> Any:
    alt = altair_module()
    x = alt.X("x:Q", title=title, scale=alt.Scale(zero=False, nice=False))
    area = chart_of(curves, width=width, height=height).mark_area(opacity=0.3, line=True)
    # Only the shape of a density matters, and a small panel has no room for its scale.
    axis = alt.Undefined if width == WIDTH else None
    return area.encode(x, alt.Y("density:Q", stack=None, axis=axis), colour)


def model_colour(names: Sequence[str]) -> Any:
    alt = altair_module()
    return alt.Color(
        "model:N", title=None, scale=alt.Scale(domain=names, range=[COLOURS[x] for x in names])
    )


def category_colour(
    field: str, values: Sequence[str], title: str | None, hidden: Collection[str] = ()
) -> Any:
    """A colour for each of the `values`. With a `title`, a legend lists those not `hidden`."""
    alt = altair_module()
    colours = {"range": PALETTE} if len(values) <= len(PALETTE) else {"scheme": "sinebow"}
    listed = [value for value in values if value not in hidden]
    legend = None if title is None else alt.Legend(title=title, symbolOpacity=1, values=listed)
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=values, **colours), legend=legend)


def reference_line(x: float) -> Any:
    alt = altair_module()
    line = alt.Chart(pl.DataFrame({"reference": [x]})).mark_rule(color="#555555", strokeDash=[4, 4])
    return line.encode(alt.X("reference:Q"))
