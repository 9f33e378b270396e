"""Priors. The prior picks the model, and the same object serves `posterior` and `lmb`."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy.typing as npt

from polars_bayes._arguments import IntoValue
from polars_bayes._parameters import checked_matrix, checked_per_term, checked_scalar, shown
from polars_bayes._plugin import Domain

PerTerm: TypeAlias = IntoValue | Sequence[IntoValue] | Mapping[str, IntoValue] | npt.ArrayLike


class Likelihood(NamedTuple):
    """What a prior assumes of the rows."""

    family: str
    """The name of the update in the core."""
    size: str | None = None
    """The argument that gives each row's size, `trials` or `exposure`; None for a Normal model."""
    response: Domain = "real"
    needs_spread: bool = False


class Prior:
    """The base of every prior: frozen, and validated when built."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _per_term: ClassVar[tuple[str, ...]] = ("mean", "sd", "n0", "coefficients")

    @property
    def likelihood(self) -> Likelihood:
        raise NotImplementedError

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that build this prior."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if name == "cov":
                value = checked_matrix(value, name)
            else:
                check = checked_per_term if name in self._per_term else checked_scalar
                value = check(value, name, positive=name not in ("mean", "coefficients"))
            object.__setattr__(self, name, value)
        if hasattr(self, "cov"):
            spread = "n0" if hasattr(self, "n0") else "sd"
            if (getattr(self, spread) is None) == (self.cov is None):
                raise ValueError(f"{type(self).__name__} takes either {spread} or cov")

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={shown(value)}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({arguments})"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self.parameters), ()


@dataclass(frozen=True, repr=False)
class Flat(Prior):
    """p(coefficients, sigma²) ∝ 1 / sigma², whose intervals are the classical t intervals."""

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("flat", needs_spread=True)


@dataclass(frozen=True, repr=False)
class Normal(Prior):
    """A Normal mean or coefficients, N(mean, sd²) or N(mean, cov), with known noise sd `sigma`."""

    mean: PerTerm
    sd: PerTerm | None = None
    _: KW_ONLY
    sigma: IntoValue
    cov: npt.ArrayLike | None = None

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("normal_normal")


@dataclass(frozen=True, repr=False)
class NormalGamma(Prior):
    """1 / sigma² ~ Gamma(shape, rate), and N(mean, sigma² / n0) or N(mean, sigma² cov) given it."""

    mean: PerTerm
    n0: PerTerm | None = None
    _: KW_ONLY
    shape: IntoValue
    rate: IntoValue
    cov: npt.ArrayLike | None = None

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("normal_gamma", needs_spread=True)


@dataclass(frozen=True, repr=False)
class IndependentNormalGamma(Prior):
    """1 / sigma² ~ Gamma(shape, rate), independent of N(mean, sd²) or N(mean, cov)."""

    mean: PerTerm
    sd: PerTerm | None = None
    _: KW_ONLY
    shape: IntoValue
    rate: IntoValue
    cov: npt.ArrayLike | None = None

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("independent", needs_spread=True)


@dataclass(frozen=True, repr=False)
class KnownCoefficients(Prior):
    """1 / sigma² ~ Gamma(shape, rate), with the coefficients fixed."""

    coefficients: PerTerm
    _: KW_ONLY
    shape: IntoValue
    rate: IntoValue

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("known_coefficients", needs_spread=True)


@dataclass(frozen=True, repr=False)
class Beta(Prior):
    """A proportion, from Boolean or 0/1 rows, or from successes with `trials=`."""

    alpha: IntoValue
    beta: IntoValue

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("beta_binomial", "trials", "whole")


@dataclass(frozen=True, repr=False)
class Gamma(Prior):
    """A Poisson rate; or, given `response_shape`, the rate of a Gamma response of that shape."""

    shape: IntoValue
    rate: IntoValue
    _: KW_ONLY
    response_shape: IntoValue | None = None

    @property
    def likelihood(self) -> Likelihood:
        if self.response_shape is None:
            return Likelihood("gamma_poisson", "exposure", "whole")
        return Likelihood("gamma_gamma", "exposure", "non_negative")
