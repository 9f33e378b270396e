"""Charts of a table with a column of posteriors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._base.columns import column
from polars_bayes._base.dtypes import require_numeric
from polars_bayes._data.opening import IntoFrame
from polars_bayes.plots.arguments import posterior_table
from polars_bayes.plots.marks import (
    MAX_CURVES,
    MAX_MARKS,
    altair_module,
    area_chart,
    key_labels,
    posterior_curves,
)

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart


def plot_shrinkage(frame: IntoFrame, posterior: str, *, raw: str) -> Chart:
    """Each group's `raw` estimate against its pooled mean, coloured by its number of rows."""
    table = posterior_table(frame, posterior, raw=[raw])
    require_numeric(raw, table.get_column(raw).dtype)
    alt = altair_module()
    own = column(posterior).struct
    table = table.select(
        raw=column(raw).cast(pl.Float64), pooled=own.field("mean"), n=own.field("n")
    )
    table = table.filter(pl.col("raw").is_finite(), pl.col("pooled").is_finite(), pl.col("n") > 0)
    table = table.sort("raw", "pooled")
    if table.height > MAX_MARKS:
        table = table[np.linspace(0, table.height - 1, MAX_MARKS).astype(int)]
    free = alt.Scale(zero=False)
    points = (
        alt.Chart(table, width=480, height=300)
        .mark_circle(opacity=0.7)
        .encode(
            alt.X("raw:Q", title="raw estimate", scale=free),
            alt.Y("pooled:Q", title="pooled estimate", scale=free),
            alt.Color("n:Q", title="rows", scale=alt.Scale(type="log", scheme="viridis")),
        )
    )
    ends = pl.DataFrame({"pooled": [table["pooled"].min(), table["pooled"].max()]})
    diagonal = (
        alt.Chart(ends)
        .mark_line(color="grey", strokeDash=[4, 4])
        .encode(alt.X("pooled:Q"), alt.Y("pooled:Q"))
    )
    chart: Chart = points + diagonal
    return chart


def _arms(arms: pl.DataFrame, title: str, colour: Any, size: Mapping[str, int]) -> Any:
    own = pl.col("posterior").struct
    curves = posterior_curves(arms)
    is_exact = own.field("mean").is_finite() & own.field("sd").is_null()
    exact = arms.filter(is_exact).select("arm", "segment", x=own.field("mean"))
    if exact.is_empty():
        return area_chart(curves, title, colour, **size)
    # The layers of a faceted chart must share one table.
    areas = area_chart(pl.concat([curves, exact], how="diagonal"), title, colour, **size)
    lines = areas.mark_rule(strokeWidth=2)
    lines.encoding.y = altair_module().Undefined
    has_density = "isValid(datum.density)"
    return areas.transform_filter(has_density) + lines.transform_filter(f"!{has_density}")


def plot_arms(frame: IntoFrame, posterior: str, *, arm: str, by: IntoKeys = None) -> Chart:
    """The density of each arm's posterior, in a panel for each segment of `by`.

    An arm with an estimate but no interval is a vertical line.
    """
    alt = altair_module()
    names = key_names(by)
    table = posterior_table(frame, posterior, arm=[arm], by=names)
    if table.height > MAX_CURVES:
        raise ValueError(
            f"frame has {table.height:,} rows; filter it to at most {MAX_CURVES} curves"
        )
    segments = key_labels(table, names) if names else [""] * table.height
    rows = {
        "arm": key_labels(table, [arm]),
        "segment": segments,
        "posterior": table.get_column(posterior),
    }
    size = {"width": 220, "height": 140} if names else {}
    arms = _arms(pl.DataFrame(rows), posterior, alt.Color("arm:N", title=arm), size)
    if not names:
        whole: Chart = arms
        return whole
    panels = arms.facet(alt.Facet("segment:N", title=", ".join(names)), columns=3)
    chart: Chart = panels.resolve_scale(y="independent")
    return chart
