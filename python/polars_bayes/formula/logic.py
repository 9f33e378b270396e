"""Logic as arithmetic on 0 and 1, which carries a null or a NaN through."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import polars as pl

from polars_bayes.formula.syntax import AND, COMPARISONS, OR, Node


def is_logical(node: Node) -> bool:
    """Whether its value is true or false, whatever the columns in it."""
    if node.kind == "group" or (node.kind == "call" and node.text == "I"):
        return len(node.children) == 1 and is_logical(node.children[0])
    if node.kind == "chain":
        is_comparison = len(node.operators) == 1 and node.operators[0] in COMPARISONS
        return is_comparison or node.operators[0] in (*AND, *OR)
    return node.kind == "sign" and node.text == "!"


def is_nonzero(values: pl.Expr) -> pl.Expr:
    return values.sign().abs()


def joined(connective: str, truths: Sequence[pl.Expr]) -> pl.Expr:
    if connective in AND:
        return functools.reduce(operator.mul, truths)
    return functools.reduce(operator.add, truths).sign()
