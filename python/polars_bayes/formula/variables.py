"""Compiles a formula's variables to Polars expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import polars as pl

from polars_bayes._base.columns import column
from polars_bayes._base.dtypes import is_categorical
from polars_bayes._base.messages import suggestion
from polars_bayes.formula import logic, times, untyped
from polars_bayes.formula.factor_calls import FACTOR_FUNCTIONS, FactorCall
from polars_bayes.formula.factors import Factor
from polars_bayes.formula.levels import Levels
from polars_bayes.formula.moments import STATISTICS, horner
from polars_bayes.formula.numbers_as_text import parsed, require_numbers
from polars_bayes.formula.syntax import BOOLEANS, COMPARISONS, FormulaError, Node, bind, operand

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
_CONSTANTS = {"pi": math.pi, "np.pi": math.pi, **BOOLEANS}


class Memory(Protocol):
    """Where all that depends on the data comes from, by the spelling of its variable."""

    def is_factor(self, key: str, dtype: pl.DataType) -> bool: ...
    def is_constant(self, name: str, *, is_column: bool) -> bool: ...
    def time_kind(self, name: str, dtype: pl.DataType) -> str | None: ...
    def levels(self, call: FactorCall, values: pl.Expr, dtype: pl.DataType) -> Levels: ...
    def statistic(self, key: str, name: str, values: pl.Expr) -> float: ...
    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]: ...
    def polynomials(self, key: str, values: pl.Expr, degree: int) -> list[list[float]]: ...


class Numeric(NamedTuple):
    """A variable's columns; a plain one is given by name, so that it is never copied."""

    spelling: str
    columns: Sequence[str | pl.Expr]
    suffixes: Sequence[str] = ("",)


class Compiler:
    """With no `schema`, dtypes are checked when the query runs and every column is numeric."""

    def __init__(self, text: str, schema: Mapping[str, pl.DataType] | None, memory: Memory) -> None:
        self.text = text
        self.schema = schema
        self.memory = memory
        self.columns: dict[str, None] = {}
        """The data's columns that have been used."""
        self.time_kinds: set[str] = set()
        """Those of the columns in the variable being compiled."""
        self.has_one_column = True
        """Whether that variable names just one column."""

    def error(self, node: Node, problem: str) -> FormulaError:
        return FormulaError.at(self.text, node.position, problem)

    def dtype(self, node: Node) -> pl.DataType:
        if self.schema is not None and node.text not in self.schema:
            hint = suggestion(node.text, self.schema)
            raise self.error(node, f"the data has no column '{node.text}'{hint.replace('?', '')}")
        return pl.Float64() if self.schema is None else self.schema[node.text]

    def variable(self, node: Node) -> Numeric | Factor:
        self.begin(node)
        key = node.spelling()
        if (
            (node.kind == "name" and self.memory.is_factor(key, self.dtype(node)))
            or (node.kind == "call" and node.text in FACTOR_FUNCTIONS)
            or (logic.is_logical(node) and self.memory.is_factor(key, pl.Boolean()))
        ):
            return self.factor(FactorCall(self.text, node))
        if node.kind == "call" and node.text == "poly":
            columns = self.polynomials(self.bounded(node))
            return Numeric(key, columns, [f"[{power + 1}]" for power in range(len(columns))])
        source = self.column(node) if node.kind == "name" else self.number(self.bounded(node))
        return Numeric(key, [source])

    def quantity(self, node: Node) -> str | pl.Expr:
        """A response or an offset, which may be a length of time but not a point in it."""
        self.begin(node)
        if node.kind != "name":
            return self.number(self.bounded(node))
        if self.schema is None:
            return untyped.number(node.text, (pl.Duration,))
        if isinstance(dtype := self.dtype(node), pl.Date | pl.Datetime):
            require_numbers(node.text, dtype)
        return self.column(node)

    def begin(self, variable: Node) -> None:
        self.time_kinds = set()
        if self.schema is None:
            names = {node.text for node in variable.walk() if node.kind == "name"}
            self.has_one_column = len(names - _CONSTANTS.keys()) == 1

    def column(self, node: Node) -> str | pl.Expr:
        """A column as numbers; by name if it is plain."""
        dtype = self.dtype(node)
        kind = self.memory.time_kind(node.text, dtype)
        if self.schema is None:
            dates = (pl.Date,) if self.has_one_column else ()
            return untyped.number(node.text, (*dates, pl.Datetime, pl.Duration), kind=kind)
        if kind and (time := self.time(node)):
            return time.whole + time.fraction
        require_numbers(node.text, dtype)
        self.columns[node.text] = None
        return node.text

    def time(self, node: Node) -> times.Split | None:
        """The days or seconds in a column that held dates, times or durations when fitted."""
        if node.kind != "name" or self.schema is None or node.text not in self.schema:
            return None
        dtype = self.dtype(node)
        if (kind := self.memory.time_kind(node.text, dtype)) is None:
            return None
        self.columns[node.text] = None
        self.time_kinds.add(kind)
        if times.DATE in self.time_kinds and len(self.time_kinds) > 1:
            raise self.error(
                node, "this mixes days (a Date) with seconds; cast the Date to a Datetime first"
            )
        return times.split(node.text, dtype, kind)

    def is_constant(self, node: Node) -> bool:
        """Whether a name such as `pi` has its usual value, since no column has that name."""
        if node.text not in _CONSTANTS or self.schema is None:
            return False
        return self.memory.is_constant(node.text, is_column=node.text in self.schema)

    def bounded(self, node: Node) -> Node:
        nodes = list(node.walk())
        if len(nodes) > MAX_OPERATIONS:
            raise self.error(node, f"one variable may have at most {MAX_OPERATIONS} parts")
        if not self.varies(node):
            raise self.error(node, "this is a constant, and must involve a column")
        return node

    def varies(self, node: Node) -> bool:
        if node.kind == "name":
            return not self.is_constant(node)
        if node.kind == "keyword" and node.text != "base":
            return False
        if node.kind == "call" and _NUMPY_NAMES.get(node.text, node.text) in STATISTICS:
            return False
        return any(map(self.varies, node.children))

    def number(self, node: Node) -> pl.Expr:
        match node.kind:
            case "name" if self.schema is None and node.text in _CONSTANTS:
                return untyped.column_or_constant(node.text, _CONSTANTS[node.text])
            case "name" if self.is_constant(node):
                return pl.lit(float(_CONSTANTS[node.text]), pl.Float64)
            case "name":
                source = self.column(node)
                return column(source).cast(pl.Float64) if isinstance(source, str) else source
            case "number":
                return pl.lit(float(node.text), pl.Float64)
            case "sign" if node.text == "!":
                return 1.0 - self.truth(node.children[0])
            case "group" | "sign":
                inner = self.number(node.children[0])
                return -inner if node.text == "-" else inner
            case "chain" if node.operators[0] in COMPARISONS and len(node.operators) == 1:
                return self.comparison(node)
            case "chain" if logic.is_logical(node):
                return logic.joined(node.operators[0], list(map(self.truth, node.children)))
            case "chain" if node.operators[0] in _ARITHMETIC:
                return self.arithmetic(node)
            case "call":
                return self.call(node)
        raise self.error(node, "expected a number or a numeric column")

    def arithmetic(self, node: Node) -> pl.Expr:
        first, second, *others = node.children
        if node.operators[0] == "-" and (end := self.time(first)) and (start := self.time(second)):
            # Seconds since 1970 are too large to hold nanoseconds, but their difference is not.
            total = (end.whole - start.whole) + (end.fraction - start.fraction)
        else:
            total = _ARITHMETIC[node.operators[0]](self.number(first), self.number(second))
        for sign, child in zip(node.operators[1:], others, strict=True):
            total = _ARITHMETIC[sign](total, self.number(child))
        return total

    def truth(self, node: Node) -> pl.Expr:
        values = self.number(node)
        return values if logic.is_logical(node) else logic.is_nonzero(values)

    def comparison(self, node: Node) -> pl.Expr:
        (left, right), sign = node.children, node.operators[0]
        is_text = left.kind == "name" and right.kind == "string"
        if is_text and (self.schema is None or self.holds_text(left)):
            self.columns[left.text] = None
            return logic.compare_text(sign, column(left.text), right.text)
        return logic.compare(sign, self.number(left), self.number(right))

    def holds_text(self, node: Node) -> bool:
        dtype = self.dtype(node)
        return is_categorical(dtype) or dtype == pl.Null

    def call(self, node: Node) -> pl.Expr:
        name, key = _NUMPY_NAMES.get(node.text, node.text), node.spelling()
        if name in _FUNCTIONS:
            base = self.options(node, *(["base"] if name == "log" else [])).get("base")
            result = _FUNCTIONS[name](self.number(node.children[0]))
            return result / self.number(base).log() if base else result
        if name in STATISTICS:
            # Missing values are always left out, so `na.rm` changes nothing.
            self.flag(self.options(node, "na.rm").get("na.rm"), default=True)
            return pl.lit(self.memory.statistic(key, name, self.argument(node)), pl.Float64)
        match name:
            case "scale":
                options, x = self.options(node, "center", "scale"), self.argument(node)
                centred = self.flag(options.get("center"), default=True)
                mean, sd = self.memory.scale(key, x, centred=centred)
                return (
                    (x - mean) / sd if self.flag(options.get("scale"), default=True) else x - mean
                )
            case "center":
                self.options(node)
                x = self.argument(node)
                return x - self.memory.statistic(key, "mean", x)
            case "as.numeric":
                self.options(node)
                return self.as_numeric(node.children[0])
            case "cbind":
                raise self.error(node, "fit each response with its own call")
        own_terms = (*FACTOR_FUNCTIONS, "offset", "poly")
        if name in own_terms:
            raise self.error(node, f"{name}() can only be a term of its own")
        known = ", ".join([*_FUNCTIONS, *STATISTICS, "as.numeric", "center", "scale", *own_terms])
        raise self.error(node, f"unknown function '{name}' (known: {known})")

    def as_numeric(self, node: Node) -> pl.Expr:
        dtype = self.dtype(node) if node.kind == "name" else pl.Float64()
        if dtype == pl.String:
            self.columns[node.text] = None
            return parsed(node.text)
        if is_categorical(dtype):
            raise self.error(
                node,
                f"column '{node.text}' is a factor, whose number could be its label or, as in R, "
                "its position; add the one you mean as a numeric column",
            )
        return self.number(node)

    def argument(self, call: Node) -> pl.Expr:
        return self.number(self.bounded(operand(self.text, call)))

    def options(self, call: Node, *names: str) -> dict[str, Node]:
        operand(self.text, call)
        return bind(self.text, call, "x", *names)

    def flag(self, node: Node | None, *, default: bool) -> bool:
        if node is not None and (node.kind != "name" or node.text not in BOOLEANS):
            raise self.error(node, "expected TRUE or FALSE")
        return default if node is None else BOOLEANS[node.text]

    def polynomials(self, node: Node) -> list[pl.Expr]:
        options = self.options(node, "degree", "raw")
        given = options.get("degree", Node("number", "1", node.position))
        if given.kind != "number" or float(given.text) not in range(1, MAX_DEGREE + 1):
            raise self.error(given, f"the degree must be from 1 to {MAX_DEGREE}")
        x, key, degree = self.argument(node), node.spelling(), int(float(given.text))
        if self.flag(options.get("raw"), default=False):
            return [x ** float(power) for power in range(1, degree + 1)]
        mean, sd = self.memory.scale(key, x, centred=True)
        return [horner(row, (x - mean) / sd) for row in self.memory.polynomials(key, x, degree)]

    def factor(self, call: FactorCall) -> Factor:
        dtype: pl.DataType
        if (name := call.column) is not None:
            self.columns[name] = None
            values, dtype = column(name), self.dtype(call.source)
            if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
                raise TypeError(f"column '{name}' cannot be a factor: it is {dtype}")
        else:
            values, dtype = self.number(self.bounded(call.source)), pl.Float64()
        is_logical = logic.is_logical(call.source)
        levels = self.memory.levels(call, values, dtype)
        return Factor(call.key, name, values, dtype, levels, is_logical)
