"""Zellner's g-prior, calibrated on a fit. docs/from-r.md has the formulas."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polars_bayes import _native
from polars_bayes.results.base import solution_of
from polars_bayes.results.linear.fit import Fit, stats_of


class GPriorSettings(NamedTuple):
    """Checked arguments. The prior's strength comes from `sd`, else `pwt`, else `n_prior`."""

    sd: _native.Floats | None
    pwt: _native.Floats | None
    n_prior: float | None
    dispersion: float | None
    mu: _native.Floats | None
    estimates_intercept: bool
    """Whether, with no `mu`, the intercept's mean is its estimate and not the mean response."""
    estimates_effects: bool
    """Whether, with no `mu`, the other terms' means are their estimates and not zero."""
    k: float


class GPrior(NamedTuple):
    """The calibrated numbers, under the names that glmbayes gives them."""

    mu: _native.Floats
    Sigma: _native.Floats
    Sigma_0: _native.Floats
    dispersion: float
    shape: float
    shape_ING: float
    rate: float
    rate_gamma: float
    coefficients: _native.Floats
    pwt: _native.Floats
    n_prior: float
    n_effective: float


def g_prior(fit: Fit, settings: GPriorSettings) -> GPrior:
    """The prior for a fit with no groups, no collinear terms and some residual."""
    stats = stats_of(fit)
    n, p = stats.n, len(fit.terms)
    root = stats.root().reshape(p + 1, p + 1)
    triangle, rss = root[:p, :p], float(root[p, p] ** 2)
    inverse = np.linalg.inv(triangle)
    estimate = inverse @ root[:p, p]
    unscaled = inverse @ inverse.T
    variance = rss / (n - p)

    if settings.sd is not None:
        classical = variance * np.diag(unscaled)
        share = classical / (classical + settings.sd**2)
    elif settings.pwt is not None:
        share = settings.pwt
    else:
        assert settings.n_prior is not None
        share = np.full(p, settings.n_prior / (settings.n_prior + n))
    n0 = settings.n_prior or n * share[0] / (1 - share[0])

    mean = np.where(settings.estimates_effects, estimate, 0.0)
    if solution_of(fit).specification.formula.intercept:
        mean[0] = estimate[0] if settings.estimates_intercept else root[0, p] / root[0, 0]
    if settings.mu is not None:
        mean = settings.mu

    stretch = np.sqrt((1 - share) / share)
    relative = unscaled * np.outer(stretch, stretch)
    known = settings.dispersion
    scaled = relative * variance / known if known and settings.sd is not None else relative
    # In the coordinates of the triangle the data's covariance is the identity.
    gap = triangle @ (estimate - mean)
    spread = rss + gap @ np.linalg.solve(np.eye(p) + triangle @ scaled @ triangle.T, gap)
    noise = known or spread / (n - p)
    covariance = relative * (noise if settings.sd is None else variance)
    scale = (n0 + settings.k + p - 2) / (2 * (n - p))
    return GPrior(
        mu=mean,
        Sigma=covariance,
        Sigma_0=covariance / noise,
        dispersion=float(noise),
        shape=float(n0 + settings.k) / 2,
        shape_ING=float(n0 + settings.k + p) / 2,
        rate=float(scale * spread),
        rate_gamma=float(scale * (rss + (n0 / (n0 + n)) ** 2 * (gap @ gap))),
        coefficients=(1 - share) * estimate + share * mean,
        pwt=share,
        n_prior=float(n0),
        n_effective=n,
    )
