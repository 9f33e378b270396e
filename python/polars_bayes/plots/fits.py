"""Charts of a fit's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_bayes._base.messages import listed
from polars_bayes._base.terms import INTERCEPT, require_terms
from polars_bayes.plots.arguments import (
    chosen_terms,
    groupings_of,
    require_fit,
    require_ungrouped,
    split_results,
)
from polars_bayes.plots.intervals import caterpillar, extremes, interval_chart, interval_title
from polars_bayes.plots.marks import (
    CURVE_POINTS,
    altair_module,
    area_chart,
    key_labels,
    model_colour,
    points_per_curve,
    reference_line,
)
from polars_bayes.results.base import BaseFit
from polars_bayes.results.densities import density_curves

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart

#: The terms whose densities are drawn unless others are named.
_FIRST_TERMS = 12


def plot_coefficients(
    fit: BaseFit, terms: Sequence[str] | None = None, *, level: float = 0.95
) -> Chart:
    """The mean and interval of each coefficient, or of `terms`, against a line at zero.

    The intercept is in other units than the slopes, so it has an axis of its own.
    """
    require_ungrouped(fit)
    names = fit.terms if terms is None else chosen_terms(fit, terms)
    table = fit.summary(level).select("n", "mean", "lower", "upper", label="term")
    table = table.filter(pl.col("label").is_in(names))
    title = interval_title("coefficient", level)

    def panel(own: list[str], x_title: str | None) -> Any:
        is_own = altair_module().FieldOneOfPredicate(field="label", oneOf=own)
        return interval_chart(table, own, x_title, None).transform_filter(is_own)

    slopes = [name for name in names if name != INTERCEPT]
    chart: Chart = panel(slopes or names, title) + reference_line(0)
    if slopes and INTERCEPT in names:
        chart = altair_module().vconcat(panel([INTERCEPT], None), chart)
    return chart


def _effects(fit: Any, group: str | None, *, total: bool, level: float) -> pl.DataFrame:
    """Those of one grouping of a multilevel fit."""
    groupings = groupings_of(fit)
    if group is None and len(groupings) > 1:
        raise ValueError(f"group must name one of the fit's groupings: {listed(groupings)}")
    effects: pl.DataFrame = fit.effects(
        groupings[0] if group is None else group, total=total, level=level
    )
    return effects


def plot_groups(
    fit: BaseFit,
    term: str | None = None,
    *,
    group: str | None = None,
    total: bool = False,
    top: int = 10,
    reference: float | None = None,
    level: float = 0.95,
) -> Chart:
    """A caterpillar chart of the `top` highest and lowest groups by `term`, or by the last one.

    A multilevel fit shows the effects of its grouping `group`, against a line at zero; or with
    `total`, the fixed part added. `reference` puts a line at another value.
    """
    require_fit(fit)
    if groupings_of(fit):
        table = _effects(fit, group, total=total, level=level)
        reference = 0 if reference is None and not total else reference
    elif group is not None:
        raise ValueError("group is for a multilevel fit; leave it out")
    elif fit.by:
        table = fit.summary(level)
    else:
        raise ValueError("this chart is for a fit with by, or with effects; use plot_coefficients")
    keys, results = split_results(table)
    terms = results["term"].unique(maintain_order=True).to_list() or fit.terms
    term = terms[-1] if term is None else term
    if not isinstance(term, str):
        raise TypeError(f"term must be the name of one term, got {type(term).__name__}")
    require_terms([term], terms, "term")
    own = (results["term"] == term).arg_true()
    chosen, omitted = extremes(results["mean"].gather(own), top)
    rows = own.gather(chosen)
    labels = pl.Series(key_labels(keys[rows], keys.columns), dtype=pl.String)
    shown = results[rows].select("n", "mean", "lower", "upper", label=labels)
    title = interval_title(term, level)
    chart: Chart = caterpillar(shown, omitted, reference, title, ", ".join(keys.columns))
    return chart


def plot_prior_posterior(fit: BaseFit, terms: Sequence[str] | None = None) -> Chart:
    """The prior and posterior density of each term, or of `terms`."""
    require_ungrouped(fit)
    names = fit.terms[:_FIRST_TERMS] if terms is None else chosen_terms(fit, terms)
    curves = density_curves(fit, names, points_per_curve(2 * len(names), CURVE_POINTS))
    if not curves:
        raise ValueError(f"there is nothing to plot: {names} have no prior or posterior interval")
    areas = area_chart(
        pl.concat(curves), None, model_colour(["prior", "posterior"]), width=220, height=140
    )
    panels = areas.facet(altair_module().Facet("term:N", sort=list(names), title=None), columns=3)
    chart: Chart = panels.resolve_scale(x="independent", y="independent")
    return chart
