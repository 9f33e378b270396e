"""Learns a Beta or a Gamma prior from each group's events and size."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes._base.columns import IntoColumn, IntoValue, column
from polars_bayes._data.sources import Source
from polars_bayes.expressions.statistics import aggregate, row_inputs
from polars_bayes.models.pooling.not_finite import Spoiled, refuse_inputs
from polars_bayes.priors.kinds import Beta, Gamma
from polars_bayes.priors.likelihood import BINOMIAL, POISSON, Likelihood


def learn_beta(
    source: Source, y: IntoColumn, by: tuple[str, ...], sizes: dict[str, IntoValue | None]
) -> Beta:
    learned = _native.learn_beta(_totals(source, y, by, sizes, BINOMIAL))
    return Beta(learned["alpha"], learned["beta"])


def learn_gamma(
    source: Source, y: IntoColumn, by: tuple[str, ...], sizes: dict[str, IntoValue | None]
) -> Gamma:
    learned = _native.learn_gamma(_totals(source, y, by, sizes, POISSON))
    return Gamma(learned["shape"], learned["rate"])


def _totals(
    source: Source,
    y: IntoColumn,
    by: tuple[str, ...],
    sizes: dict[str, IntoValue | None],
    likelihood: Likelihood,
) -> dict[str, pl.Series]:
    """Each group's events, and its trials or exposure, as if they were one row."""
    inputs = row_inputs(y, likelihood, sizes)
    sums = aggregate(inputs, likelihood)
    totals = {"events": sums["total"].expr, "size": sums.get("weight", sums["n"]).expr}
    keys = [column(name).alias(f"({index})") for index, name in enumerate(by)]
    read = [*by, y, *sizes.values()]
    table = source.run(
        lambda rows: rows.group_by(keys).agg(**totals).select(pl.col(*totals).cast(pl.Float64)),
        read,
    )
    events, size = table["events"], table["size"]
    if count := np.count_nonzero(~np.isfinite(events.to_numpy() + size.to_numpy())):
        refuse_inputs(source, Spoiled(int(count), table.height), inputs.values(), read)
    return {
        "rows": (size > 0).cast(pl.Float64),
        "events": events,
        "sizes": size,
        "squared_sizes": size * size,
        "squared_events_over_sizes": (events * events / size).fill_nan(0),
    }
