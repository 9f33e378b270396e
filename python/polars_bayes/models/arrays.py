"""Regressions on NumPy arrays, for simulation loops."""

from __future__ import annotations

import functools

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _native
from polars_bayes._base.draws import Seed, draw_count, seed_value
from polars_bayes._base.terms import INTERCEPT
from polars_bayes._design.options import Options
from polars_bayes._design.rows import matrix_spec
from polars_bayes._design.suitability import require_suited
from polars_bayes._native.glm import GlmModel, KeptRows, default_prior
from polars_bayes.formula import MAX_TERMS
from polars_bayes.models.glm import FamilyName, LinkName
from polars_bayes.priors.base import Prior, training_of
from polars_bayes.priors.glm import coefficient_prior, dispersion_of, family_of, require_glm_prior
from polars_bayes.priors.kinds import Normal
from polars_bayes.priors.matching import native_prior, require_regression, sigma_column
from polars_bayes.results.glm.refusals import NOT_CONVERGED, require_suited_options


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


def _design_and_response(
    x: npt.ArrayLike, y: npt.ArrayLike
) -> tuple[_native.Floats, _native.Floats]:
    design, response = _floats(x, "x", 2), _floats(y, "y", 1)
    rows, width = design.shape
    if rows != len(response):
        raise ValueError(f"x has {rows} rows, but y has {len(response)}")
    if not 0 < width <= MAX_TERMS:
        raise ValueError(f"x must have from 1 to {MAX_TERMS:,} columns, got {width:,}")
    return design, response


def rlmb(
    x: npt.ArrayLike, y: npt.ArrayLike, prior: Prior, n: int, *, seed: Seed = None
) -> npt.NDArray[np.float64]:
    """An (n, p) array of independent posterior draws of the coefficients of `y` on `x`.

    `x` is the whole design matrix, with a column of ones if an intercept is wanted. In a loop,
    pass one NumPy `Generator` as the `seed` of every call.
    """
    design, response = _design_and_response(x, y)
    width = design.shape[1]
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


def rglmb(
    x: npt.ArrayLike,
    y: npt.ArrayLike,
    prior: Normal | None,
    n: int,
    *,
    family: FamilyName,
    link: LinkName | None = None,
    trials: npt.ArrayLike | None = None,
    exposure: npt.ArrayLike | None = None,
    counts: npt.ArrayLike | None = None,
    offset: npt.ArrayLike | None = None,
    dispersion: float | None = None,
    seed: Seed = None,
) -> npt.NDArray[np.float64]:
    """An (n, p) array of independent posterior draws of a GLM's coefficients, as `glmb` fits it.

    `x` is the whole design matrix, with a column of ones if an intercept is wanted. `trials`,
    `exposure`, `counts` and `offset` are each one number, or one for each row.
    """
    design, response = _design_and_response(x, y)
    rows, width = design.shape
    checked, terms = family_of(family, link), _column_names(width)
    require_glm_prior(prior)
    dispersion, count = dispersion_of(prior, dispersion), draw_count(n, 2 * width)
    sizes = {"trials": trials, "offset": offset, "exposure": exposure, "counts": counts}
    given = {name: _by_row(own, name, rows) for name, own in sizes.items() if own is not None}
    require_suited_options(checked, Options(**{name: name for name in given}))

    inputs = {f"column {j} of x": design[:, j] for j in range(width)} | {"y": response, **given}
    for name, values in inputs.items():
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds NaN or infinity")
    spec = matrix_spec(width, False, [(j, None, [j]) for j in range(width)])
    spec["responses"] = [width]
    for place, name in enumerate(given, width + 1):
        spec[name] = place if name == "offset" else (name, place)
    kept = KeptRows.of(spec, [pl.Series(own) for own in inputs.values()], None, checked, ["y"])

    native = default_prior(kept, checked) if prior is None else coefficient_prior(prior, terms)
    model = GlmModel(kept, checked, native, dispersion, ["y"])
    if (status := model.diagnosis().status) != "ok":
        is_exact = status == "exact fit"
        raise ValueError("x fits y exactly; pass dispersion=" if is_exact else NOT_CONVERGED)
    draws = model.sample(terms, count, seed_value(seed), [])
    return np.column_stack([column.to_numpy() for column in draws.values()])


def _by_row(values: npt.ArrayLike, argument: str, rows: int) -> _native.Floats:
    array = _floats(np.full(rows, values) if np.ndim(values) == 0 else values, argument, 1)
    if len(array) != rows:
        raise ValueError(f"x has {rows} rows, but {argument} has {len(array)}")
    return array
