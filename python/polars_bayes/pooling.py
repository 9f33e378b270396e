"""Partial pooling: a prior learned across the groups that it will then serve."""

from __future__ import annotations

from typing import Literal

import numpy as np
import polars as pl

from polars_bayes import _core, _keys
from polars_bayes._arguments import (
    IntoColumn,
    IntoKeys,
    IntoValue,
    column,
    expression,
    key_names,
    number,
    require_columns,
)
from polars_bayes._data import Frame, IntoFrame, as_frame, schema_of
from polars_bayes._matching import INTERCEPT
from polars_bayes._model import Options, Specification
from polars_bayes._parameters import checked_scalar
from polars_bayes._plugin import Input, usable
from polars_bayes._reading import summarised
from polars_bayes._suitability import column_name, in_effect
from polars_bayes.expressions import aggregate
from polars_bayes.formula import quoted
from polars_bayes.priors import Beta, Gamma, Normal, Training

MAX_LEARNED_TERMS = 12


def learn_prior(
    data: IntoFrame,
    y_or_formula: IntoColumn,
    *,
    by: IntoKeys,
    family: Literal["normal", "beta", "gamma"] = "normal",
    trials: IntoValue | None = None,
    exposure: IntoValue | None = None,
    weights: IntoColumn | None = None,
    counts: IntoColumn | None = None,
    sigma: float | None = None,
    se: str | None = None,
    n: IntoValue | None = None,
    sd: IntoValue | None = None,
) -> Normal | Beta | Gamma:
    """An ordinary prior for the groups of `by`, learned from how much they differ.

    A formula gives a mean and covariance for each group's coefficients. For the Normal family the
    noise is pooled over the groups, unless it is known as one `sigma` or as a column `se` of
    standard errors. For a table of means, give the columns `n` and `sd`. Groups that hold NaN or
    infinity are left out.
    """
    frame, keys = as_frame(data), key_names(by)
    schema = schema_of(frame)
    if not keys:
        raise ValueError("by must name the column of the groups to learn across")
    require_columns(keys, schema)
    sizes = {"trials": trials, "exposure": exposure}
    normal = {"weights": weights, "counts": counts, "sigma": sigma, "se": se, "n": n, "sd": sd}
    is_formula = (
        isinstance(y_or_formula, str) and "~" in y_or_formula and y_or_formula not in schema
    )
    names = (y_or_formula if not is_formula else None, *sizes.values(), *normal.values())
    require_columns((name for name in names if isinstance(name, str)), schema)
    if family not in ("normal", "beta", "gamma"):
        raise ValueError(f"family must be 'normal', 'beta' or 'gamma', got {family!r}")
    for name, value in (sizes if family == "normal" else normal).items():
        if value is not None:
            raise ValueError(f"{name}= does not apply to family='{family}'")
    plain = column_name(y_or_formula)
    given = in_effect({**sizes, "weights": weights, "counts": counts, "se": se, "n": n})
    training = Training(quoted(plain) if plain else None, (INTERCEPT,), given, {})
    if family != "normal":
        if is_formula:
            raise ValueError(f"a formula needs family='normal', got '{family}'")
        return _from_counts(frame, y_or_formula, keys, family == "beta", sizes)._trained(training)

    if sigma is not None and se is not None:
        raise ValueError("give either sigma or se")
    if se is not None and not isinstance(se, str):
        raise TypeError(f"se must be a column name, got {type(se).__name__}")
    known = (
        None if sigma is None else number(checked_scalar(sigma, "sigma", positive=True), "sigma")
    )
    options = Options(weights, counts, sigma=se)
    if n is None and sd is None:
        stats, model = _from_rows(frame, y_or_formula, is_formula, keys, options)
        if is_formula:
            offsets = {"offset": None} if model.formula.offsets else {}
            response = model.formula.response.spelling()
            training = Training(response, model.terms, given | offsets, model.learned)
    elif is_formula or options.given() or n is None or (sd is None and known is None):
        raise ValueError(
            "a table of means takes n= with sd= or sigma=, and no formula, weights, counts or se"
        )
    else:
        stats = _from_means(frame, y_or_formula, keys, n, 0 if sd is None else sd)
    mean, covariance, noise = _core.learn_normal(stats, known if se is None else 1.0)
    if training.terms == (INTERCEPT,):
        prior = Normal(mean[0], covariance[0] ** 0.5, sigma=noise if se is None else se)
    else:
        means = dict(zip(training.terms, mean, strict=True))
        matrix = np.reshape(covariance, (len(means), -1))
        prior = Normal(means, cov=matrix, sigma=noise if se is None else se)
    return prior._trained(training)


def _from_counts(
    frame: Frame,
    y: IntoColumn,
    by: tuple[str, ...],
    is_beta: bool,
    sizes: dict[str, IntoValue | None],
) -> Beta | Gamma:
    family = Beta if is_beta else Gamma
    sums = aggregate(y, family(1, 1).likelihood, sizes)
    keys = [column(name).alias(f"({index})") for index, name in enumerate(by)]
    totals = (
        frame.lazy().group_by(keys).agg(events=sums["total"], size=sums.get("weight", sums["n"]))
    )
    table = totals.select(pl.col("events", "size").cast(pl.Float64)).collect(engine="streaming")
    return family(*_core.learn_counts(table["events"], table["size"], is_beta))


def _from_rows(
    frame: Frame, y: IntoColumn, is_formula: bool, by: tuple[str, ...], options: Options
) -> tuple[_core.Stats, Specification]:
    if not isinstance(y, str):
        frame, y = (
            frame.with_columns(expression(y, "y_or_formula").alias("(response)")),
            "(response)",
        )
    formula = y if is_formula else f"{quoted(y)} ~ 1"
    specification, groups = summarised(formula, frame, by, options, vet=_require_few)
    return groups.stats, specification


def _require_few(terms: tuple[str, ...]) -> None:
    if (count := len(terms)) > MAX_LEARNED_TERMS:
        raise ValueError(
            f"the formula has {count} terms; a prior can be learned for up to {MAX_LEARNED_TERMS}"
        )


def _from_means(
    frame: Frame, y: IntoColumn, by: tuple[str, ...], n: IntoValue, sd: IntoValue
) -> _core.Stats:
    mean, size = usable([Input.of(y, "y"), Input.of(n, "n", "non_negative")])
    # One row has no sd, which SQL gives as null and pandas as NaN.
    spread = pl.when(size <= 1).then(0.0).otherwise(usable([Input.of(sd, "sd", "non_negative")])[0])
    keys = [column(name).alias(str(index)) for index, name in enumerate(by)]
    table = frame.lazy().select(*keys, n=size, mean=mean, squares=spread**2 * (size - 1))
    rows = table.drop_nulls(["n", "mean", "squares"]).collect()
    distinct, targets = _keys.distinct(rows.drop("n", "mean", "squares"))
    stats = _core.Stats.of_summaries(rows["n"], rows["mean"], rows["squares"])
    return _core.Stats.regroup([stats], [targets], distinct.height)
