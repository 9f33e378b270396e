"""Rows of points and bars, and the caterpillar chart that they make."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_bayes._base.arguments import number
from polars_bayes.plots.marks import COLOURS, MAX_MARKS, WIDTH, altair_module, reference_line


class Omitted(NamedTuple):
    """The groups between the highest and the lowest."""

    groups: int
    least: float
    most: float


def interval_title(subject: str, level: float) -> str:
    return f"{subject} (mean and {100 * level:g}% interval)"


def interval_chart(
    table: pl.DataFrame, labels: list[str], x_title: str | None, y_title: str | None
) -> Any:
    """A point and a bar for each of the `labels` in `table`, from top to bottom."""
    alt = altair_module()
    # Without a domain, a label that has no bar would move to the end, or vanish.
    y = alt.Y("label:N", scale=alt.Scale(domain=labels), title=y_title)
    base = alt.Chart(table, width=WIDTH).encode(y=y)
    x = alt.X("lower:Q", title=x_title, scale=alt.Scale(zero=False))
    bars = base.mark_rule(color=COLOURS["posterior"], strokeWidth=2).encode(x, alt.X2("upper:Q"))
    tooltip = list(map(alt.Tooltip, ["label:N", "n:Q", "mean:Q", "lower:Q", "upper:Q"]))
    dots = base.mark_circle(color="black", size=45, opacity=1)
    return bars + dots.encode(alt.X("mean:Q"), tooltip=tooltip)


def extremes(means: pl.Series, top: int) -> tuple[pl.Series, Omitted | None]:
    """The rows of the `top` highest and lowest finite `means`, from the highest, and the rest."""
    if isinstance(top, bool) or not isinstance(top, Integral) or not 1 <= top <= MAX_MARKS // 2:
        raise ValueError(f"top must be a whole number from 1 to {MAX_MARKS // 2}, got {top!r}")
    rows = means.is_finite().arg_true()
    values = means.gather(rows).to_numpy()
    chosen, omitted = np.arange(len(values)), None
    if len(values) > 2 * top:
        order = np.argpartition(values, [top, -top - 1])
        chosen = np.sort([*order[:top], *order[-top:]])
        omitted = Omitted(len(values) - 2 * top, values[order[top]], values[order[-top - 1]])
    return rows.gather(chosen[np.argsort(-values[chosen], kind="stable")]), omitted


def caterpillar(
    table: pl.DataFrame,
    omitted: Omitted | None,
    reference: float | None,
    x_title: str,
    y_title: str,
) -> Any:
    """The intervals of `table`, with a grey row halfway down for the means that are `omitted`."""
    alt = altair_module()
    labels = table["label"].to_list()
    behind = []
    if omitted is not None:
        label = f"... {omitted.groups:,} more"
        labels.insert(table.height // 2, label)
        middle = pl.DataFrame({"label": [label], "least": [omitted.least], "most": [omitted.most]})
        band = alt.Chart(middle).mark_rule(color="#c8c8c8", strokeWidth=9)
        behind.append(band.encode(alt.Y("label:N"), alt.X("least:Q"), alt.X2("most:Q")))
    if reference is not None:
        if not math.isfinite(number(reference, "reference")):
            raise ValueError(f"reference must be finite, got {reference!r}")
        behind.append(reference_line(float(reference)))
    return alt.layer(interval_chart(table, labels, x_title, y_title), *behind)
