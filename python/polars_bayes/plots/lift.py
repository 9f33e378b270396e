"""What each arm gains over its control, segment by segment."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes.decisions.arms import checked_margin
from polars_bayes.plots.arguments import require_names
from polars_bayes.plots.marks import (
    MAX_MARKS,
    WIDTH,
    altair_module,
    category_colour,
    key_labels,
    reference_line,
    sorted_labels,
)

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart

_LIFT = ("lift", "lift_lower", "lift_upper")
_DIFFERENCE = ("mean", "lower", "upper")


def plot_lift(
    comparison: IntoFrame, *, arm: str, by: IntoKeys = None, margin: float | None = None
) -> Chart:
    """The intervals in a result of `compare`, with a row for each segment of `by`, in its order.

    It draws the lift if that was asked for, and otherwise the difference. A `margin` is shaded.
    """
    alt = altair_module()
    names, margin = key_names(by), checked_margin(margin)
    require_names(arm=[arm])
    source = as_source(comparison, "comparison")
    if "prob_beats_control" not in source.schema:
        raise ValueError("comparison must be a result of compare() with a control")
    is_relative = all(name in source.schema for name in _LIFT)
    columns = _LIFT if is_relative else _DIFFERENCE
    table = source.collect([*names, arm, *columns])
    if table.height > MAX_MARKS:
        raise ValueError(
            f"comparison has {table.height:,} rows; filter it to at most {MAX_MARKS:,}"
        )
    rows = pl.DataFrame(
        {
            "arm": key_labels(table, [arm]),
            "segment": key_labels(table, names or [arm]),
            **{
                own: table[name]
                for own, name in zip(("centre", "lower", "upper"), columns, strict=True)
            },
        }
    )
    if rows.select("arm", "segment").is_duplicated().any():
        raise ValueError("an arm has several rows in one segment; name every key in by")
    # That leaves out the control, but not a segment in which the other arms have no answer.
    rows = rows.filter(pl.col("lower").is_not_null().any().over("arm"))
    arms = rows["arm"].unique(maintain_order=True).to_list()
    segments = rows["segment"].unique(maintain_order=True).to_list()
    # The control keeps its colour, so that each arm has the one that `plot_arms` gives it.
    every_arm = sorted_labels(table, [arm])
    colour = category_colour("arm", every_arm, arm if names else None, {*every_arm} - {*arms})

    order = alt.Scale(domain=segments, paddingInner=0.45)
    y = alt.Y("segment:N", scale=order, title=", ".join(names) or arm)
    base = alt.Chart(rows, width=WIDTH).encode(y, colour)
    if names and len(arms) > 1:
        offset = alt.YOffset("arm:N", scale=alt.Scale(domain=arms))
        base = base.encode(offset).properties(height=alt.Step(8))
    x = alt.X(
        "lower:Q",
        title="lift over the control" if is_relative else "difference from the control",
        axis=alt.Axis(format="+~%") if is_relative else alt.Undefined,
    )
    tooltip = list(map(alt.Tooltip, ["segment:N", "arm:N", "centre:Q", "lower:Q", "upper:Q"]))
    layers = [
        base.mark_rule(strokeWidth=2).encode(x, alt.X2("upper:Q")),
        base.mark_circle(size=55, opacity=1).encode(alt.X("centre:Q"), tooltip=tooltip),
        reference_line(0),
    ]
    if margin is not None:
        band = alt.Chart(pl.DataFrame({"lower": [-margin], "upper": [margin]}))
        layers.insert(0, band.mark_rect(color="grey", opacity=0.15).encode(x, alt.X2("upper:Q")))
    chart: Chart = alt.layer(*layers)
    return chart
