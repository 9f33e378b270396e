"""Altair charts. They need the `plot` extra, and hold only the points that they draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _keys
from polars_bayes._base.arguments import (
    IntoKeys,
    Seed,
    column,
    draw_count,
    key_names,
    optional_module,
    require_numeric,
    seed_value,
)
from polars_bayes._data.opening import IntoFrame, as_source, collected
from polars_bayes.compat import bayesrules
from polars_bayes.expressions.posteriors import quantile, query
from polars_bayes.priors.matching import require_terms
from polars_bayes.results import new_rows
from polars_bayes.results.linear import checks
from polars_bayes.results.linear.fit import Fit

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart

_COLOURS = {"prior": "#e69f00", "scaled likelihood": "#56b4e9", "posterior": "#007a5e"}
_POINTS = 201
_TAIL = 5e-4
_MAX_CURVES = 24
_MAX_MARKS = 2000

#: The most rows that Altair takes from a frame, unless its global settings are changed.
_MAX_ROWS = 5000

#: Curves are thinned to stay within those rows, but to no fewer points than this.
_FEWEST_POINTS = 25


def _altair() -> Any:
    return optional_module("altair", "plot")


def _points(curves: int, wanted: int) -> int:
    return min(wanted, max(_MAX_ROWS // curves, _FEWEST_POINTS))


def _chart(table: pl.DataFrame, **size: int) -> Any:
    """Altair's limit on rows applies to frames, and not to plain values."""
    data = table if table.height <= _MAX_ROWS else {"values": table.to_dicts()}
    return _altair().Chart(data, **size)


def _labels(keys: pl.DataFrame) -> list[str]:
    return [", ".join(map(str, row)) for row in keys.iter_rows()]


def _densities(frame: pl.DataFrame) -> pl.DataFrame:
    """`x` and `density` along each row's `posterior`, beside the other columns."""
    low, high = quantile("posterior", _TAIL), quantile("posterior", 1 - _TAIL)
    grid = frame.join(pl.DataFrame({"x": np.linspace(0, 1, _POINTS)}), how="cross")
    curves = grid.with_columns(x=low + (high - low) * pl.col("x"))
    curves = curves.with_columns(density=query("posterior", "density", "x", "x"))
    # A density with a pole is cut off, so that the rest of the chart stays readable.
    others = [name for name in frame.columns if name != "posterior"]
    ceiling = 1.5 * pl.col("density").quantile(0.985).over(others)
    return (
        curves.with_columns(pl.col("density").clip(upper_bound=ceiling))
        .drop("posterior")
        .drop_nulls()
    )


def _areas(
    curves: pl.DataFrame, title: str | None, colour: Any, *, width: int = 480, height: int = 260
) -> Any:
    alt = _altair()
    x = alt.X("x:Q", title=title, scale=alt.Scale(zero=False, nice=False))
    area = _chart(curves, width=width, height=height).mark_area(opacity=0.45, line=True)
    return area.encode(x, alt.Y("density:Q", stack=None), colour)


def _model_colour(names: Sequence[str]) -> Any:
    alt = _altair()
    return alt.Color(
        "model:N", title=None, scale=alt.Scale(domain=names, range=[_COLOURS[x] for x in names])
    )


def _plot_update(
    update: bayesrules.Update, prior: bool, likelihood: bool, posterior: bool
) -> Chart:
    rows = update.posteriors()
    if update.n:
        scaled = (
            update.posteriors(update.vague).tail(1).with_columns(model=pl.lit("scaled likelihood"))
        )
        rows = pl.concat([rows, scaled])
    wanted = zip(_COLOURS, (prior, likelihood, posterior), strict=True)
    names = [name for name, is_shown in wanted if is_shown and name in rows["model"]]
    if not names:
        raise ValueError("there is nothing to plot: switch on prior, likelihood or posterior")
    curves = _densities(rows.filter(pl.col("model").is_in(names)))
    chart: Chart = _areas(curves, update.parameter, _model_colour(names))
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


def _intervals(table: pl.DataFrame, x_title: str, y_title: str | None, level: float) -> Any:
    """A point and a bar for each `label`, from top to bottom."""
    alt = _altair()
    # Without a domain, a label that has no bar would move to the end, or vanish.
    order = alt.Scale(domain=table["label"].to_list())
    base = _chart(table, width=480).encode(y=alt.Y("label:N", scale=order, title=y_title))
    x = alt.X(
        "lower:Q",
        title=f"{x_title} (mean and {100 * level:g}% interval)",
        scale=alt.Scale(zero=False),
    )
    bars = base.mark_rule(color=_COLOURS["posterior"], strokeWidth=2).encode(x, alt.X2("upper:Q"))
    tooltip = list(map(alt.Tooltip, ["label:N", "n:Q", "mean:Q", "lower:Q", "upper:Q"]))
    dots = base.mark_circle(color="black", size=45, opacity=1)
    return bars + dots.encode(alt.X("mean:Q"), tooltip=tooltip)


def _require_fit(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise TypeError(
            f"fit must be a result of lmb(), got {type(fit).__name__}; fit a model first, as in "
            "lmb('y ~ 1', data, by='group'). For a table of posteriors, use plot_shrinkage or "
            "plot_arms"
        )


def _posterior_table(frame: IntoFrame, posterior: str, **others: Sequence[str]) -> pl.DataFrame:
    """The column `posterior` of `frame`, and those that `others` lists by argument."""
    if isinstance(frame, Fit):
        raise TypeError(
            "frame must be a table with a column from posterior(), got a fit; "
            "for a fit, use plot_groups or plot_coefficients"
        )
    names = []
    for argument, listed in {"posterior": [posterior], **others}.items():
        for name in listed:
            if not isinstance(name, str):
                raise TypeError(f"{argument} must be a column name, got {type(name).__name__}")
            names.append(name)
    table = collected(frame, names, "frame")
    dtype = table.get_column(posterior).dtype
    if not isinstance(dtype, pl.Struct) or not {"n", "mean", "sd"} <= set(dtype.to_schema()):
        raise TypeError(
            f"column '{posterior}' must hold posteriors, got {dtype}; make them with "
            "group_by(...).agg(posterior(...)), and do not unnest them"
        )
    return table


def _require_ungrouped(fit: Fit) -> None:
    _require_fit(fit)
    if fit.by:
        raise ValueError("this chart is for a fit without by; use plot_groups, or fit one group")


def plot_coefficients(fit: Fit, *, level: float = 0.95) -> Chart:
    """Each coefficient's mean and interval, against a line at zero."""
    _require_ungrouped(fit)
    alt, table = _altair(), fit.summary(level).select("n", "mean", "lower", "upper", label="term")
    zero = (
        alt.Chart(table.head(1)).mark_rule(color="grey", strokeDash=[4, 4]).encode(x=alt.datum(0))
    )
    chart: Chart = _intervals(table, "coefficient", None, level) + zero
    return chart


def plot_groups(fit: Fit, term: str | None = None, *, top: int = 10, level: float = 0.95) -> Chart:
    """A caterpillar chart of the `top` highest and lowest groups by `term`, or by the last one."""
    _require_fit(fit)
    if not fit.by:
        raise ValueError("this chart is for a fit with by; use plot_coefficients")
    term = fit.terms[-1] if term is None else term
    if not isinstance(term, str):
        raise TypeError(f"term must be the name of one term, got {type(term).__name__}")
    require_terms([term], fit.terms, "term")
    if not isinstance(top, Integral) or top not in range(1, _MAX_MARKS // 2 + 1):
        raise ValueError(f"top must be a whole number from 1 to {_MAX_MARKS // 2}, got {top!r}")
    ranked = fit.summary(level).filter(pl.col("term") == term, pl.col("mean").is_finite())
    if ranked.height > 2 * top:
        order = np.argpartition(ranked["mean"].to_numpy(), [top, -top])
        ranked = ranked[np.sort([*order[:top], *order[-top:]])]
    ranked = ranked.sort("mean", descending=True)
    table = ranked.select(
        "n", "mean", "lower", "upper", label=pl.Series(_labels(_keys.keys_of(ranked, fit.by)))
    )
    chart: Chart = _intervals(table, term, ", ".join(fit.by), level)
    return chart


def plot_prior_posterior(fit: Fit, terms: Sequence[str] | None = None) -> Chart:
    """The prior and posterior density of each term, or of `terms`."""
    _require_ungrouped(fit)
    if terms is None:
        terms = fit.terms[: _MAX_CURVES // 2]
    names = [terms] if isinstance(terms, str) else list(dict.fromkeys(terms))
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"terms must name one or more terms, got {terms!r}")
    require_terms(names, fit.terms, "terms")
    points, curves = _points(2 * len(names), _POINTS), []
    for model, source in (("prior", checks.prior_alone(fit)), ("posterior", fit._model)):
        lower, upper = source.summary(0.995)[3:]
        for term in names:
            index = fit.terms.index(term)
            if lower[index] is None or upper[index] is None:
                continue
            x = np.linspace(lower[index], upper[index], points)
            weights = np.tile(np.eye(1, len(fit.terms), index)[0], points)
            (density,) = source.densities((weights, x.tolist()))
            curves.append(pl.DataFrame({"term": term, "model": model, "x": x, "density": density}))
    if not curves:
        raise ValueError(f"there is nothing to plot: {names} have no prior or posterior interval")
    areas = _areas(
        pl.concat(curves), None, _model_colour(["prior", "posterior"]), width=220, height=140
    )
    panels = areas.facet(_altair().Facet("term:N", sort=list(names), title=None), columns=3)
    chart: Chart = panels.resolve_scale(x="independent", y="independent")
    return chart


def _read_once(fit: Fit, data: IntoFrame) -> pl.DataFrame:
    """Whatever columns of `data` the fit may read."""
    source, specification = as_source(data), fit._specification
    _, rows, _ = specification.only().rows(source)
    options = [x for x in specification.options.given().values() if isinstance(x, str)]
    names = (*fit.by, *rows.design.columns, *options, *specification.options.inputs())
    return source.collect(name for name in names if name in source.schema)


def plot_predictive_check(fit: Fit, data: IntoFrame, *, n: int = 30, seed: Seed = None) -> Chart:
    """The distribution of the response in `data`, over those of `n` simulated data sets."""
    _require_fit(fit)
    alt, data = _altair(), _read_once(fit, data)
    observed = new_rows.response_of(
        new_rows.prepare(fit, data, "data", is_noisy=False, has_response=True)
    ).to_numpy()
    rows, count = new_rows.prepare(fit, data, "data", is_noisy=True), draw_count(n, 101)
    rng = np.random.default_rng(seed_value(seed))
    is_usable = np.isfinite(observed) & np.isfinite(new_rows.simulate(fit, rows, 1, rng)[0])
    if not is_usable.any():
        raise ValueError(
            "data has no usable rows that the fit can simulate: each has a null or NaN, or is in "
            "a group with no interval, as fit.status() shows"
        )
    usable = int(is_usable.sum())
    shares = np.linspace(0, 1, min(_points(count + 1, 101), usable))
    places = shares * (usable - 1)
    nearest = np.unique([np.floor(places), np.ceil(places)]).astype(int)

    def quantiles(values: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
        # Sorting is several times faster than the selections of `np.quantile`.
        ordered = np.sort(values if usable == len(values) else values[is_usable])
        return np.asarray(np.interp(places, nearest, ordered[nearest]))

    # One data set at a time, so that memory does not grow with n.
    curves = [quantiles(new_rows.simulate(fit, rows, 1, rng)[0]) for _ in range(count)]
    lines = pl.DataFrame(
        {
            "x": np.concatenate([*curves, quantiles(observed)]),
            "share": np.tile(shares, n + 1),
            "set": np.repeat(np.arange(n + 1), len(shares)),
            "source": np.repeat(["simulated"] * n + ["observed"], len(shares)),
        }
    )

    def by_source(*values: object) -> Any:
        return alt.Scale(domain=["observed", "simulated"], range=values)

    chart: Chart = (
        _chart(lines, width=480, height=260)
        .mark_line()
        .encode(
            alt.X(
                "x:Q",
                title=fit._specification.formula.response.spelling(),
                scale=alt.Scale(zero=False),
            ),
            alt.Y("share:Q", title="share of rows below"),
            alt.Color(
                "source:N", title=None, scale=by_source("black", _COLOURS["scaled likelihood"])
            ),
            alt.Opacity("source:N", legend=None, scale=by_source(1, 0.3)),
            alt.Detail("set:N"),
        )
    )
    return chart


def plot_shrinkage(frame: IntoFrame, posterior: str, *, raw: str) -> Chart:
    """Each group's `raw` estimate against its pooled mean, coloured by its number of rows."""
    table = _posterior_table(frame, posterior, raw=[raw])
    require_numeric(raw, table.get_column(raw).dtype)
    alt, own = _altair(), column(posterior).struct
    table = table.select(
        raw=column(raw).cast(pl.Float64), pooled=own.field("mean"), n=own.field("n")
    )
    table = table.filter(pl.col("raw").is_finite(), pl.col("pooled").is_finite(), pl.col("n") > 0)
    table = table.sort("raw", "pooled")
    if table.height > _MAX_MARKS:
        table = table[np.linspace(0, table.height - 1, _MAX_MARKS).astype(int)]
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
    own, curves = pl.col("posterior").struct, _densities(arms)
    is_exact = own.field("mean").is_finite() & own.field("sd").is_null()
    exact = arms.filter(is_exact).select("arm", "segment", x=own.field("mean"))
    if exact.is_empty():
        return _areas(curves, title, colour, **size)
    # The layers of a faceted chart must share one table.
    areas = _areas(pl.concat([curves, exact], how="diagonal"), title, colour, **size)
    lines = areas.mark_rule(strokeWidth=2)
    lines.encoding.y = _altair().Undefined
    has_density = "isValid(datum.density)"
    return areas.transform_filter(has_density) + lines.transform_filter(f"!{has_density}")


def plot_arms(frame: IntoFrame, posterior: str, *, arm: str, by: IntoKeys = None) -> Chart:
    """The density of each arm's posterior, in a panel for each segment of `by`.

    An arm with an estimate but no interval is a vertical line.
    """
    alt, names = _altair(), key_names(by)
    table = _posterior_table(frame, posterior, arm=[arm], by=names)
    if table.height > _MAX_CURVES:
        raise ValueError(
            f"frame has {table.height:,} rows; filter it to at most {_MAX_CURVES} curves"
        )
    segments = _labels(_keys.keys_of(table, names)) if names else [""] * table.height
    rows = {
        "arm": _labels(_keys.keys_of(table, [arm])),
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
