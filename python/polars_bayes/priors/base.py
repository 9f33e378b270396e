"""What every prior shares: validation, equality, printing, and the record of its training."""

from __future__ import annotations

import copy
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, TypeVar

from polars_bayes import _native
from polars_bayes.priors.likelihood import Likelihood
from polars_bayes.priors.parameters import (
    checked_matrix,
    checked_per_term,
    checked_scalar,
    hashable,
    shown,
)
from polars_bayes.priors.training import Training

#: The parameters that may have a value for each term.
PER_TERM_PARAMETERS = ("mean", "sd", "n0", "coefficients")

#: The parameters that need not be positive.
_SIGNED_PARAMETERS = ("mean", "coefficients", "skew", "growth", "dispersion", "burst")


_Prior = TypeVar("_Prior", bound="Prior")


@dataclass(frozen=True, repr=False, eq=False)
class Prior:
    """The base of every prior: frozen, and validated when built."""

    _is_for_regression_only: ClassVar[bool] = False
    # A field, so that `dataclasses.replace` keeps it.
    _training: Training | None = field(default=None, kw_only=True)

    @property
    def likelihood(self) -> Likelihood:
        """What this prior assumes of the rows."""
        raise NotImplementedError

    @property
    def _update(self) -> str:
        """The core's name for the update of this prior by its likelihood."""
        raise NotImplementedError

    @property
    def _defaults(self) -> dict[str, float]:
        """What that update takes for the parameters that were left out."""
        return {}

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that build this prior."""
        values = {own.name: getattr(self, own.name) for own in self._parameter_fields()}
        return {name: value for name, value in values.items() if value is not None}

    def _parameter_fields(self) -> list[Field[Any]]:
        return [own for own in fields(self) if own.name != "_training"]

    def __post_init__(self) -> None:
        for own in self._parameter_fields():
            name, value = own.name, getattr(self, own.name)
            if value is None and own.default is None:
                continue
            if name == "cov":
                value = checked_matrix(value, name)
            else:
                check = checked_per_term if name in PER_TERM_PARAMETERS else checked_scalar
                value = check(value, name, positive=name not in _SIGNED_PARAMETERS)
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
            (name, hashable(value, is_ordered=name == "mean" and "cov" in parameters))
            for name, value in parameters.items()
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Prior):
            return NotImplemented
        return type(self) is type(other) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())


def _rebuilt(kind: type[Prior], parameters: dict[str, Any], training: Training | None) -> Prior:
    return with_training(kind(**parameters), training)


def likelihood_of(prior: Prior) -> Likelihood:
    """The likelihood of an argument that has yet to be checked for being a prior."""
    if not isinstance(prior, Prior):
        raise TypeError(f"prior must be a prior such as Normal(...) or Flat(), got {prior!r}")
    return prior.likelihood


def update_of(prior: Prior) -> str:
    """The core's name for the update of `prior` by its likelihood."""
    return prior._update


def parameters_with_defaults(prior: Prior) -> dict[str, Any]:
    """The parameters that were given, and any others that the core's update needs."""
    return prior._defaults | prior.parameters


def is_for_regression_only(prior: Prior) -> bool:
    """Whether `posterior` lacks a closed form under `prior`."""
    return prior._is_for_regression_only


def training_of(prior: Prior) -> Training | None:
    """The model that `prior` was learned from, if it was learned."""
    return prior._training


def with_training(prior: _Prior, training: Training | None) -> _Prior:
    """Marks a prior that has just been built as learned."""
    object.__setattr__(prior, "_training", copy.deepcopy(training))
    return prior


def native_cache(prior: Prior) -> dict[tuple[str, ...], _native.RegressionPrior]:
    """A place that lives as long as `prior`, for its form in the core by a model's terms."""
    cache: dict[tuple[str, ...], _native.RegressionPrior] = vars(prior).setdefault("_native", {})
    return cache
