"""Charts of a table with a column of posteriors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from polars_bayes._base.arguments import IntoKeys, key_names, probability
from polars_bayes._base.columns import column
from polars_bayes._base.dtypes import require_numeric
from polars_bayes._data.opening import IntoFrame
from polars_bayes.expressions.queries import quantile
from polars_bayes.plots.arguments import posterior_table
from polars_bayes.plots.intervals import caterpillar, extremes, interval_title
from polars_bayes.plots.marks import (
    MAX_CURVES,
    MAX_MARKS,
    WIDTH,
    altair_module,
    area_chart,
    category_colour,
    key_labels,
    posterior_curves,
    sorted_labels,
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
        alt.Chart(table, width=WIDTH, height=300)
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


def plot_caterpillar(
    frame: IntoFrame,
    posterior: str,
    *,
    by: IntoKeys,
    top: int = 10,
    reference: float | None = None,
    level: float = 0.95,
) -> Chart:
    """The intervals of the `top` highest and lowest groups, which the columns `by` name.

    A grey row spans the means of the groups in between, and `reference` adds a vertical line.
    """
    names, tail = key_names(by), (1 - probability(level)) / 2
    if not names:
        raise ValueError("by must name the columns that tell the rows apart")
    table = posterior_table(frame, posterior, by=names)
    posteriors = table.select(posterior=column(posterior))
    own = pl.col("posterior").struct
    means = posteriors.select(own.field("mean")).to_series()
    if means.has_nulls():
        # Tails that are too heavy for a mean still leave a median.
        means = means.fill_null(posteriors.select(quantile("posterior", 0.5)).to_series())
    rows, omitted = extremes(means, top)
    labels = pl.Series(key_labels(table[rows], names), dtype=pl.String)
    if labels.is_duplicated().any():
        raise ValueError(
            f"more than one row is {labels.filter(labels.is_duplicated())[0]}; name every key in by"
        )
    shown = posteriors[rows].select(
        own.field("n"),
        mean=means.gather(rows),
        lower=quantile("posterior", tail),
        upper=quantile("posterior", 1 - tail),
        label=labels,
    )
    title = interval_title(posterior, level)
    chart: Chart = caterpillar(shown, omitted, reference, title, ", ".join(names))
    return chart


def _fit_one_axis(curves: pl.DataFrame) -> bool:
    """Whether every segment would fill a fair part of an axis that they all share."""
    span = pl.col("x").max() - pl.col("x").min()
    return bool(curves.select((3 * span.over("segment") >= span).all()).item())


def _arms(
    arms: pl.DataFrame, curves: pl.DataFrame, title: str | None, colour: Any, **size: int
) -> Any:
    own = pl.col("posterior").struct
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
    arms = pl.DataFrame(rows, schema_overrides={"arm": pl.String, "segment": pl.String})
    curves = posterior_curves(arms)
    colour = category_colour("arm", sorted_labels(table, [arm]), arm)
    if not names:
        whole: Chart = _arms(arms, curves, posterior, colour)
        return whole
    order = sorted_labels(table, names)
    columns, width, height = (3, 220, 140) if len(order) <= 9 else (5, 140, 60)
    panels = _arms(arms, curves, None, colour, width=width, height=height).facet(
        alt.Facet("segment:N", sort=order, title=f"{posterior} by {', '.join(names)}"),
        columns=columns,
    )
    x = "shared" if _fit_one_axis(curves) else "independent"
    chart: Chart = panels.resolve_scale(x=x, y="independent").resolve_axis(x="independent")
    return chart
