"""Lines a prior's parameters up with the terms of a model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from polars_bayes import _core
from polars_bayes._base.arguments import suggestion
from polars_bayes.priors.kinds import Likelihood, Prior

INTERCEPT = "(Intercept)"


def likelihood_of(prior: Prior) -> Likelihood:
    if not isinstance(prior, Prior):
        raise TypeError(f"prior must be a prior such as Normal(...) or Flat(), got {prior!r}")
    return prior.likelihood


def require_regression(prior: Prior) -> None:
    if likelihood_of(prior).size is not None:
        raise TypeError(
            f"a regression needs a Normal model, but the prior is {prior!r}; "
            "use posterior() for proportions and rates"
        )


def listed(terms: Collection[str]) -> str:
    return ", ".join(list(terms)[:12]) + (", ..." if len(terms) > 12 else "")


def require_terms(names: Collection[str], terms: Collection[str], argument: str) -> None:
    for name in names:
        if name not in terms:
            raise ValueError(
                f"{argument} names '{name}', which is not among the terms ({listed(terms)})"
                f"{suggestion(name, terms)}"
            )


def per_term(value: Any, terms: tuple[str, ...], argument: str) -> list[Any]:
    """One number, a sequence in term order or a mapping by term name, as a list in term order."""
    if isinstance(value, Mapping):
        require_terms(value, terms, argument)
        if missing := [term for term in terms if term not in value]:
            raise ValueError(f"{argument} has no value for {listed(missing)}")
        return [value[term] for term in terms]
    if not isinstance(value, tuple):
        return [value] * len(terms)
    if len(value) != len(terms):
        raise ValueError(
            f"{argument} has size {len(value)}, but the model has {len(terms)} terms: "
            f"{listed(terms)}"
        )
    return list(value)


def unsuited(prior: Prior, cause: str, cure: str = "Learn it as it will be used") -> ValueError:
    """The error for a learned prior in a model other than its own."""
    return ValueError(
        f"the prior was learned {cause}. {cure}; or, to use its numbers here all the same, pass "
        f"{type(prior).__name__}(**prior.parameters)"
    )


def matched(prior: Prior, terms: tuple[str, ...]) -> dict[str, list[Any]]:
    """Each parameter as a list: one value, one per term, or a row-major matrix."""
    if prior._training is not None and set(learned := prior._training.terms) != set(terms):
        cause = f"for the terms {listed(learned)}, but the model has {listed(terms)}"
        raise unsuited(prior, cause)
    parameters = prior.parameters
    covariance = parameters.pop("cov", None)
    values = {
        name: per_term(value, terms if name in prior._per_term else ("",), f"the prior's {name}")
        for name, value in parameters.items()
    }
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
    return sigma if isinstance(sigma, str) else None


def core_prior(prior: Prior, terms: tuple[str, ...]) -> _core.RegressionPrior:
    """The factored prior. It is kept on the prior, so that a simulation loop pays for it once."""
    cache: dict[tuple[str, ...], _core.RegressionPrior] = getattr(prior, "_factored", {})
    if terms not in cache:
        require_regression(prior)
        values = matched(prior, terms)
        if sigma_column(prior) is not None:
            values["sigma"] = [1.0]
        for name, entries in values.items():
            if not all(isinstance(entry, float) for entry in entries):
                raise TypeError(
                    f"the prior's {name} must be given in numbers here; only expressions such as "
                    "posterior() and coefficients() read it from columns"
                )
        factored = _core.RegressionPrior({"kind": prior.likelihood.family, "values": values})
        cache = {terms: factored}
        object.__setattr__(prior, "_factored", cache)
    return cache[terms]
