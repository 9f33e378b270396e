"""Comparisons and logic as arithmetic on 0 and 1, which carries a null or a NaN through."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import polars as pl

from polars_bayes.formula.syntax import AND, COMPARISONS, OR, Node

#: Each comparison, from the sign of the left side less the right.
_FROM_SIGN: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "==": lambda sign: 1.0 - sign.abs(),
    "!=": lambda sign: sign.abs(),
    "<": lambda sign: (-sign).clip(0.0),
    "<=": lambda sign: 1.0 - sign.clip(0.0),
    ">": lambda sign: sign.clip(0.0),
    ">=": lambda sign: 1.0 - (-sign).clip(0.0),
}
_OPERATORS: dict[str, Callable[[pl.Expr, str], pl.Expr]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def is_logical(node: Node) -> bool:
    """Whether its value is true or false, whatever the columns in it."""
    if node.kind == "group" or (node.kind == "call" and node.text == "I"):
        return len(node.children) == 1 and is_logical(node.children[0])
    if node.kind == "chain":
        is_comparison = len(node.operators) == 1 and node.operators[0] in COMPARISONS
        return is_comparison or node.operators[0] in (*AND, *OR)
    return node.kind == "sign" and node.text == "!"


def compare(comparison: str, left: pl.Expr, right: pl.Expr) -> pl.Expr:
    # Polars' own comparisons order NaN above every number.
    return _FROM_SIGN[comparison]((left - right).sign())


def compare_text(comparison: str, values: pl.Expr, text: str) -> pl.Expr:
    return _OPERATORS[comparison](values.cast(pl.String), text).cast(pl.Float64)


def is_nonzero(values: pl.Expr) -> pl.Expr:
    return values.sign().abs()


def joined(connective: str, truths: Sequence[pl.Expr]) -> pl.Expr:
    if connective in AND:
        return functools.reduce(operator.mul, truths)
    return functools.reduce(operator.add, truths).sign()
