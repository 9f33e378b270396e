"""Carries a learned prior over to predictors that have been renamed since."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from polars_bayes._design.quantities import columns_of
from polars_bayes.formula import expand
from polars_bayes.formula.syntax import Node, parse
from polars_bayes.priors.base import PER_TERM_PARAMETERS, Prior, training_of

#: The kinds of basis that are kept by a column's name, and not by a variable's spelling.
_BY_COLUMN = ("times", "constants")


def new_names(prior: Prior, formula: str) -> dict[str, str]:
    """Pairs, in order, the predictors that only `prior` has with those that only `formula` has.

    They were renamed only if the data lacks the old names, which is for the caller to check.
    """
    if (training := training_of(prior)) is None or not training.variables:
        return {}
    learned = _predictors([_node(spelling) for spelling in training.variables])
    expanded = expand(formula, ["(others)"], takes_group_terms=True, takes_cbind=True)
    used = _predictors([node for term in expanded.terms for node in term])
    old = [name for name in learned if name not in used]
    new = [name for name in used if name not in learned]
    if len(old) != len(new) or "(others)" in new:
        return {}
    return dict(zip(old, new, strict=True))


def with_new_names(prior: Prior, names: Mapping[str, str]) -> Prior:
    """`prior` as it would have been learned from the columns under their new `names`."""
    if not names or (training := training_of(prior)) is None:
        return prior

    def respelled(spelling: str) -> str:
        return _renamed(_node(spelling), names).spelling()

    # A term's name is its variables, each with any level in brackets, joined by colons.
    stems = {spelling: respelled(spelling) for spelling in training.variables} | dict(names)
    pattern = re.compile(rf"(?<![^:])(?:{'|'.join(map(re.escape, stems))})(?![^:\[])")

    def term(name: str) -> str:
        return pattern.sub(lambda stem: stems[stem[0]], name)

    basis = {
        kind: {
            names.get(key, key) if kind in _BY_COLUMN else respelled(key): value
            for key, value in known.items()
        }
        for kind, known in training.basis.items()
    }
    changes: dict[str, Any] = {
        name: {term(key): item for key, item in value.items()}
        for name, value in prior.parameters.items()
        if name in PER_TERM_PARAMETERS and isinstance(value, dict)
    }
    changes["_training"] = training._replace(
        terms=list(map(term, training.terms)),
        variables=list(map(respelled, training.variables)),
        basis=basis,
    )
    return dataclasses.replace(prior, **changes)


def _node(spelling: str) -> Node:
    return parse(f"{spelling} ~ 1")[0]


def _predictors(variables: list[Node]) -> dict[str, None]:
    return dict.fromkeys(name for node in variables for name in columns_of(node))


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    if node.kind == "name":
        return node._replace(text=names.get(node.text, node.text))
    return node._replace(children=tuple(_renamed(child, names) for child in node.children))
