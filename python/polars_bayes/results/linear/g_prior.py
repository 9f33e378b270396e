"""Zellner's g-prior, calibrated on a fit. docs/from-r.md has the formulas."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_bayes import _native
from polars_bayes.results.linear.fit import Fit, stats_of


class GPriorArguments(NamedTuple):
    """Checked arguments. The prior's strength comes from `sd`, else `pwt`, else `n_prior`."""

    sd: list[float] | None
    pwt: list[float] | None
    n_prior: float | None
    dispersion: float | None
    mu: list[float] | None
    estimates_intercept: bool
    """Whether, with no `mu`, the intercept's mean is its estimate and not the mean response."""
    estimates_effects: bool
    """Whether, with no `mu`, the other terms' means are their estimates and not zero."""
    k: float


def g_prior(fit: Fit, arguments: GPriorArguments) -> dict[str, Any]:
    """Its numbers under glmbayes' names, for a fit with no groups, collinearity or exact fit."""
    stats, terms = stats_of(fit), len(fit.terms)
    found = _native.g_prior(stats, arguments)
    vectors = {name: np.array(found[name]) for name in ("mu", "coefficients", "pwt")}
    matrices = {name: np.reshape(found[name], (terms, terms)) for name in ("Sigma", "Sigma_0")}
    return found | vectors | matrices | {"n_effective": stats.n}
