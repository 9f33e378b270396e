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
    OVERDISPERSED_BINOMIAL,
    OVERDISPERSED_POISSON,
    POISSON,
    Likelihood,
)
from polars_bayes.priors.parameters import require_within

PerTerm: TypeAlias = IntoValue | Sequence[IntoValue] | Mapping[str, IntoValue] | npt.ArrayLike


@dataclass(frozen=True, repr=False, eq=False)
class Flat(Prior):
    """p(coefficients, sigma²) ∝ 1 / sigma², whose intervals are the classical t intervals."""

    likelihood = NORMAL
    _update = "flat"


@dataclass(frozen=True, repr=False, eq=False)
class Normal(Prior):
    """A Normal mean or coefficients, N(mean, sd²) or N(mean, cov), with noise sd `sigma`.

    The noise is known, unless `sigma_df` is given. Each group then has its own, and `sigma` is the
    typical one: a group's variance is sigma_df sigma² / χ²(sigma_df). `skew` is the skewness of
    the rows, and `growth` the share of the spread between groups that grows with their noise.
    A GLM needs no `sigma`.
    """

    mean: PerTerm
    sd: PerTerm | None = None
    _: KW_ONLY
    sigma: IntoValue | None = None
    cov: npt.ArrayLike | None = None
    sigma_df: IntoValue | None = None
    skew: IntoValue | None = None
    growth: IntoValue | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma_df is None and (self.skew is not None or self.growth is not None):
            raise ValueError("skew and growth describe noise by group, so they need sigma_df")
        if isinstance(self.growth, float) and not 0 <= self.growth < 1:
            raise ValueError(f"growth must be at least 0 and below 1, got {self.growth}")

    @property
    def likelihood(self) -> Likelihood:
        if self.sigma is None:
            raise TypeError(
                "a Normal prior needs sigma=, the known sd of the noise, except in a GLM; "
                "if that is unknown, use NormalGamma or IndependentNormalGamma"
            )
        return NORMAL_KNOWN_SIGMA if self.sigma_df is None else NORMAL

    @property
    def _update(self) -> str:
        return "normal_normal" if self.sigma_df is None else "normal_by_group"

    @property
    def _defaults(self) -> dict[str, float]:
        return {} if self.sigma_df is None else {"skew": 0.0, "growth": 0.0}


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
    """A proportion, from Boolean or 0/1 rows, or from successes with `trials=`.

    `dispersion` is the correlation between two trials of one row. `row_size` is then the typical
    number of trials in a row, Σt² / Σt, which only `posterior_from_stats` needs.
    """

    alpha: IntoValue
    beta: IntoValue
    _: KW_ONLY
    dispersion: IntoValue | None = None
    row_size: IntoValue | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self.dispersion, "dispersion", 1)
        if self.row_size is not None and self.dispersion is None:
            raise ValueError("row_size describes overdispersed rows, so it needs dispersion")

    @property
    def likelihood(self) -> Likelihood:
        return BINOMIAL if self.dispersion is None else OVERDISPERSED_BINOMIAL

    @property
    def _update(self) -> str:
        return "beta_binomial" if self.dispersion is None else "beta_overdispersed"


@dataclass(frozen=True, repr=False, eq=False)
class Gamma(Prior):
    """A Poisson rate; or, given `response_shape`, the rate of a Gamma response of that shape.

    With `dispersion` or `burst`, a count of mean m has variance (1 + burst) m + dispersion m².
    `row_size` is then a row's typical exposure, Σt² / Σt, which only `posterior_from_stats` needs.
    """

    shape: IntoValue
    rate: IntoValue
    _: KW_ONLY
    response_shape: IntoValue | None = None
    dispersion: IntoValue | None = None
    burst: IntoValue | None = None
    row_size: IntoValue | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self.dispersion, "dispersion")
        require_within(self.burst, "burst")
        if self._is_overdispersed and self.response_shape is not None:
            raise ValueError("dispersion and burst are for counts; leave out response_shape")
        if self.row_size is not None and not self._is_overdispersed:
            raise ValueError("row_size describes overdispersed rows, so it needs dispersion")

    @property
    def _is_overdispersed(self) -> bool:
        return self.dispersion is not None or self.burst is not None

    @property
    def likelihood(self) -> Likelihood:
        if self._is_overdispersed:
            return OVERDISPERSED_POISSON
        return POISSON if self.response_shape is None else GAMMA_KNOWN_SHAPE

    @property
    def _update(self) -> str:
        if self._is_overdispersed:
            return "gamma_overdispersed"
        return "gamma_poisson" if self.response_shape is None else "gamma_gamma"

    @property
    def _defaults(self) -> dict[str, float]:
        return {"dispersion": 0.0, "burst": 0.0} if self._is_overdispersed else {}


KINDS = (Flat, Normal, NormalGamma, IndependentNormalGamma, KnownCoefficients, Beta, Gamma)


def has_noise_by_group(prior: Prior) -> bool:
    return isinstance(prior, Normal) and prior.sigma_df is not None
