"""The linear model on NumPy arrays, for simulation loops."""

from __future__ import annotations

import functools

import numpy as np
import numpy.typing as npt

from polars_bayes import _native
from polars_bayes._base.draws import Seed, draw_count, seed_value
from polars_bayes._base.terms import INTERCEPT
from polars_bayes._design.suitability import require_suited
from polars_bayes.formula import MAX_TERMS
from polars_bayes.priors.base import Prior, training_of
from polars_bayes.priors.matching import native_prior, require_regression, sigma_column


@functools.cache
def _column_names(count: int) -> tuple[str, ...]:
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
    terms = _column_names(width)
    if training_of(prior) is not None:
        require_suited(prior, None, {})
        # The only term that an array can be seen to hold.
        if width == 1 and (design == 1).all():
            terms = (INTERCEPT,)
    native = native_prior(prior, terms)
    return _native.rlmb(design, response, native, draw_count(n, width), seed_value(seed))
