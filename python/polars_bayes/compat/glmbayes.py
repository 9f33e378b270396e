"""Priors under the names and arguments of R's glmbayes, which takes variances and not sds."""

from __future__ import annotations

from typing import Any

import numpy as np

from polars_bayes._base.arguments import number
from polars_bayes.priors.kinds import (
    IndependentNormalGamma,
    KnownCoefficients,
    Normal,
    NormalGamma,
    PerTerm,
)
from polars_bayes.priors.parameters import checked_matrix, checked_number, checked_per_term


def as_vector(value: Any) -> Any:
    """R holds a mean as a one-column matrix."""
    is_column = isinstance(value, list | tuple | np.ndarray) and np.shape(value)[1:] == (1,)
    return np.ravel(value) if is_column else value


def _spread(variances: Any, argument: str, parameter: str, power: float) -> dict[str, Any]:
    """A matrix as `cov`; one variance, or one per term, as `parameter`."""
    if np.ndim(variances) == 2:
        return {"cov": checked_matrix(variances, argument)}
    checked = checked_per_term(variances, argument, positive=True)
    if isinstance(checked, dict):
        return {parameter: {term: number(x, argument) ** power for term, x in checked.items()}}
    if isinstance(checked, tuple):
        return {parameter: [number(x, argument) ** power for x in checked]}
    return {parameter: number(checked, argument) ** power}


def dNormal(mu: PerTerm, Sigma: PerTerm, dispersion: float | None = None) -> Normal:
    """Coefficients ~ N(mu, Sigma), with a known `dispersion`, which only a GLM can do without."""
    sigma = None
    if dispersion is not None:
        sigma = checked_number(dispersion, "dispersion", positive=True) ** 0.5
    return Normal(as_vector(mu), sigma=sigma, **_spread(Sigma, "Sigma", "sd", 0.5))


def dNormal_Gamma(mu: PerTerm, Sigma_0: PerTerm, shape: float, rate: float) -> NormalGamma:
    """Coefficients ~ N(mu, sigma² Sigma_0), and 1 / sigma² ~ Gamma(shape, rate)."""
    return NormalGamma(
        as_vector(mu), shape=shape, rate=rate, **_spread(Sigma_0, "Sigma_0", "n0", -1)
    )


def dIndependent_Normal_Gamma(
    mu: PerTerm, Sigma: PerTerm, shape: float, rate: float
) -> IndependentNormalGamma:
    """Coefficients ~ N(mu, Sigma), independent of 1 / sigma² ~ Gamma(shape, rate)."""
    return IndependentNormalGamma(
        as_vector(mu), shape=shape, rate=rate, **_spread(Sigma, "Sigma", "sd", 0.5)
    )


def dGamma(shape: float, rate: float, beta: PerTerm) -> KnownCoefficients:
    """1 / sigma² ~ Gamma(shape, rate), with the coefficients known to be `beta`."""
    return KnownCoefficients(as_vector(beta), shape=shape, rate=rate)
