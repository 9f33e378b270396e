"""Bayesian linear models: from a frame and from arrays."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from polars_bayes import _keys, _native
from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._base.columns import IntoColumn
from polars_bayes._base.draws import Seed, draw_count, seed_value
from polars_bayes._base.terms import INTERCEPT
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.rows import UnseenLevelError
from polars_bayes._design.specification import Options
from polars_bayes._design.suitability import inherited_basis, require_suited
from polars_bayes._statistics.passes import summarised
from polars_bayes.formula import MAX_TERMS
from polars_bayes.priors.base import Prior, training_of
from polars_bayes.priors.kinds import Flat
from polars_bayes.priors.matching import native_prior, require_regression, sigma_column, unsuited
from polars_bayes.results.coefficients import SUMMARY_COLUMNS
from polars_bayes.results.linear.fit import Fit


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
    source, keys = as_source(data), key_names(by)
    _keys.require_no_clash(keys, SUMMARY_COLUMNS)
    options = Options(weights, counts, offset, sigma_column(prior))
    basis = inherited_basis(prior, formula, options.given(), levels)
    vet = functools.partial(native_prior, prior)
    try:
        specification, groups = summarised(
            formula, source, keys, options, levels, vet=vet, inherited=basis
        )
    except UnseenLevelError as error:
        if not basis:
            raise
        # The usual cure, levels=, cannot add a term to the prior.
        finding = str(error).partition(", which")[0]
        raise unsuited(prior, f"on rows that lack a level: {finding}") from None
    return Fit(specification, prior, groups)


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
    require_regression(prior)
    terms = _positions(width)
    if training_of(prior) is not None:
        require_suited(prior, None, {})
        # The only term that an array can be seen to hold.
        if width == 1 and (design == 1).all():
            terms = (INTERCEPT,)
    native = native_prior(prior, terms)
    return _native.rlmb(design, response, native, draw_count(n, width), seed_value(seed))
