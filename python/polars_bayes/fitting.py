"""Bayesian linear models: from a frame, from arrays, and as an aggregation."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _core, _keys
from polars_bayes._arguments import (
    IntoColumn,
    IntoKeys,
    IntoValue,
    Seed,
    draw_count,
    key_names,
    probability,
    seed_value,
)
from polars_bayes._data import Frame, IntoFrame, as_frame, schema_of
from polars_bayes._groups import Groups
from polars_bayes._matching import core_prior, matched, require_regression, sigma_column
from polars_bayes._model import Options, Specification
from polars_bayes._plugin import Input, add_parameter, call, usable
from polars_bayes._rows import Rows, UnseenLevelError
from polars_bayes.fit import SUMMARY_COLUMNS, Fit
from polars_bayes.formula import MAX_TERMS, Design, FormulaError, expand
from polars_bayes.formula.algebra import names_on_right
from polars_bayes.formula.design import as_float
from polars_bayes.formula.learning import Query, Remembered
from polars_bayes.priors import Flat, Prior


def lmb(
    formula: str,
    data: IntoFrame,
    prior: Prior = Flat(),
    *,
    by: IntoKeys = None,
    weights: IntoColumn | None = None,
    counts: IntoColumn | None = None,
    offset: IntoColumn | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> Fit:
    """Fits a Bayesian linear model, or one for each group of `by`.

    `weights` are precisions, as in R's `lm()`, and `counts` are repeats. `levels` fixes the levels
    of some factors, baseline first, for fits that will be updated or merged.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2.0, 4, None, 8, 10.1]})
    >>> pb.lmb("y ~ x", df).summary()["mean"].round(3).to_list()
    [-0.035, 2.02]
    """
    require_regression(prior)
    frame, keys = as_frame(data), key_names(by)
    _keys.require_no_clash(keys, SUMMARY_COLUMNS)
    options = Options(weights, counts, offset, sigma_column(prior))
    specification, groups = summarised(
        formula, frame, keys, options, levels, vet=lambda terms: core_prior(prior, terms)
    )
    return Fit(specification, prior, groups)


def summarised(
    formula: str,
    frame: Frame,
    by: tuple[str, ...],
    options: Options,
    levels: Mapping[str, Sequence[Any]] | None = None,
    *,
    vet: Callable[[tuple[str, ...]], object],
) -> tuple[Specification, Groups]:
    """The model and its statistics. `vet` may refuse the terms before the data is read.

    The first rows usually hold every level, which spares a pass. If they prove not to, it is made.
    """

    def scan(query: Query) -> pl.DataFrame:
        return query(frame.lazy()).collect(engine="streaming")

    def specify(*, is_hasty: bool) -> Specification:
        specification = Specification.learn(
            formula, schema_of(frame), scan, by, options, levels, is_hasty=is_hasty
        )
        vet(specification.terms)
        return specification

    hasty = None
    with contextlib.suppress(ValueError):
        hasty = specify(is_hasty=True)
    if hasty is not None:
        with contextlib.suppress(UnseenLevelError):
            return hasty, hasty.accumulate(frame)
    specification = specify(is_hasty=False)
    return specification, specification.accumulate(frame)


@functools.cache
def _positions(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


def _floats(values: npt.ArrayLike, argument: str, dimensions: int) -> npt.NDArray[np.float64]:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or isinstance(values, np.ma.MaskedArray):
        kind = "a masked array" if array.dtype.kind in "biuf" else array.dtype
        raise TypeError(f"{argument} must be a plain array of numbers, got {kind}")
    if array.ndim != dimensions:
        raise ValueError(f"{argument} must have {dimensions} dimensions, got shape {array.shape}")
    is_readable = array.dtype == np.float64 and array.flags.forc and array.flags.aligned
    return array if is_readable else np.array(array, dtype=np.float64, order="F")


def rlmb(
    x: npt.ArrayLike, y: npt.ArrayLike, prior: Prior, n: int, *, seed: Seed = None
) -> npt.NDArray[np.float64]:
    """An (n, p) array of independent posterior draws of the coefficients of `y` on `x`.

    `x` is the whole design matrix, with a column of ones if an intercept is wanted. In a loop,
    pass one NumPy `Generator` as the `seed` of every call.
    """
    design, response = _floats(x, "x", 2), _floats(y, "y", 1)
    rows, width = design.shape
    if rows != len(response):
        raise ValueError(f"x has {rows} rows, but y has {len(response)}")
    if not 0 < width <= MAX_TERMS:
        raise ValueError(f"x must have from 1 to {MAX_TERMS:,} columns, got {width:,}")
    if sigma_column(prior) is not None:
        raise TypeError("the prior's sigma must be a number here, not a column name")
    factored = core_prior(prior, _positions(width))
    return _core.rlmb(design, response, factored, draw_count(n, width), seed_value(seed))


def coefficients(
    formula: str,
    prior: Prior = Flat(),
    *,
    level: float = 0.95,
    weights: IntoValue | None = None,
    counts: IntoValue | None = None,
    offset: IntoValue | None = None,
) -> pl.Expr:
    """A regression as an aggregation: a list of `term, mean, sd, lower, upper` structs.

    It is named `coefficients`. Terms must be numeric; factors, `.`, `scale()` and orthogonal
    `poly()` depend on the whole data, so they need `lmb(by=...)`.
    """
    require_regression(prior)
    expanded = expand(formula)
    for node in names_on_right(formula):
        if node.kind == "dot":
            raise FormulaError.at(
                formula, node.position, "an expression cannot expand '.'; use lmb()"
            )
    design = Design(expanded, None, Remembered({}))
    assert design.response is not None
    terms, response = design.term_names(), as_float(design.response)

    def per_row(value: IntoValue | None, argument: str) -> tuple[str, pl.Expr] | None:
        if value is None:
            return None
        source = Input.of(value, argument)
        checked = usable([source])[0]
        # `when` repeats a single value down the rows.
        return source.label, checked if isinstance(value, str) else pl.when(
            response.is_not_null()
        ).then(checked)

    shift = per_row(offset, "offset")
    rows = Rows(
        design,
        len(terms),
        weights=per_row(weights, "weights"),
        counts=per_row(counts, "counts"),
        offset=shift and shift[1],
    )
    inputs = [Input(as_float(source).implode(), "") for source in rows.sources]
    values, columns = matched(prior, terms), []
    for name, entries in values.items():
        for index, entry in enumerate(entries):
            if not isinstance(entry, float):
                columns.append(add_parameter(inputs, name, index, entry, per_group=True))
                entries[index] = 0.0
    return call(
        "coefficients",
        [item.expr for item in inputs],
        terms=list(terms),
        rows=rows.spec,
        lists=len(rows.sources),
        prior={"kind": prior.likelihood.family, "values": values},
        columns=columns,
        level=probability(level),
    ).alias("coefficients")
