"""Partial pooling: a prior learned across the groups that it will then serve."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Literal, NoReturn

import numpy as np
import polars as pl

from polars_bayes import _core, _keys
from polars_bayes._base.arguments import (
    IntoColumn,
    IntoKeys,
    IntoValue,
    column,
    expression,
    key_names,
    label,
    number,
    require_columns,
)
from polars_bayes._base.plugin import Input, usable
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._data.sources import Source, Stream
from polars_bayes._design.specification import Options, Specification
from polars_bayes._design.suitability import column_name, in_effect
from polars_bayes._design.usable import usable_rows
from polars_bayes._statistics.passes import summarised
from polars_bayes.expressions.posteriors import aggregate, row_inputs
from polars_bayes.formula import quoted
from polars_bayes.formula.variables import Numeric
from polars_bayes.models.pooling.not_finite import Spoiled, is_undefined, refuse_undefined
from polars_bayes.priors.kinds import Beta, Gamma, Normal, Training
from polars_bayes.priors.matching import INTERCEPT
from polars_bayes.priors.parameters import checked_scalar

MAX_LEARNED_TERMS = 12

_RESPONSE = "(response)"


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
    standard errors. For a table of means, give the columns `n` and `sd`. NaN or infinity is an
    error, but a group with an `se` of zero or infinity is left out.

    The prior remembers its terms, options, levels and bases, and refuses a model with others.
    """
    source, keys = as_source(data), key_names(by)
    schema = source.schema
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
        return _from_counts(source, y_or_formula, keys, family == "beta", sizes)._trained(training)

    if sigma is not None and se is not None:
        raise ValueError("give either sigma or se")
    if se is not None and not isinstance(se, str):
        raise TypeError(f"se must be a column name, got {type(se).__name__}")
    known = (
        None if sigma is None else number(checked_scalar(sigma, "sigma", positive=True), "sigma")
    )
    options = Options(weights, counts, sigma=se)
    if n is None and sd is None:
        stats, model = _from_rows(source, y_or_formula, is_formula, keys, options)
        if is_formula:
            offsets = {"offset": None} if model.formula.offsets else {}
            response = model.formula.response.spelling()
            training = Training(response, model.terms, given | offsets, model.learned)
    elif is_formula or options.given() or n is None or (sd is None and known is None):
        raise ValueError(
            "a table of means takes n= with sd= or sigma=, and no formula, weights, counts or se"
        )
    else:
        stats = _from_means(source, y_or_formula, keys, n, 0 if sd is None else sd)
    mean, covariance, noise = _core.learn_normal(stats, known if se is None else 1.0)
    if training.terms == (INTERCEPT,):
        prior = Normal(mean[0], covariance[0] ** 0.5, sigma=noise if se is None else se)
    else:
        means = dict(zip(training.terms, mean, strict=True))
        matrix = np.reshape(covariance, (len(means), -1))
        prior = Normal(means, cov=matrix, sigma=noise if se is None else se)
    return prior._trained(training)


def _from_counts(
    source: Source,
    y: IntoColumn,
    by: tuple[str, ...],
    is_beta: bool,
    sizes: dict[str, IntoValue | None],
) -> Beta | Gamma:
    family = Beta if is_beta else Gamma
    likelihood = family(1, 1).likelihood
    inputs = row_inputs(y, likelihood, sizes)
    sums = aggregate(inputs, likelihood)
    totals = {"events": sums["total"].expr, "size": sums.get("weight", sums["n"]).expr}
    keys = [column(name).alias(f"({index})") for index, name in enumerate(by)]
    read = [*by, y, *sizes.values()]
    table = source.run(
        lambda rows: rows.group_by(keys).agg(**totals).select(pl.col(*totals).cast(pl.Float64)),
        read,
    )
    events, size = table.get_columns()
    if count := np.count_nonzero(~np.isfinite(events.to_numpy() + size.to_numpy())):
        _refuse_inputs(source, Spoiled(int(count), table.height), inputs.values(), read)
    return family(*_core.learn_counts(events, size, is_beta))


def _refuse_inputs(
    source: Source, spoiled: Spoiled, inputs: Collection[Input], read: Iterable[object] = ()
) -> NoReturn:
    is_used = pl.all_horizontal(item.expr.is_not_null() for item in inputs)
    suspects = {item.label: is_undefined(item.expr) for item in inputs}
    refuse_undefined(source, spoiled, suspects, is_used, read)
    raise spoiled.overflow()


def _spoiled(stats: _core.Stats) -> Spoiled | None:
    is_finite = np.isfinite(np.frombuffer(stats.parts()[0]))
    if is_finite.all():
        return None
    is_sound = is_finite.reshape(stats.groups, -1).all(axis=1)
    return Spoiled(stats.groups - int(is_sound.sum()), stats.groups)


def _from_rows(
    source: Source, y: IntoColumn, is_formula: bool, by: tuple[str, ...], options: Options
) -> tuple[_core.Stats, Specification]:
    if options.sigma is not None and isinstance(source, Stream):
        # Telling a standard error of zero from a NaN takes a second pass.
        source = as_source(source.collect(source.schema))
    labels = {}
    if not isinstance(y, str):
        source = source.with_columns(expression(y, "y_or_formula").alias(_RESPONSE))
        labels[_RESPONSE], y = label(y, "y"), _RESPONSE
    formula = y if is_formula else f"{quoted(y)} ~ 1"
    specification, groups = summarised(formula, source, by, options, vet=_require_few)
    if spoiled := _spoiled(groups.stats):
        _account_for(spoiled, source, specification, labels)
    return groups.stats, specification


def _account_for(
    spoiled: Spoiled, source: Source, specification: Specification, labels: dict[str, str]
) -> None:
    """Raises, unless every group that is not finite has a standard error of zero or infinity."""
    source, rows, names = specification.rows(source)
    design, se = rows.design, names.get("sigma")
    is_used = usable_rows(design.columns, names)
    for option, value in specification.options.given().items():
        labels[names[option]] = label(value, "se" if option == "sigma" else option)
    suspects = {}
    for name in (*design.columns, *names.values()):
        if source.schema[name].is_float():
            test = column(name).is_nan() if name == se else is_undefined(column(name))
            suspects[labels.get(name, f"column '{name}'")] = test
    computed = {specification.formula.response.spelling(): [design.response]}
    computed["the offset"] = [design.offset]
    for variable in design.variables.values():
        if isinstance(variable, Numeric):
            computed[variable.spelling] = list(variable.columns)
    for spelling, values in computed.items():
        if tests := [is_undefined(value) for value in values if isinstance(value, pl.Expr)]:
            suspects[spelling] = pl.any_horizontal(tests)
    read = [*specification.by, *design.columns, *names.values()]
    refuse_undefined(source, spoiled, suspects, is_used, read)
    if se is not None:
        is_extreme = is_used & column(se).cast(pl.Float64).is_in([0.0, math.inf])
        keys = [column(name) for name in specification.by]
        excused = source.run(lambda rows: rows.filter(is_extreme).select(keys).unique(), read)
        if excused.height >= spoiled.groups:
            return
    raise spoiled.overflow()


def _require_few(terms: tuple[str, ...]) -> None:
    if (count := len(terms)) > MAX_LEARNED_TERMS:
        raise ValueError(
            f"the formula has {count} terms; a prior can be learned for up to {MAX_LEARNED_TERMS}"
        )


def _from_means(
    source: Source, y: IntoColumn, by: tuple[str, ...], n: IntoValue, sd: IntoValue
) -> _core.Stats:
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
    rows = _core.Stats.of_summaries(table["n"], table["mean"], squares)
    stats = _core.Stats.regroup([rows], [targets], distinct.height)
    if spoiled := _spoiled(stats):
        kept = [item._replace(expr=pl.col(name)) for name, item in inputs.items()]
        _refuse_inputs(as_source(table), spoiled, kept)
    return stats
