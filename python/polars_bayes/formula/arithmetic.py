"""Compiles the arithmetic, comparisons and functions inside one variable to an expression."""

from __future__ import annotations

import operator
from collections.abc import Callable

import polars as pl

from polars_bayes._base.columns import as_float
from polars_bayes._base.dtypes import is_categorical
from polars_bayes.formula import logic, untyped
from polars_bayes.formula.columns import CONSTANTS, ColumnReader
from polars_bayes.formula.comparisons import compared
from polars_bayes.formula.factor_calls import FACTOR_FUNCTIONS
from polars_bayes.formula.moments import STATISTICS
from polars_bayes.formula.numbers_as_text import parsed
from polars_bayes.formula.syntax import BOOLEANS, COMPARISONS, Node, bind, operand

MAX_OPERATIONS = 200

_FUNCTIONS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "I": lambda x: x,
    "abs": pl.Expr.abs,
    "cos": pl.Expr.cos,
    "exp": pl.Expr.exp,
    "log": pl.Expr.log,
    "log10": pl.Expr.log10,
    "log1p": pl.Expr.log1p,
    "log2": lambda x: x.log(2),
    "sin": pl.Expr.sin,
    "sqrt": pl.Expr.sqrt,
}
_NUMPY_NAMES = {
    **{f"np.{name}": name for name in (*_FUNCTIONS, "mean", "median", "min", "max") if name != "I"},
    "np.absolute": "abs",
}
_ARITHMETIC: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}


class Arithmetic:
    """Every expression that it gives is Float64, with 0 and 1 for false and true."""

    def __init__(self, reader: ColumnReader) -> None:
        self.reader = reader

    def number(self, node: Node) -> pl.Expr:
        match node.kind:
            case "name" if self.reader.schema is None and node.text in CONSTANTS:
                return untyped.column_or_constant(node.text, CONSTANTS[node.text])
            case "name" if self.reader.is_constant(node):
                return pl.lit(float(CONSTANTS[node.text]), pl.Float64)
            case "name":
                return as_float(self.reader.column(node))
            case "number":
                return pl.lit(float(node.text), pl.Float64)
            case "sign" if node.text == "!":
                return 1.0 - self.truth(node.children[0])
            case "group" | "sign":
                inner = self.number(node.children[0])
                return -inner if node.text == "-" else inner
            case "chain" if node.operators[0] in COMPARISONS and len(node.operators) == 1:
                return compared(self.reader, node, self.number)
            case "chain" if logic.is_logical(node):
                return logic.joined(node.operators[0], list(map(self.truth, node.children)))
            case "chain" if node.operators[0] in _ARITHMETIC:
                return self.chain(node)
            case "call":
                return self.call(node)
        raise self.reader.error(node, "expected a number or a numeric column")

    def chain(self, node: Node) -> pl.Expr:
        first, second, *others = node.children
        if (
            node.operators[0] == "-"
            and (end := self.reader.time(first))
            and (start := self.reader.time(second))
        ):
            total = end.less(start)
        else:
            total = _ARITHMETIC[node.operators[0]](self.number(first), self.number(second))
        for sign, child in zip(node.operators[1:], others, strict=True):
            total = _ARITHMETIC[sign](total, self.number(child))
        return total

    def truth(self, node: Node) -> pl.Expr:
        values = self.number(node)
        return values if logic.is_logical(node) else logic.is_nonzero(values)

    def call(self, node: Node) -> pl.Expr:
        name, key = _NUMPY_NAMES.get(node.text, node.text), node.spelling()
        if name in _FUNCTIONS:
            parameters = ["base"] if name == "log" else []
            base = self.options(node, *parameters).get("base")
            result = _FUNCTIONS[name](self.number(node.children[0]))
            return result / self.number(base).log() if base else result
        if name in STATISTICS:
            # Missing values are always left out, so `na.rm` changes nothing.
            self.flag(self.options(node, "na.rm").get("na.rm"), default=True)
            return pl.lit(self.reader.memory.statistic(key, name, self.argument(node)), pl.Float64)
        match name:
            case "scale":
                options, x = self.options(node, "center", "scale"), self.argument(node)
                centred = self.flag(options.get("center"), default=True)
                mean, sd = self.reader.memory.scale(key, x, centred=centred)
                is_scaled = self.flag(options.get("scale"), default=True)
                return (x - mean) / sd if is_scaled else x - mean
            case "center":
                self.options(node)
                x = self.argument(node)
                return x - self.reader.memory.statistic(key, "mean", x)
            case "as.numeric":
                self.options(node)
                return self.as_numeric(node.children[0])
            case "cbind":
                raise self.reader.error(node, "cbind() can only be the whole left side")
        own_terms = (*FACTOR_FUNCTIONS, "offset", "poly", "bs", "ns")
        if name in own_terms:
            raise self.reader.error(node, f"{name}() can only be a term of its own")
        known = ", ".join([*_FUNCTIONS, *STATISTICS, "as.numeric", "center", "scale", *own_terms])
        raise self.reader.error(node, f"unknown function '{name}' (known: {known})")

    def as_numeric(self, node: Node) -> pl.Expr:
        dtype = self.reader.dtype(node) if node.kind == "name" else pl.Float64()
        if dtype == pl.String:
            self.reader.columns[node.text] = None
            return parsed(node.text)
        if is_categorical(dtype):
            raise self.reader.error(
                node,
                f"column '{node.text}' is a factor, whose number could be its label or, as in R, "
                "its position; add the one you mean as a numeric column",
            )
        return self.number(node)

    def argument(self, call: Node) -> pl.Expr:
        return self.number(self.bounded(operand(self.reader.text, call)))

    def options(self, call: Node, *names: str) -> dict[str, Node]:
        operand(self.reader.text, call)
        return bind(self.reader.text, call, "x", *names)

    def flag(self, node: Node | None, *, default: bool) -> bool:
        if node is not None and (node.kind != "name" or node.text not in BOOLEANS):
            raise self.reader.error(node, "expected TRUE or FALSE")
        return default if node is None else BOOLEANS[node.text]

    def bounded(self, node: Node) -> Node:
        """`node`, once it is known to involve a column and not to be too large."""
        nodes = list(node.walk())
        if len(nodes) > MAX_OPERATIONS:
            raise self.reader.error(node, f"one variable may have at most {MAX_OPERATIONS} parts")
        if not self.varies(node):
            raise self.reader.error(node, "this is a constant, and must involve a column")
        return node

    def varies(self, node: Node) -> bool:
        if node.kind == "name":
            return not self.reader.is_constant(node)
        if node.kind == "keyword" and node.text != "base":
            return False
        if node.kind == "call" and _NUMPY_NAMES.get(node.text, node.text) in STATISTICS:
            return False
        return any(map(self.varies, node.children))
