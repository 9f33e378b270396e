"""A fitted line and its band, over the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from polars_bayes import _keys
from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._base.messages import listed
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes.plots.arguments import groupings_of, require_fit, require_names, split_results
from polars_bayes.plots.marks import (
    COLOURS,
    MAX_MARKS,
    PALETTE,
    WIDTH,
    altair_module,
    category_colour,
    key_labels,
)
from polars_bayes.results.base import BaseFit, solution_of
from polars_bayes.results.rates import responses_of

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart

#: The most points along a line.
_POINTS = 101


def _along(values: pl.Series, *, is_factor: bool) -> pl.Series:
    """Values from the least to the greatest, evenly spaced as far as their dtype allows."""
    if is_factor:
        return values.unique().sort()
    is_whole = values.dtype.is_integer() or values.dtype.is_temporal()
    numbers = (values.to_physical() if is_whole else values).cast(pl.Float64).to_numpy()
    even = np.linspace(numbers.min(), numbers.max(), _POINTS, dtype=np.int64 if is_whole else None)
    return pl.Series(np.unique(even)).cast(values.dtype)


def _typical(values: pl.Series) -> pl.Series:
    """One of the `values`: the middle number or time, or the most common of anything else."""
    known = (values.fill_nan(None) if values.dtype.is_float() else values).drop_nulls()
    if known.dtype.is_numeric() or known.dtype.is_temporal():
        return known.sort().slice(len(known) // 2, 1) if len(known) else values.head(1)
    return known.mode().sort().head(1) if len(known) else values.head(1)


def _unseen(known: pl.Series) -> pl.Series:
    """One value that is not among the `known` numbers, times or texts."""
    if not (known.dtype.is_numeric() or known.dtype.is_temporal()):
        return known.cast(pl.String).sort().tail(1) + "+"
    numbers = known.to_physical() if known.dtype.is_temporal() else known
    free = np.setdiff1d(np.arange(len(known) + 1), numbers.cast(pl.Float64).to_numpy())
    return pl.Series(free[:1]).cast(known.dtype if known.dtype.is_temporal() else pl.Int64)


def _new_group(fit: Any) -> dict[str, pl.Series]:
    """For each key of a multilevel fit that can have one, a value that it has not seen."""
    specification, keys = solution_of(fit).specification, {}
    for grouping in groupings_of(fit):
        for name, known in split_results(fit.effects(grouping))[0].to_dict().items():
            if known.dtype != pl.Boolean and specification.levels_of(name) is None:
                keys[name] = _unseen(known.alias(""))
    return keys


def _grid(fit: BaseFit, rows: pl.DataFrame, x: str, lines: Sequence[str]) -> pl.DataFrame:
    """The new rows along each line, over the range of `x` in that line's own `rows`."""
    held = {name: _typical(values.alias("")) for name, values in rows.to_dict().items()}
    held |= _new_group(fit)
    ids = (
        _keys.ranks(_keys.keys_of(rows, lines)).ids if lines else pl.zeros(rows.height, eager=True)
    )
    if ids.n_unique() > len(PALETTE):
        raise ValueError(
            f"data has {ids.n_unique():,} values of {listed(lines)}, each with a line of its own; "
            f"filter it to at most {len(PALETTE)}"
        )
    is_factor = solution_of(fit).specification.levels_of(x) is not None
    parts = []
    for line in ids.unique().sort():
        own = rows.filter(ids == line)
        along = _along(own.get_column(x).alias(""), is_factor=is_factor)
        fixed = held | {name: own.get_column(name).alias("").head(1) for name in lines}
        repeated = {name: value.new_from_index(0, len(along)) for name, value in fixed.items()}
        parts.append(pl.DataFrame(repeated | {x: along}))
    return pl.concat(parts)


def _predicted(
    fit: BaseFit, grid: pl.DataFrame, level: float, interval: Literal["mean", "observation"]
) -> pl.DataFrame:
    """`mean, lower, upper` at each row of `grid`, for one trial or one unit of exposure."""
    predicted = fit.predict(grid, level=level, interval=interval).select("mean", "lower", "upper")
    _, sizes, is_exposure = responses_of(fit, grid)
    if sizes is None:
        return predicted
    # The mean of a binomial response is already a probability, but an observation is a count.
    return predicted / (sizes if is_exposure else predicted["mean"] / fit.predict(grid)["mean"])


def _columns_in_use(fit: BaseFit, data: IntoFrame, x: str, lines: Sequence[str]) -> pl.DataFrame:
    solution, source = solution_of(fit), as_source(data)
    if solution.responses:
        raise ValueError("this chart is of one response; fit that one alone")
    if x in lines or x not in solution.specification.formula.predictors():
        raise ValueError(f"x must be a predictor of {fit.formula!r}, and no key, got '{x}'")
    read = (name for name in solution.specification.mentioned() if name in source.schema)
    names = list(dict.fromkeys([x, *lines, *read]))
    table = source.collect(names)
    return pl.DataFrame({name: table.get_column(name) for name in names})


def plot_fit(
    fit: BaseFit,
    data: IntoFrame,
    x: str,
    *,
    by: IntoKeys = None,
    level: float = 0.95,
    interval: Literal["mean", "observation"] = "mean",
) -> Chart:
    """The fitted mean and its band along the column `x`, over up to 2,000 of the rows of `data`.

    There is a line for each value of `by`, and for each of the fit's own groups. Other predictors
    are held at their median, or at their most common level. A multilevel fit is drawn for a new
    group, unless `by` names its grouping. Counts are shown per trial or per unit of exposure.
    """
    require_fit(fit)
    require_names(x=[x])
    alt = altair_module()
    specification = solution_of(fit).specification
    lines = list(dict.fromkeys([*specification.by, *key_names(by)]))
    rows = _columns_in_use(fit, data, x, lines)
    position = rows.get_column(x).alias("")
    is_time = position.dtype in (pl.Date, pl.Datetime)
    if not (is_time or position.dtype.is_numeric()):
        raise TypeError(
            f"x must be a column of numbers or dates, but '{x}' is {position.dtype}; "
            "for the levels of a factor, use by, or fit.marginal_means"
        )
    observed, sizes, is_exposure = responses_of(fit, rows)
    name = specification.formula.response.spelling()
    if sizes is not None:
        observed = observed / sizes
        name += " per unit of exposure" if is_exposure else " per trial"
    is_usable = observed.is_finite() & position.to_physical().cast(pl.Float64).is_finite()
    rows, observed = rows.filter(is_usable), observed.filter(is_usable)
    if rows.is_empty():
        raise ValueError(f"data has no row with both a response and '{x}'")

    def placed(table: pl.DataFrame) -> pl.DataFrame:
        values = table.get_column(x).alias("x")
        labels = key_labels(table, lines) if lines else ""
        return pl.DataFrame({"x": values if is_time else values.cast(pl.Float64), "line": labels})

    grid = _grid(fit, rows, x, lines)
    curves = placed(grid).hstack(_predicted(fit, grid, level, interval))
    shown = np.random.default_rng(0).choice(rows.height, min(rows.height, MAX_MARKS), replace=False)
    shown.sort()
    points = placed(rows[shown]).with_columns(y=observed.gather(shown))

    free = alt.Scale(zero=False)
    across = alt.X("x:T" if is_time else "x:Q", title=x, scale=free)
    up = alt.Y("y:Q", title=name, scale=free)
    labels = curves["line"].unique(maintain_order=True).to_list()
    colour = (
        category_colour("line", labels, ", ".join(lines))
        if lines
        else alt.value(COLOURS["posterior"])
    )
    dots = alt.Chart(points, width=WIDTH, height=300).mark_circle(
        opacity=0.6 if points.height < 300 else 0.25, size=25
    )
    fitted = alt.Chart(curves).encode(across, color=colour)
    chart: Chart = alt.layer(
        dots.encode(across, up, color=colour if lines else alt.value("#555555")),
        fitted.mark_area(opacity=0.25).encode(alt.Y("lower:Q"), alt.Y2("upper:Q")),
        fitted.mark_line().encode(alt.Y("mean:Q")),
    )
    return chart
