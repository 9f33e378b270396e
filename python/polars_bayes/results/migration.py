"""Brings the model in a saved fit up to today's format, one format at a time.

Format 1 kept only the formula's text, so its terms, coding and baselines are worked out here by
the rules of the release that wrote it.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from polars_bayes.formula.algebra import Formula
from polars_bayes.formula.coding import Coding, has_margin
from polars_bayes.formula.expanding import Reading
from polars_bayes.formula.levels import Level, Levels
from polars_bayes.formula.memory import UNROUNDED
from polars_bayes.formula.record import to_record
from polars_bayes.formula.syntax import BOOLEANS, COMPARISONS, Node


def from_format_1(model: dict[str, Any], checksum: str, *, has_rows: bool) -> dict[str, Any]:
    """The model in format 2. The file's `checksum` stands as the name of its rows."""
    formula = Reading(model["formula"], tuple(model["dot"])).formula()
    saved = model["learned"].get("levels", {})
    factors = {
        node: _typed(_baseline_first(node, saved[node.spelling()]))
        for term in formula.terms
        for node in term
        if node.spelling() in saved
    }
    typed = {node.spelling(): levels._asdict() for node, levels in factors.items()}
    learned = model["learned"] | {"levels": typed, "precisions": _precisions(formula)}
    footprint = {"readings": [checksum] if has_rows else [], "checksums": None}
    added = {"learned": learned, "footprint": footprint}
    return model | to_record(formula, _coding(formula, set(factors))) | added


def from_format_2(model: dict[str, Any]) -> dict[str, Any]:
    """The model in format 3. Every fit was linear, with one table and one response."""
    absent: dict[str, Any] = {"group_terms": [], "varying": [], "noise_keys": [], "tables": {}}
    return model | absent | {"kind": "lmb", "details": {}, "separates_responses": False}


def _precisions(formula: Formula) -> dict[str, str]:
    """Numbers were compared as Float64, whatever their columns were."""
    variables = (formula.response, *formula.offsets, *itertools.chain(*formula.terms))
    return {
        node.spelling(): UNROUNDED
        for variable in variables
        for node in variable.walk()
        if node.operators and node.operators[0] in COMPARISONS
    }


def _coding(formula: Formula, factors: set[Node]) -> Coding:
    """With no intercept, the first factor that would have had contrasts kept all its levels."""
    coding, has_constant = [], formula.intercept
    for index, term in enumerate(formula.terms):
        contrasted = []
        for node in term:
            could_have = node in factors and has_margin(formula, index, node)
            contrasted.append(could_have and has_constant)
            has_constant = has_constant or could_have
        coding.append(tuple(contrasted))
    return tuple(coding)


def _baseline_first(factor: Node, levels: list[Level]) -> list[Level]:
    """The second argument of the outermost call named the baseline, whatever it looked like."""
    if factor.kind != "call" or len(factor.children) < 2:
        return levels
    node = _without_keyword(factor.children[1])
    if node.kind == "call" and node.text == "Treatment":
        node = _without_keyword(node.children[0])
    text = node.text if node.kind == "string" else node.spelling()

    def is_named(level: Level) -> bool:
        if isinstance(level, bool):
            return text == str(level).lower() or BOOLEANS.get(text) is level
        return text == str(level)

    return sorted(levels, key=lambda level: not is_named(level))


def _without_keyword(node: Node) -> Node:
    return node.children[0] if node.kind == "keyword" else node


def _typed(levels: list[Level]) -> Levels:
    """Format 1 kept no dtypes. Its dates and times were text, which still matches them."""
    kinds = set(map(type, levels))
    if kinds in ({str}, {bool}):
        return Levels(levels, ["String" if str in kinds else "Boolean"])
    numbers = [level for level in levels if not isinstance(level, str)]
    if float not in kinds:
        largest = max(numbers)
        if min(numbers) >= -(2**63) and largest < 2**63:
            return Levels(levels, ["Int64"])
        return Levels(levels, ["Int128" if largest < 2**127 else "UInt128"])
    with np.errstate(over="ignore"):
        narrow = np.array(numbers, np.float32)
    shortest: list[Level] = [float(str(x)) for x in narrow]
    # A Float32 column's 0.1 was saved as 0.10000000149011612.
    if narrow.tolist() == numbers != shortest:
        named = [old if old == new else new for old, new in zip(levels, shortest, strict=True)]
        return Levels(named, ["Float32"])
    return Levels(levels, ["Float64"])
