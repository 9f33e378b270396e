"""Lines a prior's parameters up with the terms of a model."""

from __future__ import annotations

from typing import Any

from polars_bayes import _native
from polars_bayes._base.messages import listed
from polars_bayes._base.terms import INTERCEPT, per_term
from polars_bayes.priors.base import (
    PER_TERM_PARAMETERS,
    Prior,
    likelihood_of,
    native_cache,
    parameters_with_defaults,
    training_of,
    update_of,
)
from polars_bayes.priors.kinds import has_noise_by_group


def require_regression(prior: Prior) -> None:
    if not likelihood_of(prior).is_normal:
        raise TypeError(
            f"a regression needs a Normal model, but the prior is {prior!r}; "
            "use posterior() for proportions and rates"
        )


def unsuited(prior: Prior, cause: str, cure: str = "Learn it as it will be used") -> ValueError:
    """The error for a learned prior in a model other than its own."""
    return ValueError(
        f"the prior was learned {cause}. {cure}; or, to use its numbers here all the same, pass "
        f"{type(prior).__name__}(**prior.parameters)"
    )


def _parts(term: str) -> tuple[str, ...]:
    """What makes a term the same column, whatever the order of an interaction's variables.

    A Boolean is `b[true]` as a factor and `b` as a number.
    """
    return tuple(sorted(part.removesuffix("[true]") for part in term.split(":")))


def _as_learned(prior: Prior, terms: tuple[str, ...]) -> tuple[str, ...]:
    """The name that a learned prior has for each of a model's terms."""
    training = training_of(prior)
    if training is None or set(training.terms) == set(terms):
        return terms
    learned = {_parts(term): term for term in training.terms}
    names = tuple(learned.get(_parts(term), term) for term in terms)
    if sorted(names) != sorted(training.terms):
        cause = f"for the terms {listed(training.terms)}, but the model has {listed(terms)}"
        raise unsuited(prior, cause)
    return names


def matched(prior: Prior, terms: tuple[str, ...]) -> dict[str, list[Any]]:
    """Each parameter as a list: one value, one per term, or a row-major matrix."""
    terms = _as_learned(prior, terms)
    parameters = parameters_with_defaults(prior)
    covariance = parameters.pop("cov", None)
    values = {}
    for name, value in parameters.items():
        is_per_term = name in PER_TERM_PARAMETERS
        values[name] = per_term(value, terms, f"the prior's {name}") if is_per_term else [value]
    if covariance is not None:
        per_term(covariance, terms, "the prior's cov")
        # Beside a mean given by name, the matrix follows the order of those names.
        names = list(parameters["mean"] if isinstance(parameters["mean"], dict) else terms)
        order = [names.index(term) for term in terms]
        values["cov"] = [covariance[row][column] for row in order for column in order]
    return values


def scalar_parameters(prior: Prior) -> dict[str, Any]:
    """The parameters of a prior for a single mean, proportion or rate."""
    values = {name: value for name, (value,) in matched(prior, (INTERCEPT,)).items()}
    if (variance := values.pop("cov", None)) is not None:
        values |= {"n0": 1 / variance} if hasattr(prior, "n0") else {"sd": variance**0.5}
    return values


def sigma_column(prior: Prior) -> str | None:
    """The column that holds each row's known noise sd, if the prior names one."""
    sigma = getattr(prior, "sigma", None)
    return sigma if isinstance(sigma, str) and not has_noise_by_group(prior) else None


def matched_numbers(prior: Prior, terms: tuple[str, ...]) -> dict[str, list[float]]:
    """As `matched`, for a model that takes no parameter from a column but sigma."""
    values = matched(prior, terms)
    if sigma_column(prior) is not None:
        # Each row is divided by its own sigma as it is read.
        values["sigma"] = [1.0]
    for name, numbers in values.items():
        if not all(isinstance(value, float) for value in numbers):
            raise TypeError(
                f"the prior's {name} must be given in numbers here; only expressions such as "
                "posterior() and coefficients() read it from columns"
            )
    return values


def native_prior(prior: Prior, terms: tuple[str, ...]) -> _native.RegressionPrior:
    """The prior as the core takes it. The last is kept, so that a simulation loop pays once."""
    cache = native_cache(prior)
    if (found := cache.get(terms)) is not None:
        return found
    require_regression(prior)
    built = _native.regression_prior(update_of(prior), matched_numbers(prior, terms))
    cache.clear()
    cache[terms] = built
    return built
