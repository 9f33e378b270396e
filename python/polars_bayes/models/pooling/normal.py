"""Learns a Normal prior from the statistics of rows, or of a table of means."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.columns import IntoColumn, IntoValue, column, expression, label
from polars_bayes._base.plugin import Input, usable
from polars_bayes._base.terms import INTERCEPT
from polars_bayes._data.opening import as_source
from polars_bayes._data.sources import Source
from polars_bayes._data.streams import Stream
from polars_bayes._design.options import Options
from polars_bayes._design.specification import Specification
from polars_bayes._design.usable import usable_rows
from polars_bayes._statistics.groups import LinearGatherer
from polars_bayes._statistics.passes import summarised
from polars_bayes.formula import quoted
from polars_bayes.models.pooling.not_finite import refuse_inputs, refuse_rows, spoiled_groups
from polars_bayes.priors.kinds import Normal

MAX_LEARNED_TERMS = 40

_RESPONSE = "(response)"


def stats_of_rows(
    source: Source, y: IntoColumn, is_formula: bool, by: tuple[str, ...], options: Options
) -> tuple[_native.Stats, Specification]:
    if options.sigma is not None and isinstance(source, Stream):
        # Telling a standard error of zero from a NaN takes a second pass.
        source = as_source(source.collect(source.schema))
    labels = {}
    if not isinstance(y, str):
        source = source.with_columns(expression(y, "y_or_formula").alias(_RESPONSE))
        labels[_RESPONSE] = label(y, "y")
        y = _RESPONSE
    formula = y if is_formula else f"{quoted(y)} ~ 1"
    specification, gathered = summarised(
        LinearGatherer(), formula, source, by, options, check=_require_learnable
    )
    stats = gathered.part.stats
    if spoiled := spoiled_groups(stats):
        refuse_rows(spoiled, source, specification, labels)
    return stats, specification


def _require_learnable(specification: Specification) -> None:
    if specification.separates_responses:
        raise ValueError("a prior is learned for one response; make a call for each")
    if (count := len(specification.terms)) > MAX_LEARNED_TERMS:
        raise ValueError(
            f"the formula has {count} terms; a prior can be learned for up to {MAX_LEARNED_TERMS}"
        )


def stats_of_means(
    source: Source, y: IntoColumn, by: tuple[str, ...], n: IntoValue, sd: IntoValue
) -> _native.Stats:
    inputs = {
        "mean": Input.of(y, "y", is_measure=True),
        "n": Input.of(n, "n", "non_negative"),
        "sd": Input.of(sd, "sd", "non_negative", is_measure=True),
    }
    mean, size = usable([inputs["mean"], inputs["n"]])
    # One row has no sd, which SQL gives as null and pandas as NaN.
    spread = pl.when(size <= 1).then(0.0).otherwise(usable([inputs["sd"]])[0])
    keys = [column(name).alias(str(index)) for index, name in enumerate(by)]
    table = source.run(
        lambda rows: rows.select(*keys, mean=mean, n=size, sd=spread).filter(
            usable_rows(list(inputs), {})
        ),
        [*by, y, n, sd],
    )
    distinct, targets = _keys.distinct(table.drop(list(inputs)))
    squares = table["sd"] ** 2 * (table["n"] - 1)
    rows = _native.Stats.of_summaries(table["n"], table["mean"], squares)
    stats = _native.Stats.regroup([rows], [targets], distinct.height)
    if spoiled := spoiled_groups(stats):
        kept = [item._replace(expr=pl.col(name)) for name, item in inputs.items()]
        refuse_inputs(as_source(table), spoiled, kept)
    return stats


def learn_normal(
    stats: _native.Stats,
    terms: tuple[str, ...],
    sigma: float | None,
    se: str | None,
    *,
    by_group: bool,
) -> Normal:
    """The noise is learned too, unless it is one known `sigma` or is in the column `se`."""
    # Rows with an `se` were divided by it as they were read.
    known = sigma if se is None else 1.0
    noise = _native.learn_normal(stats, known, by_group and known is None)
    mean, covariance = noise.pop("mean"), noise.pop("covariance")
    if se is not None:
        noise["sigma"] = se
    if terms == (INTERCEPT,):
        return Normal(mean[0], covariance[0] ** 0.5, **noise)
    means = dict(zip(terms, mean, strict=True))
    return Normal(means, cov=np.reshape(covariance, (len(terms), -1)), **noise)
