"""The kinds of prior. Each picks a likelihood, and serves both `posterior` and `lmb`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy.typing as npt

from polars_bayes._base.columns import IntoValue
from polars_bayes.priors.base import Prior
from polars_bayes.priors.likelihood import (
    BINOMIAL,
    GAMMA_KNOWN_SHAPE,
    NORMAL,
    NORMAL_KNOWN_SIGMA,
    POISSON,
    Likelihood,
)

PerTerm: TypeAlias = IntoValue | Sequence[IntoValue] | Mapping[str, IntoValue] | npt.ArrayLike


@dataclass(frozen=True, repr=False, eq=False)
class Flat(Prior):
    """p(coefficients, sigma²) ∝ 1 / sigma², whose intervals are the classical t intervals."""

    likelihood = NORMAL
    _update = "flat"


@dataclass(frozen=True, repr=False, eq=False)
class Normal(Prior):
    """A Normal mean or coefficients, N(mean, sd²) or N(mean, cov), with known noise sd `sigma`."""

    mean: PerTerm
    sd: PerTerm | None = None
    _: KW_ONLY
    sigma: IntoValue
    cov: npt.ArrayLike | None = None

    likelihood = NORMAL_KNOWN_SIGMA
    _update = "normal_normal"


@dataclass(frozen=True, repr=False, eq=False)
class NormalGamma(Prior):
    """1 / sigma² ~ Gamma(shape, rate), and N(mean, sigma² / n0) or N(mean, sigma² cov) given it."""

    mean: PerTerm
    n0: PerTerm | None = None
    _: KW_ONLY
    shape: IntoValue
    rate: IntoValue
    cov: npt.ArrayLike | None = None

    likelihood = NORMAL
    _update = "normal_gamma"


@dataclass(frozen=True, repr=False, eq=False)
class IndependentNormalGamma(Prior):
    """1 / sigma² ~ Gamma(shape, rate), independent of N(mean, sd²) or N(mean, cov)."""

    mean: PerTerm
    sd: PerTerm | None = None
    _: KW_ONLY
    shape: IntoValue
    rate: IntoValue
    cov: npt.ArrayLike | None = None

    likelihood = NORMAL
    _update = "independent"
    _is_for_regression_only = True


@dataclass(frozen=True, repr=False, eq=False)
class KnownCoefficients(Prior):
    """1 / sigma² ~ Gamma(shape, rate), with the coefficients fixed."""

    coefficients: PerTerm
    _: KW_ONLY
    shape: IntoValue
    rate: IntoValue

    likelihood = NORMAL
    _update = "known_coefficients"
    _is_for_regression_only = True


@dataclass(frozen=True, repr=False, eq=False)
class Beta(Prior):
    """A proportion, from Boolean or 0/1 rows, or from successes with `trials=`."""

    alpha: IntoValue
    beta: IntoValue

    likelihood = BINOMIAL
    _update = "beta_binomial"


@dataclass(frozen=True, repr=False, eq=False)
class Gamma(Prior):
    """A Poisson rate; or, given `response_shape`, the rate of a Gamma response of that shape."""

    shape: IntoValue
    rate: IntoValue
    _: KW_ONLY
    response_shape: IntoValue | None = None

    @property
    def likelihood(self) -> Likelihood:
        return POISSON if self.response_shape is None else GAMMA_KNOWN_SHAPE

    @property
    def _update(self) -> str:
        return "gamma_poisson" if self.response_shape is None else "gamma_gamma"


KINDS = (Flat, Normal, NormalGamma, IndependentNormalGamma, KnownCoefficients, Beta, Gamma)
