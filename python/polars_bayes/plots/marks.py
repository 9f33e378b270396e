"""What the charts are drawn with, and the limits on their size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_bayes import _keys
from polars_bayes._base.optional import optional_module
from polars_bayes.expressions.queries import density, quantile

COLOURS = {"prior": "#e69f00", "scaled likelihood": "#56b4e9", "posterior": "#007a5e"}

CURVE_POINTS = 201

#: The probability that a curve leaves out at each end.
_TAIL = 5e-4

MAX_CURVES = 24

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


def posterior_curves(frame: pl.DataFrame) -> pl.DataFrame:
    """`x` and `density` along each row's `posterior`, beside the other columns."""
    low, high = quantile("posterior", _TAIL), quantile("posterior", 1 - _TAIL)
    grid = frame.join(pl.DataFrame({"x": np.linspace(0, 1, CURVE_POINTS)}), how="cross")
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
    curves: pl.DataFrame, title: str | None, colour: Any, *, width: int = 480, height: int = 260
) -> Any:
    alt = altair_module()
    x = alt.X("x:Q", title=title, scale=alt.Scale(zero=False, nice=False))
    area = chart_of(curves, width=width, height=height).mark_area(opacity=0.45, line=True)
    return area.encode(x, alt.Y("density:Q", stack=None), colour)


def model_colour(names: Sequence[str]) -> Any:
    alt = altair_module()
    return alt.Color(
        "model:N", title=None, scale=alt.Scale(domain=names, range=[COLOURS[x] for x in names])
    )


def interval_chart(table: pl.DataFrame, x_title: str, y_title: str | None, level: float) -> Any:
    """A point and a bar for each `label`, from top to bottom."""
    alt = altair_module()
    # Without a domain, a label that has no bar would move to the end, or vanish.
    order = alt.Scale(domain=table["label"].to_list())
    base = chart_of(table, width=480).encode(y=alt.Y("label:N", scale=order, title=y_title))
    x = alt.X(
        "lower:Q",
        title=f"{x_title} (mean and {100 * level:g}% interval)",
        scale=alt.Scale(zero=False),
    )
    bars = base.mark_rule(color=COLOURS["posterior"], strokeWidth=2).encode(x, alt.X2("upper:Q"))
    tooltip = list(map(alt.Tooltip, ["label:N", "n:Q", "mean:Q", "lower:Q", "upper:Q"]))
    dots = base.mark_circle(color="black", size=45, opacity=1)
    return bars + dots.encode(alt.X("mean:Q"), tooltip=tooltip)
