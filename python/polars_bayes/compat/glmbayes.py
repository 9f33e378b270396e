"""Priors under the names and arguments of R's glmbayes, which takes variances and not sds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from polars_bayes._base.arguments import IntoColumn, number
from polars_bayes._data.opening import IntoFrame
from polars_bayes.models.linear import lmb
from polars_bayes.priors.kinds import (
    IndependentNormalGamma,
    KnownCoefficients,
    Normal,
    NormalGamma,
    PerTerm,
)
from polars_bayes.priors.matching import per_term
from polars_bayes.priors.parameters import checked_matrix, checked_per_term, checked_scalar

Array: TypeAlias = npt.NDArray[np.float64]
Source: TypeAlias = Literal["null_model", "null_effects", "full_model"]


def _positive(value: object, argument: str) -> float:
    return number(checked_scalar(value, argument, positive=True), argument)


def _vector(value: Any) -> Any:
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


def dNormal(mu: PerTerm, Sigma: PerTerm, dispersion: float) -> Normal:
    """Coefficients ~ N(mu, Sigma), with the known noise variance `dispersion`."""
    sigma = _positive(dispersion, "dispersion") ** 0.5
    return Normal(_vector(mu), sigma=sigma, **_spread(Sigma, "Sigma", "sd", 0.5))


def dNormal_Gamma(mu: PerTerm, Sigma_0: PerTerm, shape: float, rate: float) -> NormalGamma:
    """Coefficients ~ N(mu, sigma² Sigma_0), and 1 / sigma² ~ Gamma(shape, rate)."""
    return NormalGamma(_vector(mu), shape=shape, rate=rate, **_spread(Sigma_0, "Sigma_0", "n0", -1))


def dIndependent_Normal_Gamma(
    mu: PerTerm, Sigma: PerTerm, shape: float, rate: float
) -> IndependentNormalGamma:
    """Coefficients ~ N(mu, Sigma), independent of 1 / sigma² ~ Gamma(shape, rate)."""
    return IndependentNormalGamma(
        _vector(mu), shape=shape, rate=rate, **_spread(Sigma, "Sigma", "sd", 0.5)
    )


def dGamma(shape: float, rate: float, beta: PerTerm) -> KnownCoefficients:
    """1 / sigma² ~ Gamma(shape, rate), with the coefficients known to be `beta`."""
    return KnownCoefficients(_vector(beta), shape=shape, rate=rate)


@dataclass(frozen=True, eq=False)
class PriorSetup:
    """The arguments for the four constructors, with arrays in the order of `terms`."""

    terms: list[str]
    mu: Array
    Sigma: Array
    Sigma_0: Array
    dispersion: float
    shape: float
    shape_ING: float
    rate: float
    rate_gamma: float
    coefficients: Array
    pwt: float | Array
    n_prior: float
    n_effective: float

    @property
    def PriorSettings(self) -> Mapping[str, float | Array]:
        return {"pwt": self.pwt, "n_prior": self.n_prior, "n_effective": self.n_effective}


def prior_setup(
    formula: str,
    data: IntoFrame,
    *,
    weights: IntoColumn | None = None,
    counts: IntoColumn | None = None,
    offset: IntoColumn | None = None,
    pwt: PerTerm | None = None,
    n_prior: float | None = None,
    sd: PerTerm | None = None,
    dispersion: float | None = None,
    intercept_source: Source = "null_model",
    effects_source: Source = "null_effects",
    mu: PerTerm | None = None,
    k: float = 1,
) -> PriorSetup:
    """Zellner's g-prior, calibrated on the data: glmbayes' `Prior_Setup`.

    The prior has the share `pwt` of the posterior's weight, or is worth `n_prior` observations,
    or has the given `sd`. docs/from-r.md has the formulas.
    """
    fit = lmb(formula, data, weights=weights, counts=counts, offset=offset)
    terms, n, p = tuple(fit.terms), fit._groups.stats.n, len(fit.terms)

    def vector(value: PerTerm, argument: str, *, positive: bool) -> Array:
        values = per_term(
            checked_per_term(_vector(value), argument, positive=positive), terms, argument
        )
        return np.array([number(x, argument) for x in values])

    root = fit._groups.stats.root().reshape(p + 1, p + 1)
    triangle, rss = root[:p, :p], float(root[p, p] ** 2)
    (status,) = fit.status()["status"]
    if status == "collinear":
        raise ValueError("some terms are collinear, as with an empty cell, so there is no g-prior")
    if status == "exact fit":
        raise ValueError("the model fits the data exactly, so there is no noise to calibrate on")
    if not 0 <= number(k, "k") < np.inf or k + p < 2:
        raise ValueError(
            f"k must be zero or more, and at least 2 with the {p} terms added, got {k}"
        )
    inverse = np.linalg.inv(triangle)
    estimate, unscaled = inverse @ root[:p, p], inverse @ inverse.T
    variance = rss / (n - p)

    if sd is not None:
        classical = variance * np.diag(unscaled)
        share = classical / (classical + vector(sd, "sd", positive=True) ** 2)
    else:
        share = vector((0.01 if p < 14 else 0.05) if pwt is None else pwt, "pwt", positive=True)
        if share.max() >= 1:
            raise ValueError(f"pwt must be strictly between 0 and 1, got {pwt}")
    is_single = p == 1 or (sd is None and np.ndim(pwt) == 0 and not isinstance(pwt, Mapping))  # type: ignore[arg-type]
    if n_prior is None and not is_single:
        raise ValueError("n_prior is needed when sd or pwt has a value for each term")
    n0 = n * share[0] / (1 - share[0]) if n_prior is None else _positive(n_prior, "n_prior")
    if is_single and sd is None and n_prior is not None:
        share[:] = n0 / (n0 + n)

    mean = np.where(_is_full(effects_source, "effects_source", "null_effects"), estimate, 0.0)
    has_full_intercept = _is_full(intercept_source, "intercept_source", "null_model")
    if fit._specification.formula.intercept:
        mean[0] = estimate[0] if has_full_intercept else root[0, p] / root[0, 0]
    if mu is not None:
        mean = vector(mu, "mu", positive=False)

    stretch = np.sqrt((1 - share) / share)
    relative = unscaled * np.outer(stretch, stretch)
    known = None if dispersion is None else _positive(dispersion, "dispersion")
    scaled = relative * variance / known if known and sd is not None else relative
    # In the coordinates of the triangle the data's covariance is the identity.
    gap = triangle @ (estimate - mean)
    spread = rss + gap @ np.linalg.solve(np.eye(p) + triangle @ scaled @ triangle.T, gap)
    noise = known or spread / (n - p)
    covariance = relative * (noise if sd is None else variance)
    scale = (n0 + k + p - 2) / (2 * (n - p))
    return PriorSetup(
        terms=fit.terms,
        mu=mean,
        Sigma=covariance,
        Sigma_0=covariance / noise,
        dispersion=float(noise),
        shape=float(n0 + k) / 2,
        shape_ING=float(n0 + k + p) / 2,
        rate=float(scale * spread),
        rate_gamma=float(scale * (rss + (n0 / (n0 + n)) ** 2 * (gap @ gap))),
        coefficients=(1 - share) * estimate + share * mean,
        pwt=float(share[0]) if is_single else share,
        n_prior=float(n0),
        n_effective=n,
    )


def _is_full(source: str, argument: str, default: str) -> bool:
    if source not in (default, "full_model"):
        raise ValueError(f"{argument} must be '{default}' or 'full_model', got {source!r}")
    return source == "full_model"
