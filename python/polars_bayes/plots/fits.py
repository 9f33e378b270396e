"""Charts of a fit's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from polars_bayes._base.terms import require_terms
from polars_bayes.plots.arguments import require_fit, require_ungrouped
from polars_bayes.plots.marks import (
    CURVE_POINTS,
    MAX_CURVES,
    MAX_MARKS,
    altair_module,
    area_chart,
    interval_chart,
    key_labels,
    model_colour,
    points_per_curve,
)
from polars_bayes.results.base import BaseFit
from polars_bayes.results.densities import density_curves

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart


def plot_coefficients(fit: BaseFit, *, level: float = 0.95) -> Chart:
    """Each coefficient's mean and interval, against a line at zero."""
    require_ungrouped(fit)
    alt = altair_module()
    table = fit.summary(level).select("n", "mean", "lower", "upper", label="term")
    zero = (
        alt.Chart(table.head(1)).mark_rule(color="grey", strokeDash=[4, 4]).encode(x=alt.datum(0))
    )
    chart: Chart = interval_chart(table, "coefficient", None, level) + zero
    return chart


def plot_groups(
    fit: BaseFit, term: str | None = None, *, top: int = 10, level: float = 0.95
) -> Chart:
    """A caterpillar chart of the `top` highest and lowest groups by `term`, or by the last one."""
    require_fit(fit)
    if not fit.by:
        raise ValueError("this chart is for a fit with by; use plot_coefficients")
    term = fit.terms[-1] if term is None else term
    if not isinstance(term, str):
        raise TypeError(f"term must be the name of one term, got {type(term).__name__}")
    require_terms([term], fit.terms, "term")
    if not isinstance(top, Integral) or top not in range(1, MAX_MARKS // 2 + 1):
        raise ValueError(f"top must be a whole number from 1 to {MAX_MARKS // 2}, got {top!r}")
    ranked = fit.summary(level).filter(pl.col("term") == term, pl.col("mean").is_finite())
    if ranked.height > 2 * top:
        order = np.argpartition(ranked["mean"].to_numpy(), [top, -top])
        ranked = ranked[np.sort([*order[:top], *order[-top:]])]
    ranked = ranked.sort("mean", descending=True)
    table = ranked.select(
        "n", "mean", "lower", "upper", label=pl.Series(key_labels(ranked, fit.by))
    )
    chart: Chart = interval_chart(table, term, ", ".join(fit.by), level)
    return chart


def plot_prior_posterior(fit: BaseFit, terms: Sequence[str] | None = None) -> Chart:
    """The prior and posterior density of each term, or of `terms`."""
    require_ungrouped(fit)
    if terms is None:
        terms = fit.terms[: MAX_CURVES // 2]
    names = [terms] if isinstance(terms, str) else list(dict.fromkeys(terms))
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"terms must name one or more terms, got {terms!r}")
    require_terms(names, fit.terms, "terms")
    curves = density_curves(fit, names, points_per_curve(2 * len(names), CURVE_POINTS))
    if not curves:
        raise ValueError(f"there is nothing to plot: {names} have no prior or posterior interval")
    areas = area_chart(
        pl.concat(curves), None, model_colour(["prior", "posterior"]), width=220, height=140
    )
    panels = areas.facet(altair_module().Facet("term:N", sort=list(names), title=None), columns=3)
    chart: Chart = panels.resolve_scale(x="independent", y="independent")
    return chart
