"""glmbayes' `Prior_Setup`: the arguments of its priors, calibrated on the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from polars_bayes._base.arguments import number
from polars_bayes._base.columns import IntoColumn
from polars_bayes._base.terms import INTERCEPT
from polars_bayes._data.opening import IntoFrame
from polars_bayes.compat.glmbayes import as_vector
from polars_bayes.models.classical import ClassicalFit, classical_fit
from polars_bayes.models.linear import lmb
from polars_bayes.priors.glm import family_of
from polars_bayes.priors.kinds import PerTerm
from polars_bayes.priors.parameters import checked_number, numbers_per_term
from polars_bayes.results.linear.fit import Fit
from polars_bayes.results.linear.g_prior import GPriorArguments, g_prior

Array: TypeAlias = npt.NDArray[np.float64]

MeanSource: TypeAlias = Literal["null_model", "null_effects", "full_model"]


@dataclass(frozen=True, eq=False)
class PriorSetup:
    """The arguments for the four constructors, with arrays in the order of `terms`.

    A GLM has only those of `dNormal`, and a `dispersion` only if its family has one or it is given.
    """

    terms: list[str]
    mu: Array
    Sigma: Array
    Sigma_0: Array | None
    dispersion: float | None
    shape: float | None
    shape_ING: float | None
    rate: float | None
    rate_gamma: float | None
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
    family: str = "gaussian",
    link: str | None = None,
    trials: IntoColumn | None = None,
    exposure: IntoColumn | None = None,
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
    if dispersion is not None:
        dispersion = checked_number(dispersion, "dispersion", positive=True)
    sources = (
        _is_full(intercept_source, "intercept_source", "null_model"),
        _is_full(effects_source, "effects_source", "null_effects"),
    )
    request = _Request(pwt, n_prior, sd, mu, *sources)
    if family == "gaussian":
        if link not in (None, "identity") or trials is not None or exposure is not None:
            raise ValueError("link, trials and exposure are for a GLM; pass its family= too")
        fit = lmb(formula, data, weights=weights, counts=counts, offset=offset)
        return _of_linear_fit(fit, request, dispersion, k)
    if weights is not None:
        raise ValueError("a GLM has no weights; pass trials= for a proportion's, or counts=")
    options = {"counts": counts, "offset": offset, "trials": trials, "exposure": exposure}
    classical = classical_fit(formula, data, family_of(family, link), dispersion, **options)
    return _of_glm(classical, request)


class _Request(NamedTuple):
    """What `prior_setup` was asked for, whatever the family."""

    pwt: PerTerm | None
    n_prior: float | None
    sd: PerTerm | None
    mu: PerTerm | None
    estimates_intercept: bool
    estimates_effects: bool

    def has_one_share(self, terms: Sequence[str]) -> bool:
        return len(terms) == 1 or (self.sd is None and _is_scalar(self.pwt))

    def arguments(
        self, terms: Sequence[str], dispersion: float | None, k: float
    ) -> GPriorArguments:
        def vector(value: PerTerm, argument: str, *, positive: bool) -> list[float]:
            return numbers_per_term(as_vector(value), tuple(terms), argument, positive=positive)

        sds = shares = n_prior = None
        if self.sd is not None:
            sds = vector(self.sd, "sd", positive=True)
        else:
            default = 0.01 if len(terms) < 14 else 0.05
            shares = vector(default if self.pwt is None else self.pwt, "pwt", positive=True)
            if max(shares) >= 1:
                raise ValueError(f"pwt must be strictly between 0 and 1, got {self.pwt}")
        if self.n_prior is not None:
            n_prior = checked_number(self.n_prior, "n_prior", positive=True)
            shares = None if self.has_one_share(terms) else shares
        elif not self.has_one_share(terms):
            raise ValueError("n_prior is needed when sd or pwt has a value for each term")
        return GPriorArguments(
            sd=sds,
            pwt=shares,
            n_prior=n_prior,
            estimates_effects=self.estimates_effects,
            estimates_intercept=self.estimates_intercept,
            mu=None if self.mu is None else vector(self.mu, "mu", positive=False),
            dispersion=dispersion,
            k=k,
        )


def _of_linear_fit(fit: Fit, request: _Request, dispersion: float | None, k: float) -> PriorSetup:
    if fit.keys.width:
        raise ValueError("prior_setup takes one response; make a call for each")
    p = len(fit.terms)
    (status,) = fit.status()["status"]
    if status == "collinear":
        raise ValueError("some terms are collinear, as with an empty cell, so there is no g-prior")
    if status == "exact fit":
        raise ValueError("the model fits the data exactly, so there is no noise to calibrate on")
    if not 0 <= number(k, "k") < np.inf or k + p < 2:
        raise ValueError(
            f"k must be zero or more, and at least 2 with the {p} terms added, got {k}"
        )
    fields = g_prior(fit, request.arguments(fit.terms, dispersion, k))
    if request.has_one_share(fit.terms):
        fields["pwt"] = float(fields["pwt"][0])
    return PriorSetup(terms=fit.terms, **fields)


def _of_glm(fit: ClassicalFit, request: _Request) -> PriorSetup:
    asked, variances = request.arguments(fit.terms, None, 1), np.diag(fit.covariance)
    if asked.sd is not None:
        shares = variances / (variances + np.square(asked.sd))
    elif asked.pwt is not None:
        shares = np.array(asked.pwt)
    else:
        assert asked.n_prior is not None
        shares = np.full(len(fit.terms), asked.n_prior / (asked.n_prior + fit.n))
    is_intercept = np.array(fit.terms) == INTERCEPT
    is_estimated = np.where(is_intercept, asked.estimates_intercept, asked.estimates_effects)
    mu = np.array(asked.mu or np.where(is_estimated, fit.estimates, fit.null_estimates))
    widening = np.sqrt((1 - shares) / shares)
    return PriorSetup(
        terms=list(fit.terms),
        mu=mu,
        Sigma=fit.covariance * np.outer(widening, widening),
        dispersion=fit.dispersion,
        coefficients=(1 - shares) * fit.estimates + shares * mu,
        pwt=float(shares[0]) if request.has_one_share(fit.terms) else shares,
        n_prior=asked.n_prior or float(fit.n * shares[0] / (1 - shares[0])),
        n_effective=fit.n,
        **dict.fromkeys(("Sigma_0", "shape", "shape_ING", "rate", "rate_gamma")),
    )


def _is_scalar(value: Any) -> bool:
    return np.ndim(value) == 0 and not isinstance(value, Mapping)


def _is_full(source: str, argument: str, default: str) -> bool:
    if source not in (default, "full_model"):
        raise ValueError(f"{argument} must be '{default}' or 'full_model', got {source!r}")
    return source == "full_model"
