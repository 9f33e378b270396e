"""One conjugate update as a prior, a scaled likelihood and a posterior, as in bayesrules."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from polars_bayes.compat import bayesrules
from polars_bayes.plots.marks import COLOURS, area_chart, model_colour, posterior_curves

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart


def _plot_update(
    update: bayesrules.Update, prior: bool, likelihood: bool, posterior: bool
) -> Chart:
    rows = update.posteriors()
    if update.n:
        scaled = (
            update.posteriors(update.vague).tail(1).with_columns(model=pl.lit("scaled likelihood"))
        )
        rows = pl.concat([rows, scaled])
    wanted = zip(COLOURS, (prior, likelihood, posterior), strict=True)
    names = [name for name, is_shown in wanted if is_shown and name in rows["model"]]
    if not names:
        raise ValueError("there is nothing to plot: switch on prior, likelihood or posterior")
    curves = posterior_curves(rows.filter(pl.col("model").is_in(names)))
    chart: Chart = area_chart(curves, update.parameter, model_colour(names))
    return chart


def plot_normal_normal(
    mean: float,
    sd: float,
    sigma: float | None = None,
    y_bar: float | None = None,
    n: float | None = None,
    *,
    prior: bool = True,
    likelihood: bool = True,
    posterior: bool = True,
) -> Chart:
    """The prior, scaled likelihood and posterior of `summarize_normal_normal`."""
    return _plot_update(
        bayesrules.normal_normal(mean, sd, sigma, y_bar, n), prior, likelihood, posterior
    )


def plot_beta_binomial(
    alpha: float,
    beta: float,
    y: float | None = None,
    n: float | None = None,
    *,
    prior: bool = True,
    likelihood: bool = True,
    posterior: bool = True,
) -> Chart:
    """The prior, scaled likelihood and posterior of `summarize_beta_binomial`."""
    return _plot_update(bayesrules.beta_binomial(alpha, beta, y, n), prior, likelihood, posterior)


def plot_gamma_poisson(
    shape: float,
    rate: float,
    sum_y: float | None = None,
    n: float | None = None,
    *,
    prior: bool = True,
    likelihood: bool = True,
    posterior: bool = True,
) -> Chart:
    """The prior, scaled likelihood and posterior of `summarize_gamma_poisson`."""
    return _plot_update(
        bayesrules.gamma_poisson(shape, rate, sum_y, n), prior, likelihood, posterior
    )
