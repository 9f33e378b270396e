"""glmbayes' `Prior_Setup`: the arguments of its priors, calibrated on the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from polars_bayes._base.arguments import number
from polars_bayes._base.columns import IntoColumn
from polars_bayes._data.opening import IntoFrame
from polars_bayes.compat.glmbayes import as_vector
from polars_bayes.models.linear import lmb
from polars_bayes.priors.kinds import PerTerm
from polars_bayes.priors.parameters import checked_number, numbers_per_term
from polars_bayes.results.linear.g_prior import GPriorArguments, g_prior

Array: TypeAlias = npt.NDArray[np.float64]

MeanSource: TypeAlias = Literal["null_model", "null_effects", "full_model"]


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
    intercept_source: MeanSource = "null_model",
    effects_source: MeanSource = "null_effects",
    mu: PerTerm | None = None,
    k: float = 1,
) -> PriorSetup:
    """Zellner's g-prior, calibrated on the data: glmbayes' `Prior_Setup`.

    The prior has the share `pwt` of the posterior's weight, or is worth `n_prior` observations,
    or has the given `sd`. docs/from-r.md has the formulas.
    """
    fit = lmb(formula, data, weights=weights, counts=counts, offset=offset)
    p = len(fit.terms)

    def vector(value: PerTerm, argument: str, *, positive: bool) -> list[float]:
        terms = tuple(fit.terms)
        return numbers_per_term(as_vector(value), terms, argument, positive=positive)

    def positive_or_none(value: float | None, argument: str) -> float | None:
        return None if value is None else checked_number(value, argument, positive=True)

    (status,) = fit.status()["status"]
    if status == "collinear":
        raise ValueError("some terms are collinear, as with an empty cell, so there is no g-prior")
    if status == "exact fit":
        raise ValueError("the model fits the data exactly, so there is no noise to calibrate on")
    if not 0 <= number(k, "k") < np.inf or k + p < 2:
        raise ValueError(
            f"k must be zero or more, and at least 2 with the {p} terms added, got {k}"
        )

    sds = shares = None
    if sd is not None:
        sds = vector(sd, "sd", positive=True)
    else:
        default = 0.01 if p < 14 else 0.05
        shares = vector(default if pwt is None else pwt, "pwt", positive=True)
        if max(shares) >= 1:
            raise ValueError(f"pwt must be strictly between 0 and 1, got {pwt}")
    has_one_share = p == 1 or (sd is None and _is_scalar(pwt))
    if n_prior is None and not has_one_share:
        raise ValueError("n_prior is needed when sd or pwt has a value for each term")
    if n_prior is not None and has_one_share:
        shares = None

    arguments = GPriorArguments(
        sd=sds,
        pwt=shares,
        n_prior=positive_or_none(n_prior, "n_prior"),
        estimates_effects=_is_full(effects_source, "effects_source", "null_effects"),
        estimates_intercept=_is_full(intercept_source, "intercept_source", "null_model"),
        mu=None if mu is None else vector(mu, "mu", positive=False),
        dispersion=positive_or_none(dispersion, "dispersion"),
        k=k,
    )
    fields = g_prior(fit, arguments)
    if has_one_share:
        fields["pwt"] = float(fields["pwt"][0])
    return PriorSetup(terms=fit.terms, **fields)


def _is_scalar(value: Any) -> bool:
    return np.ndim(value) == 0 and not isinstance(value, Mapping)


def _is_full(source: str, argument: str, default: str) -> bool:
    if source not in (default, "full_model"):
        raise ValueError(f"{argument} must be '{default}' or 'full_model', got {source!r}")
    return source == "full_model"
