"""Compiles a formula's variables to Polars expressions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import polars as pl

from polars_bayes._arguments import column, require_numeric, suggestion
from polars_bayes._keys import is_categorical
from polars_bayes._plugin import Input, usable
from polars_bayes.formula.factors import Factor, Level
from polars_bayes.formula.syntax import FormulaError, Node

MAX_DEGREE = 15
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
_FACTOR_FUNCTIONS = ("C", "as.factor", "factor", "relevel")
_ARITHMETIC: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}
_COMPARISONS: dict[str, Callable[[pl.Expr, Any], pl.Expr]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_BOOLEANS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}


class Memory(Protocol):
    """Where levels and bases come from, by the spelling of their variable."""

    def is_factor(self, key: str, dtype: pl.DataType) -> bool: ...
    def levels(self, key: str, column: str | None, values: pl.Expr) -> list[Level]: ...
    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]: ...
    def polynomials(self, key: str, standardised: pl.Expr, degree: int) -> list[list[float]]: ...


class Numeric(NamedTuple):
    """A variable's columns; a plain one is given by name, so that it is never copied."""

    spelling: str
    columns: Sequence[str | pl.Expr]
    suffixes: Sequence[str] = ("",)


def horner(coefficients: Sequence[float], x: pl.Expr) -> pl.Expr:
    """The polynomial with these coefficients, highest power first."""
    first, *rest = coefficients
    return functools.reduce(lambda total, next_: total * x + next_, rest, pl.lit(first, pl.Float64))


class Compiler:
    """With no `schema`, dtypes are checked when the query runs and every column is numeric."""

    def __init__(self, text: str, schema: Mapping[str, pl.DataType] | None, memory: Memory) -> None:
        self.text = text
        self.schema = schema
        self.memory = memory
        self.columns: dict[str, None] = {}
        """The data's columns that have been used."""

    def error(self, node: Node, problem: str) -> FormulaError:
        return FormulaError.at(self.text, node.position, problem)

    def dtype(self, node: Node) -> pl.DataType:
        if self.schema is not None and node.text not in self.schema:
            hint = suggestion(node.text, self.schema)
            raise self.error(node, f"the data has no column '{node.text}'{hint.replace('?', '')}")
        return pl.Float64() if self.schema is None else self.schema[node.text]

    def variable(self, node: Node) -> Numeric | Factor:
        key = node.spelling()
        if node.kind == "name" and self.memory.is_factor(key, self.dtype(node)):
            return self.factor(key, node, None)
        if node.kind == "call" and node.text in _FACTOR_FUNCTIONS:
            return self.factor(key, node.children[0], *self.arguments(node, "ref"))
        if node.kind == "call" and node.text == "poly":
            columns = self.polynomials(self.bounded(node))
            return Numeric(key, columns, [f"[{power + 1}]" for power in range(len(columns))])
        if _is_comparison(node) and self.memory.is_factor(key, pl.Boolean()):
            return self.factor(key, node, None)
        return Numeric(key, [self.single(node)])

    def single(self, node: Node) -> str | pl.Expr:
        """One numeric column, by name if it is plain."""
        if node.kind != "name" or self.schema is None:
            return self.number(self.bounded(node))
        require_numeric(node.text, self.dtype(node))
        self.columns[node.text] = None
        return node.text

    def bounded(self, node: Node) -> Node:
        nodes = list(node.walk())
        if len(nodes) > MAX_OPERATIONS:
            raise self.error(node, f"one variable may have at most {MAX_OPERATIONS} parts")
        if all(part.kind != "name" for part in nodes):
            raise self.error(node, "this is a constant, and must involve a column")
        return node

    def number(self, node: Node) -> pl.Expr:
        match node.kind:
            case "name" if self.schema is None:
                return usable([Input(column(node.text), f"column '{node.text}'")])[0]
            case "name":
                self.single(node)
                return column(node.text).cast(pl.Float64)
            case "number":
                return pl.lit(float(node.text), pl.Float64)
            case "group" | "sign":
                inner = self.number(node.children[0])
                return -inner if node.text == "-" else inner
            case "chain" if _is_comparison(node):
                return self.comparison(node).cast(pl.Float64)
            case "chain" if node.operators[0] in _ARITHMETIC:
                total = self.number(node.children[0])
                for sign, child in zip(node.operators, node.children[1:], strict=True):
                    total = _ARITHMETIC[sign](total, self.number(child))
                return total
            case "call":
                return self.call(node)
        raise self.error(node, "expected a number or a numeric column")

    def comparison(self, node: Node) -> pl.Expr:
        if node.kind != "chain":
            return self.comparison(node.children[0])
        (left, right), compare = node.children, _COMPARISONS[node.operators[0]]
        if (
            left.kind == "name"
            and right.kind == "string"
            and (self.schema is None or is_categorical(self.dtype(left)))
        ):
            self.columns[left.text] = None
            return compare(column(left.text).cast(pl.String), right.text)
        # Polars orders NaN above everything; here it must not pass for a number.
        a, b = self.number(left), self.number(right)
        return pl.when(a.is_not_nan() & b.is_not_nan()).then(compare(a, b))

    def call(self, node: Node) -> pl.Expr:
        if node.text == "scale":
            centre, scale = self.arguments(node, "center", "scale")
            x, centred = (
                self.number(self.bounded(node.children[0])),
                self.flag(centre, default=True),
            )
            mean, sd = self.memory.scale(node.spelling(), x, centred=centred)
            return (x - mean) / sd if self.flag(scale, default=True) else x - mean
        if node.text in (*_FACTOR_FUNCTIONS, "poly", "offset"):
            raise self.error(node, f"{node.text}() can only be a term of its own")
        if node.text == "cbind":
            raise self.error(node, "fit each response with its own call")
        if node.text not in _FUNCTIONS:
            known = ", ".join([*_FUNCTIONS, *_FACTOR_FUNCTIONS, "offset", "poly", "scale"])
            raise self.error(node, f"unknown function '{node.text}' (known: {known})")
        base = self.arguments(node, *(["base"] if node.text == "log" else []))
        result = _FUNCTIONS[node.text](self.number(node.children[0]))
        return result / self.number(base[0]).log() if base and base[0] else result

    def arguments(self, node: Node, *options: str) -> list[Node | None]:
        """Each option after the first argument, given by position or by keyword."""
        given: dict[str, Node] = {}
        for index, child in enumerate(node.children[1:]):
            name = (
                child.text if child.kind == "keyword" else (*options, "")[min(index, len(options))]
            )
            if name not in options or name in given:
                accepted = ", ".join(["x", *options])
                raise self.error(child, f"unexpected argument; the call is {node.text}({accepted})")
            given[name] = child.children[0] if child.kind == "keyword" else child
        return [given.get(option) for option in options]

    def flag(self, node: Node | None, *, default: bool) -> bool:
        if node is not None and (node.kind != "name" or node.text not in _BOOLEANS):
            raise self.error(node, "expected TRUE or FALSE")
        return default if node is None else _BOOLEANS[node.text]

    def polynomials(self, node: Node) -> list[pl.Expr]:
        degree_node, raw = self.arguments(node, "degree", "raw")
        degree = (
            1.0
            if degree_node is None
            else float(degree_node.text)
            if degree_node.kind == "number"
            else 0.0
        )
        if degree not in range(1, MAX_DEGREE + 1):
            raise self.error(degree_node or node, f"the degree must be from 1 to {MAX_DEGREE}")
        x, key = self.number(self.bounded(node.children[0])), node.spelling()
        if self.flag(raw, default=False):
            return [x ** float(power) for power in range(1, int(degree) + 1)]
        mean, sd = self.memory.scale(key, x, centred=True)
        z = (x - mean) / sd
        return [horner(row, z) for row in self.memory.polynomials(key, z, int(degree))]

    def factor(self, key: str, node: Node, baseline: Node | None) -> Factor:
        if node.kind == "call" and node.text in _FACTOR_FUNCTIONS and baseline is not None:
            node = node.children[0]
        dtype: pl.DataType
        if node.kind == "name":
            self.columns[node.text] = None
            name, values, dtype = node.text, column(node.text), self.dtype(node)
            if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
                raise TypeError(f"column '{name}' cannot be a factor: it is {dtype}")
        elif _is_comparison(node):
            name, values, dtype = None, self.comparison(self.bounded(node)), pl.Boolean()
        else:
            name, values, dtype = None, self.number(self.bounded(node)), pl.Float64()
        factor = Factor(key, name, values, dtype, self.memory.levels(key, name, values))
        return self.rebased(factor, baseline) if baseline and factor.levels else factor

    def rebased(self, factor: Factor, node: Node) -> Factor:
        if node.kind == "call" and node.text == "Treatment":
            node = (
                node.children[0].children[0]
                if node.children[0].kind == "keyword"
                else node.children[0]
            )
        text = node.text if node.kind == "string" else node.spelling()
        for level, name in zip(factor.levels, factor.names, strict=True):
            if text in (name, str(level)) or _BOOLEANS.get(text) is level:
                others = [other for other in factor.levels if other is not level]
                return factor._replace(levels=[level, *others])
        raise self.error(
            node, f"the baseline must be one of the levels: {', '.join(factor.names[:12])}"
        )


def _is_comparison(node: Node) -> bool:
    if node.kind == "group" or (node.kind == "call" and node.text == "I"):
        return len(node.children) == 1 and _is_comparison(node.children[0])
    return len(node.operators) == 1 and node.operators[0] in _COMPARISONS
