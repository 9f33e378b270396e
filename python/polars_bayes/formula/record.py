"""An expanded formula as plain values, so that a saved fit never has to read its text again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from polars_bayes.formula.algebra import Formula
from polars_bayes.formula.coding import Coding
from polars_bayes.formula.syntax import Node


def to_record(formula: Formula, coding: Coding) -> dict[str, Any]:
    variables = dict.fromkeys(node for term in formula.terms for node in term)
    places = {node: index for index, node in enumerate(variables)}
    return {
        "formula": formula.text,
        "dot": formula.dot,
        "intercept": formula.intercept,
        "response": formula.response,
        "offsets": formula.offsets,
        "variables": list(variables),
        "products": [[places[node] for node in term] for term in formula.terms],
        "coding": coding,
    }


def from_record(record: Mapping[str, Any]) -> tuple[Formula, Coding]:
    variables = list(map(_node, record["variables"]))
    formula = Formula(
        record["formula"],
        tuple(record["dot"]),
        _node(record["response"]),
        record["intercept"],
        tuple(tuple(variables[index] for index in term) for term in record["products"]),
        tuple(map(_node, record["offsets"])),
    )
    return formula, tuple(map(tuple, record["coding"]))


def _node(fields: Any) -> Node:
    kind, text, position, children, operators = fields
    return Node(kind, text, position, tuple(map(_node, children)), tuple(operators))
