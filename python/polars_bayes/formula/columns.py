"""Reads the columns that a formula names as numbers, and notes which those are."""

from __future__ import annotations

import math
from collections.abc import Mapping

import polars as pl

from polars_bayes._base.dtypes import is_categorical
from polars_bayes._base.messages import suggestion
from polars_bayes.formula import times, untyped
from polars_bayes.formula.memory import Memory
from polars_bayes.formula.numbers_as_text import require_numbers
from polars_bayes.formula.syntax import BOOLEANS, FormulaError, Node

CONSTANTS = {"pi": math.pi, "np.pi": math.pi, **BOOLEANS}


class ColumnReader:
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

    def missing(self, node: Node) -> FormulaError:
        hint = suggestion(node.text, self.schema or ()).replace("?", "")
        return self.error(node, f"the data has no column '{node.text}'{hint}")

    def dtype(self, node: Node) -> pl.DataType:
        if self.schema is not None and node.text not in self.schema:
            raise self.missing(node)
        return pl.Float64() if self.schema is None else self.schema[node.text]

    def begin(self, variable: Node) -> None:
        """Starts on a new variable, whose columns must agree in their unit of time."""
        self.time_kinds = set()
        if self.schema is None:
            names = {node.text for node in variable.walk() if node.kind == "name"}
            self.has_one_column = len(names - CONSTANTS.keys()) == 1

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

    def take_columns(self) -> list[str]:
        """The columns that have been used since this was last asked."""
        used, self.columns = self.columns, {}
        return list(used)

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
        if node.text not in CONSTANTS or self.schema is None:
            return False
        return self.memory.is_constant(node.text, is_column=node.text in self.schema)

    def holds_text(self, node: Node) -> bool:
        dtype = self.dtype(node)
        return is_categorical(dtype) or dtype == pl.Null
