"""A GLM's family and dispersion, and its Normal prior as the core takes it."""

from __future__ import annotations

import math
import sys

import numpy as np

from polars_bayes._base.messages import listed
from polars_bayes._native.glm import CoefficientPrior, Family
from polars_bayes.priors.base import Prior, training_of
from polars_bayes.priors.kinds import Normal
from polars_bayes.priors.matching import matched_numbers, unsuited
from polars_bayes.priors.parameters import checked_number

#: The links of each family, with its default first.
LINKS = {
    "binomial": ("logit", "probit", "cloglog"),
    "poisson": ("log",),
    "gamma": ("log",),
    "negative_binomial": ("log",),
}

#: What to do instead, for families that R has under these names.
_OTHER_FAMILIES = {
    "gaussian": "use lmb()",
    "normal": "use lmb()",
    "quasibinomial": "use 'binomial' with dispersion=",
    "quasipoisson": "use 'poisson' with dispersion=, or 'negative_binomial'",
}


def family_of(name: str, link: str | None) -> Family:
    if not isinstance(name, str):
        raise TypeError(f"family must be one of {listed(list(LINKS))} as text, got {name!r}")
    if name not in LINKS:
        cure = f"; {_OTHER_FAMILIES[name]}" if name in _OTHER_FAMILIES else ""
        raise ValueError(f"family must be one of {listed(list(LINKS))}, got {name!r}{cure}")
    links = LINKS[name]
    if link is not None and link not in links:
        raise ValueError(f"link must be {' or '.join(links)} for the {name} family, got {link!r}")
    return Family(name, link or links[0])


def require_glm_prior(prior: Prior | None) -> None:
    if prior is None:
        return
    if not isinstance(prior, Normal):
        raise TypeError(
            f"prior must be Normal(mean, sd) or dNormal(mu, Sigma) in a GLM, got {prior!r}; "
            "leave it out for a weak default"
        )
    if training_of(prior) is not None:
        raise unsuited(prior, "for a linear model, not for a link's scale", "Leave it out")
    if prior.sigma_df is not None:
        raise ValueError("sigma_df describes Normal noise; leave it out of a GLM's prior")


def dispersion_of(prior: Prior | None, dispersion: float | None) -> float | None:
    """The known dispersion. As in `dNormal`, a prior's sigma is its square root."""
    if dispersion is not None:
        dispersion = checked_number(dispersion, "dispersion", positive=True)
    if (sigma := getattr(prior, "sigma", None)) is None:
        return dispersion
    of_prior = checked_number(sigma, "the prior's sigma", positive=True) ** 2
    if dispersion is not None and not math.isclose(dispersion, of_prior):
        raise ValueError(
            f"dispersion is {dispersion:g}, but the prior's sigma makes it {of_prior:g}; "
            "give only one of them"
        )
    return of_prior if dispersion is None else dispersion


def coefficient_prior(prior: Prior, terms: tuple[str, ...]) -> CoefficientPrior:
    values = matched_numbers(prior, terms)
    return CoefficientPrior(
        values["mean"], values.get("sd", []), [0.0] * len(terms), values.get("cov")
    )


def as_normal(prior: CoefficientPrior, terms: tuple[str, ...]) -> Normal:
    """The default prior as an ordinary one, by term."""
    if not any(prior.centres):
        return Normal(*(dict(zip(terms, own, strict=True)) for own in (prior.mean, prior.sds)))
    mean, sds, centres = (np.array(own) for own in prior[:3])
    mean[0] -= mean @ centres
    covariance = np.diag(sds**2)
    covariance[0, 1:] = covariance[1:, 0] = -(centres * sds**2)[1:]
    covariance[0, 0] += (centres * sds) @ (centres * sds)
    # Where columns are far from zero, rounding alone could leave the matrix indefinite.
    covariance[0, 0] *= 1 + 4 * len(terms) * sys.float_info.epsilon
    return Normal(dict(zip(terms, mean.tolist(), strict=True)), cov=covariance)
