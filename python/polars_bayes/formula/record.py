"""An expanded formula as plain values, so that a saved fit never has to read its text again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from polars_bayes.formula.algebra import Formula, GroupTerm, Term
from polars_bayes.formula.coding import Coding
from polars_bayes.formula.syntax import Node


def to_record(formula: Formula, coding: Coding) -> dict[str, Any]:
    parts = formula.sums
    variables = dict.fromkeys(node for part in parts for term in part.terms for node in term)
    places = {node: index for index, node in enumerate(variables)}

    def products(terms: tuple[Term, ...]) -> list[list[int]]:
        return [[places[node] for node in term] for term in terms]

    return {
        "formula": formula.text,
        "dot": formula.dot,
        "intercept": formula.intercept,
        "response": formula.response,
        "offsets": formula.offsets,
        "variables": list(variables),
        "products": products(formula.terms),
        "group_terms": [
            own._asdict() | {"terms": products(own.terms)} for own in formula.group_terms
        ],
        "coding": coding,
    }


def from_record(record: Mapping[str, Any]) -> tuple[Formula, Coding]:
    variables = list(map(_node, record["variables"]))

    def terms(products: list[list[int]]) -> tuple[Term, ...]:
        return tuple(tuple(variables[index] for index in term) for term in products)

    formula = Formula(
        record["formula"],
        tuple(record["dot"]),
        _node(record["response"]),
        record["intercept"],
        terms(record["products"]),
        tuple(map(_node, record["offsets"])),
        tuple(
            GroupTerm(**own | {"keys": tuple(own["keys"]), "terms": terms(own["terms"])})
            for own in record["group_terms"]
        ),
    )
    return formula, tuple(map(tuple, record["coding"]))


def _node(fields: Any) -> Node:
    kind, text, position, children, operators = fields
    return Node(kind, text, position, tuple(map(_node, children)), tuple(operators))
