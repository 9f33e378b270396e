"""Learns a Beta or a Gamma prior from each group's events and sizes."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes._base.columns import IntoColumn, IntoValue, column
from polars_bayes._base.plugin import usable
from polars_bayes._data.sources import Source
from polars_bayes.expressions.statistics import row_inputs
from polars_bayes.models.pooling.not_finite import Spoiled, refuse_inputs
from polars_bayes.priors.kinds import Beta, Gamma
from polars_bayes.priors.likelihood import BINOMIAL, POISSON


def learn_counts(
    source: Source,
    y: IntoColumn,
    by: tuple[str, ...],
    sizes: dict[str, IntoValue | None],
    *,
    is_beta: bool,
    measures_dispersion: bool,
) -> Beta | Gamma:
    inputs = row_inputs(y, BINOMIAL if is_beta else POISSON, sizes)
    keys = [column(name).alias(f"({index})") for index, name in enumerate(by)]
    read = [*by, y, *sizes.values()]
    sums = _sums(*usable(list(inputs.values()), "trials" if is_beta else "exposure"))
    table = source.run(
        lambda rows: rows.group_by(keys).agg(**sums).select(pl.col(*sums).cast(pl.Float64)), read
    )
    is_finite = np.isfinite(table["events"].to_numpy() + table["sizes"].to_numpy())
    if count := np.count_nonzero(~is_finite):
        refuse_inputs(source, Spoiled(int(count), table.height), inputs.values(), read)
    if not measures_dispersion:
        # With one row a group, there is no variation within groups to measure.
        table = table.with_columns(pl.col("rows").clip(upper_bound=1))
    learn = _native.learn_beta if is_beta else _native.learn_gamma
    parameters: dict[str, Any] = learn(table.to_dict())
    return Beta(**parameters) if is_beta else Gamma(**parameters)


def _sums(events: pl.Expr, size: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """What the core learns from, over each group's rows of positive size."""
    if size is None:
        rows = sizes = squared_sizes = events.count()
        squared_events = events.pow(2)
    else:
        rows, sizes, squared_sizes = (size > 0).sum(), size.sum(), size.pow(2).sum()
        squared_events = pl.when(size > 0).then(events.pow(2) / size)
    return {
        "rows": rows,
        "events": events.sum(),
        "sizes": sizes,
        "squared_sizes": squared_sizes,
        "squared_events_over_sizes": squared_events.sum(),
    }
