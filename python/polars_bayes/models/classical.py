"""What `prior_setup` calibrates a GLM's g-prior on: the maximum likelihood fit."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_bayes._data.opening import IntoFrame
from polars_bayes._design.options import Options
from polars_bayes._native import Floats
from polars_bayes._native.glm import Family, GlmModel, default_prior
from polars_bayes.models.glm import gathered_rows
from polars_bayes.priors.glm import as_normal
from polars_bayes.results.glm.base import Settings
from polars_bayes.results.glm.fit import GlmFit

#: A prior this many times as wide as the default stands in for a flat one.
_FLATNESS = 1e7

#: A coefficient whose sd is still this many times the default prior's has no estimate.
_UNDETERMINED = 1e3


class ClassicalFit(NamedTuple):
    terms: tuple[str, ...]
    n: float
    estimates: Floats
    covariance: Floats
    null_estimates: Floats
    """The link of the overall rate as the intercept, and zeros."""
    dispersion: float | None


def classical_fit(
    formula: str, data: IntoFrame, family: Family, dispersion: float | None, **options: Any
) -> ClassicalFit:
    """An unknown dispersion is set to its posterior mean under the default prior."""
    specification, gathered = gathered_rows(formula, data, family, Options(**options))
    terms, kept = specification.terms, gathered.part.kept
    weak = default_prior(kept, family)
    shown = as_normal(weak, terms)
    fit = GlmFit(specification, shown, Settings(family, dispersion, weak), gathered)
    if dispersion is None and family.name in ("gamma", "negative_binomial"):
        dispersion = fit.dispersion()["mean"].item()
        if not dispersion:
            raise ValueError("the model fits the data exactly, so there is nothing to calibrate on")

    flat = weak._replace(sds=[_FLATNESS * sd for sd in weak.sds])
    model = GlmModel(kept, family, flat, dispersion, [])
    if (mode := model.mode()) is not None:
        estimates, covariance = np.array(mode[0]), np.reshape(mode[1], (len(terms), -1))
        weak_sds = np.sqrt(np.diag(np.array(shown.cov))) if shown.cov else np.array(weak.sds)
        if (np.sqrt(np.diag(covariance)) < _UNDETERMINED * weak_sds).all():
            null = np.array(weak.mean) * specification.formula.intercept
            return ClassicalFit(terms, model.n, estimates, covariance, null, dispersion)
    raise ValueError(
        "some coefficient has no maximum likelihood estimate, as when rows are separated or terms "
        "are collinear, so there is no g-prior; leave out the prior to get a weak default"
    )
