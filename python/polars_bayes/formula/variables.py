"""Compiles a formula's variables to Polars expressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_bayes._base.columns import IntoColumn, column
from polars_bayes._base.labels import labelled, needs_labels
from polars_bayes.formula import logic, untyped
from polars_bayes.formula.arithmetic import Arithmetic
from polars_bayes.formula.columns import ColumnReader
from polars_bayes.formula.factor_calls import FACTOR_FUNCTIONS, FactorCall
from polars_bayes.formula.factors import Factor
from polars_bayes.formula.memory import Memory
from polars_bayes.formula.moments import horner
from polars_bayes.formula.numbers_as_text import require_numbers
from polars_bayes.formula.spline_calls import SPLINE_FUNCTIONS, SplineCall
from polars_bayes.formula.syntax import Node

MAX_DEGREE = 15


class Numeric(NamedTuple):
    """A variable's columns; a plain one is given by name, so that it is never copied."""

    spelling: str
    columns: Sequence[IntoColumn]
    suffixes: Sequence[str] = ("",)


class Compiler:
    """Tells a variable's kind: a factor, a basis or one number."""

    def __init__(self, text: str, schema: Mapping[str, pl.DataType] | None, memory: Memory) -> None:
        self.memory = memory
        self.reader = ColumnReader(text, schema, memory)
        self.arithmetic = Arithmetic(self.reader)

    def variable(self, node: Node) -> Numeric | Factor:
        self.reader.begin(node)
        key = node.spelling()
        if (
            (node.kind == "name" and self.memory.is_factor(key, self.reader.dtype(node)))
            or (node.kind == "call" and node.text in FACTOR_FUNCTIONS)
            or (logic.is_logical(node) and self.memory.is_factor(key, pl.Boolean()))
        ):
            return self.factor(FactorCall(self.reader.text, node))
        if node.kind == "call" and node.text in ("poly", *SPLINE_FUNCTIONS):
            self.arithmetic.bounded(node)
            if node.text == "poly":
                columns = self.polynomials(node)
            else:
                columns = SplineCall(self.arithmetic, node).columns()
            return Numeric(key, columns, [f"[{index + 1}]" for index in range(len(columns))])
        if node.kind == "name":
            return Numeric(key, [self.reader.column(node)])
        return Numeric(key, [self.computed(node)])

    def computed(self, node: Node) -> pl.Expr:
        return self.arithmetic.number(self.arithmetic.bounded(node))

    def quantity(self, node: Node) -> IntoColumn:
        """A response or an offset, which may be a length of time but not a point in it."""
        self.reader.begin(node)
        if node.kind != "name":
            return self.computed(node)
        if self.reader.schema is None:
            return untyped.number(node.text, (pl.Duration,))
        if isinstance(dtype := self.reader.dtype(node), pl.Date | pl.Datetime):
            require_numbers(node.text, dtype)
        return self.reader.column(node)

    def polynomials(self, node: Node) -> list[pl.Expr]:
        options = self.arithmetic.options(node, "degree", "raw")
        given = options.get("degree", Node("number", "1", node.position))
        if given.kind != "number" or float(given.text) not in range(1, MAX_DEGREE + 1):
            raise self.reader.error(given, f"the degree must be from 1 to {MAX_DEGREE}")
        degree = int(float(given.text))
        x = self.arithmetic.argument(node)
        key = node.spelling()
        if self.arithmetic.flag(options.get("raw"), default=False):
            return [x ** float(power) for power in range(1, degree + 1)]
        mean, sd = self.memory.scale(key, x, centred=True)
        return [horner(row, (x - mean) / sd) for row in self.memory.polynomials(key, x, degree)]

    def factor(self, call: FactorCall) -> Factor:
        dtype: pl.DataType
        if (name := call.column) is not None:
            self.reader.columns[name] = None
            values, dtype = column(name), self.reader.dtype(call.source)
            if needs_labels(dtype):
                dtype = pl.String()
                values = values.map_batches(labelled, dtype, is_elementwise=True)
            if dtype.is_nested() or isinstance(dtype, pl.Object | pl.Binary | pl.BaseExtension):
                raise TypeError(f"column '{name}' cannot be a factor: it is {dtype}")
        else:
            values, dtype = self.computed(call.source), pl.Float64()
        is_logical = logic.is_logical(call.source)
        levels = self.memory.levels(call, values, dtype)
        return Factor(call.key, name, values, dtype, levels, is_logical)
