"""Priors. The prior picks the model, and the same object serves `posterior` and `lmb`."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy.typing as npt

from polars_bayes._base.arguments import IntoValue
from polars_bayes._base.plugin import Domain
from polars_bayes.priors.parameters import (
    checked_matrix,
    checked_per_term,
    checked_scalar,
    comparable,
    shown,
)

PerTerm: TypeAlias = IntoValue | Sequence[IntoValue] | Mapping[str, IntoValue] | npt.ArrayLike


class Likelihood(NamedTuple):
    """What a prior assumes of the rows."""

    family: str
    """The name of the update in the core."""
    size: str | None = None
    """The argument that gives each row's size, `trials` or `exposure`; None for a Normal model."""
    response: Domain = "real"
    needs_spread: bool = False

    @property
    def is_measured(self) -> bool:
        """Whether the response has a unit, as a count of events does not."""
        return self.response != "whole"


class Training(NamedTuple):
    """The model that `learn_prior` fitted, which gives a learned prior's numbers their meaning."""

    response: str | None
    """As a formula spells it; None if it was an expression."""
    terms: tuple[str, ...]
    options: dict[str, str | None]
    """Those that were given, such as `weights`, each with its column if it was just a column."""
    basis: dict[str, dict[str, Any]]
    """The levels of the factors, and the constants of `scale()` and `poly()`."""


class Prior:
    """The base of every prior: frozen, and validated when built."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _per_term: ClassVar[tuple[str, ...]] = ("mean", "sd", "n0", "coefficients")
    _training: Training | None = None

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
        return _rebuilt, (type(self), self.parameters, self._training)

    def _identity(self) -> tuple[object, ...]:
        # A matrix follows the order of the names in `mean`. No other order means anything.
        parameters = self.parameters
        return tuple(
            (name, comparable(value, is_ordered=name == "mean" and "cov" in parameters))
            for name, value in parameters.items()
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Prior):
            return NotImplemented
        return type(self) is type(other) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _trained(self, training: Training | None) -> Self:
        """Marks a prior that has just been built as learned."""
        object.__setattr__(self, "_training", copy.deepcopy(training))
        return self

    def _to_json(self) -> dict[str, Any]:
        """The prior as a saved fit holds it."""
        learned = {} if self._training is None else {"training": self._training._asdict()}
        return {"kind": type(self).__name__, **self.parameters, **learned}

    @staticmethod
    def _from_json(value: Mapping[str, Any]) -> Prior:
        parameters = dict(value)
        kinds = {kind.__name__: kind for kind in _KINDS}
        kind, training = kinds[parameters.pop("kind")], parameters.pop("training", None)
        if training is not None:
            training = Training(**training)._replace(terms=tuple(training["terms"]))
        return _rebuilt(kind, parameters, training)


def _rebuilt(kind: type[Prior], parameters: dict[str, Any], training: Training | None) -> Prior:
    return kind(**parameters)._trained(training)


@dataclass(frozen=True, repr=False, eq=False)
class Flat(Prior):
    """p(coefficients, sigma²) ∝ 1 / sigma², whose intervals are the classical t intervals."""

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("flat", needs_spread=True)


@dataclass(frozen=True, repr=False, eq=False)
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


@dataclass(frozen=True, repr=False, eq=False)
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


@dataclass(frozen=True, repr=False, eq=False)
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


@dataclass(frozen=True, repr=False, eq=False)
class KnownCoefficients(Prior):
    """1 / sigma² ~ Gamma(shape, rate), with the coefficients fixed."""

    coefficients: PerTerm
    _: KW_ONLY
    shape: IntoValue
    rate: IntoValue

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("known_coefficients", needs_spread=True)


@dataclass(frozen=True, repr=False, eq=False)
class Beta(Prior):
    """A proportion, from Boolean or 0/1 rows, or from successes with `trials=`."""

    alpha: IntoValue
    beta: IntoValue

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood("beta_binomial", "trials", "whole")


@dataclass(frozen=True, repr=False, eq=False)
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


_KINDS = (Flat, Normal, NormalGamma, IndependentNormalGamma, KnownCoefficients, Beta, Gamma)
