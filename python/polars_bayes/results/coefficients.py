"""Questions about the coefficients, and about linear combinations of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _native
from polars_bayes._base.arguments import number, probability
from polars_bayes._base.terms import require_terms
from polars_bayes.priors.matching import matched
from polars_bayes.priors.parameters import numbers_per_term
from polars_bayes.results.solution import Solution

Contrasts: TypeAlias = Mapping[str, float] | Mapping[str, Mapping[str, float]] | npt.ArrayLike

SUMMARY_COLUMNS = ("term", "n", "mean", "sd", "lower", "upper")
_CONTRAST_COLUMNS = ("mean", "sd", "lower", "upper", "prob_below", "prob_above")


def summary(solution: Solution, level: float) -> pl.DataFrame:
    return solution.term_table(solution.model.summary(probability(level)), solution.terms)


def contrast(solution: Solution, weights: Contrasts, level: float, value: float) -> pl.DataFrame:
    names, matrix = _contrast_matrix(weights, solution.terms)
    if not math.isfinite(number(value, "value")):
        raise ValueError(f"value must be finite, got {value}")
    combinations = _native.Combinations(matrix.ravel(), [value] * len(names))
    columns = solution.model.tails(combinations, probability(level))
    return solution.term_table({name: columns[name] for name in _CONTRAST_COLUMNS}, names)


def _contrast_matrix(weights: Any, terms: tuple[str, ...]) -> tuple[list[str], _native.Floats]:
    """The name of each contrast, and a row of weights for each."""
    names = None
    if isinstance(weights, Mapping):
        rows = [weights]
        if weights and all(isinstance(row, Mapping) for row in weights.values()):
            names = list(map(str, weights))
            rows = list(weights.values())
        for row in rows:
            require_terms(row, terms, "weights")
        weights = [
            [number(row.get(term, 0), f"weights['{term}']") for term in terms] for row in rows
        ]
    matrix = np.array(weights, dtype=np.float64, ndmin=2, order="C")
    if matrix.shape[1:] != (len(terms),) or not np.isfinite(matrix).all():
        raise ValueError(f"weights must be finite, with one for each of the {len(terms)} terms")
    return names or [_spelled(row, terms) for row in matrix], matrix


def _spelled(weights: _native.Floats, terms: tuple[str, ...]) -> str:
    """A contrast as a sum, such as "a - 2*b"."""
    parts = []
    for weight, term in zip(weights, terms, strict=True):
        if weight:
            sign = "+" if weight > 0 else "-"
            product = f"{abs(weight):g}*{term}".removeprefix("1*")
            parts.append(f"{sign} {product}")
    return " ".join(parts).removeprefix("+ ") or "0"


def tail_probabilities(solution: Solution, value: object) -> pl.DataFrame:
    terms = solution.terms

    def tails(points: list[float]) -> _native.Table:
        return solution.model.tails(_native.Combinations(np.eye(len(terms)).ravel(), points))

    columns = tails(numbers_per_term(value, terms, "value", positive=False))
    if means := matched(solution.prior, terms).get("mean"):
        at_means = tails(means)
        below, above = at_means["prob_below"], at_means["prob_above"]
        prior_tail = below.zip_with(below < above, above)
    else:
        prior_tail = columns["prob_below"].clear(len(columns["prob_below"]))
    return solution.term_table({**columns, "prior_tail": prior_tail}, terms)
