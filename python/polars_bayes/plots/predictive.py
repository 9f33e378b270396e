"""The observed response against data sets simulated from a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes._base.draws import Seed, draw_count, seed_value
from polars_bayes._data.opening import IntoFrame
from polars_bayes.plots.arguments import require_fit
from polars_bayes.plots.marks import WIDTH, altair_module, chart_of, points_per_curve
from polars_bayes.results.base import BaseFit
from polars_bayes.results.replication import Replicator

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart


#: The points along each data set's curve.
_QUANTILES = 101

#: A blue that lets the curves beneath it show.
_SIMULATED = "rgba(86, 180, 233, 0.45)"


def plot_predictive_check(
    fit: BaseFit, data: IntoFrame, *, n: int = 30, seed: Seed = None
) -> Chart:
    """The distribution of the response in `data`, over those of `n` simulated data sets."""
    require_fit(fit)
    alt = altair_module()
    replicator = Replicator(fit, data)
    observed = replicator.observed
    count = draw_count(n, _QUANTILES)
    rng = np.random.default_rng(seed_value(seed))
    is_usable = np.isfinite(observed) & np.isfinite(replicator.simulate(rng))
    if not is_usable.any():
        raise ValueError(
            "data has no usable rows that the fit can simulate: each has a null or NaN, or is in "
            "a group with no interval, as fit.status() shows"
        )
    usable = int(is_usable.sum())
    shares = np.linspace(0, 1, min(points_per_curve(count + 1, _QUANTILES), usable))
    places = shares * (usable - 1)
    nearest = np.unique([np.floor(places), np.ceil(places)]).astype(int)

    def quantiles(values: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
        # Sorting is several times faster than the selections of `np.quantile`.
        ordered = np.sort(values if usable == len(values) else values[is_usable])
        return np.asarray(np.interp(places, nearest, ordered[nearest]))

    # One data set at a time, so that memory does not grow with n.
    curves = [quantiles(replicator.simulate(rng)) for _ in range(count)]
    lines = pl.DataFrame(
        {
            "x": np.concatenate([*curves, quantiles(observed)]),
            "share": np.tile(shares, n + 1),
            "set": np.repeat(np.arange(n + 1), len(shares)),
            "source": np.repeat(["simulated"] * n + ["observed"], len(shares)),
        }
    )

    sources, colours = ["observed", "simulated"], ["black", _SIMULATED]
    chart: Chart = (
        chart_of(lines, width=WIDTH, height=260)
        .mark_line(strokeWidth=1.5)
        .encode(
            alt.X("x:Q", title=replicator.response_name, scale=alt.Scale(zero=False)),
            alt.Y("share:Q", title="share of rows below"),
            alt.Color("source:N", title=None, scale=alt.Scale(domain=sources, range=colours)),
            alt.Detail("set:N"),
        )
    )
    return chart
