"""Which factors of each term are coded by contrasts, and which by a column for every level."""

from __future__ import annotations

from collections.abc import Container
from typing import TypeAlias

from polars_bayes.formula.algebra import Formula, GroupTerm
from polars_bayes.formula.syntax import Node

#: For each term, whether each of its variables is a factor coded by contrasts. The fixed terms
#: come first, and then those inside each group term.
Coding: TypeAlias = tuple[tuple[bool, ...], ...]


def has_margin(formula: Formula | GroupTerm, index: int, node: Node) -> bool:
    """Whether the term at `index`, without `node`, is the constant or lies in an earlier term."""
    margin = set(formula.terms[index]) - {node}
    return not margin or any(margin.issubset(earlier) for earlier in formula.terms[:index])


def coding_of(formula: Formula | GroupTerm, factors: Container[Node]) -> Coding:
    """R's rule: a factor has contrasts where the model already holds the term without it.

    With no intercept, the first factor of the first term that has one takes the constant's place.
    """
    coding, has_constant = [], formula.intercept
    for index, term in enumerate(formula.terms):
        contrasted = []
        for node in term:
            contrasted.append(node in factors and has_constant and has_margin(formula, index, node))
            has_constant = has_constant or node in factors
        coding.append(tuple(contrasted))
    return tuple(coding)
