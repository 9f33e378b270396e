"""The names of a model's terms, and arguments that hold a value for each."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from polars_bayes._base.messages import listed, suggestion

INTERCEPT = "(Intercept)"

#: The name of the noise sd among the draws, which no term may take.
SIGMA = "(sigma)"

#: The column that tells the responses of a `cbind` apart.
RESPONSE = "response"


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
