"""A formula compiled for one table: its responses, offset, fixed terms and varying terms."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_bayes._base.columns import IntoColumn
from polars_bayes.formula.algebra import Formula, GroupTerm
from polars_bayes.formula.coding import Coding, coding_of
from polars_bayes.formula.factors import Factor
from polars_bayes.formula.matrix import Matrix, Nonzero, combined
from polars_bayes.formula.memory import Memory
from polars_bayes.formula.syntax import FormulaError, Node
from polars_bayes.formula.variables import Compiler, Numeric


class Varying(NamedTuple):
    """Coefficients that vary together, with correlations, from group to group."""

    group: str
    """The name of the grouping, such as "a" or "a:b"."""
    keys: tuple[str, ...]
    terms: tuple[str, ...]
    intercept: bool
    """Whether the first of the terms is a constant."""


class Design:
    """A formula compiled for one schema. Rows to predict have no response.

    A fit passes the `coding` that it was made with; a new model gets R's. `other_keys` are read
    as the keys of groupings are.
    """

    def __init__(
        self,
        formula: Formula,
        schema: Mapping[str, pl.DataType] | None,
        memory: Memory,
        coding: Coding | None = None,
        *,
        has_response: bool = True,
        other_keys: Sequence[str] = (),
    ) -> None:
        compiler = Compiler(formula.text, schema, memory)
        self.formula = formula
        responses = formula.responses.values() if has_response else ()
        self.responses = []
        self.response_columns = []
        """The data's columns that each response reads."""
        for node in responses:
            self.responses.append(compiler.quantity(node))
            self.response_columns.append(compiler.reader.take_columns())
        self.offset = combined([compiler.quantity(node) for node in formula.offsets], operator.add)
        self.variables: dict[Node, Numeric | Factor] = {}
        for term in formula.terms:
            for node in term:
                if node not in self.variables:
                    self.variables[node] = compiler.variable(node)
        self.keys = list(other_keys)
        """The columns that tell groups apart. They may have any dtype, and null is a group."""
        if formula.group_terms:
            self._compile_group_terms(compiler)
        for key in other_keys:
            compiler.reader.dtype(Node("name", key, 0))
        self.other_columns = compiler.reader.take_columns()
        self.columns = list(
            dict.fromkeys(itertools.chain(*self.response_columns, self.other_columns))
        )
        """Those that are read as values, so that a null in one drops its row."""

        if coding is None:
            factors = {node for node, own in self.variables.items() if isinstance(own, Factor)}
            coding = tuple(own for part in formula.sums for own in coding_of(part, factors))
        self.coding = coding
        start = len(formula.terms)
        self.fixed = Matrix(formula, coding[:start], self.variables)
        self._grouped = []
        for part in formula.group_terms:
            self._grouped.append(
                Matrix(part, coding[start : start + len(part.terms)], self.variables)
            )
            start += len(part.terms)

    def _compile_group_terms(self, compiler: Compiler) -> None:
        """A variable that is written in several places is compiled, and computed, once."""
        known = {variable.spelling: variable for variable in self.variables.values()}
        for part in self.formula.group_terms:
            for node in itertools.chain(*part.terms):
                if (spelling := node.spelling()) not in known:
                    known[spelling] = compiler.variable(node)
                self.variables[node] = known[spelling]
            for key in part.keys:
                compiler.reader.dtype(Node("name", key, part.position))
                if key not in self.keys:
                    self.keys.append(key)

    @property
    def response(self) -> IntoColumn:
        """That of a model with just one."""
        (response,) = self.responses
        return response

    @response.setter
    def response(self, values: IntoColumn) -> None:
        self.responses = [values]

    @property
    def factors(self) -> list[Factor]:
        return [variable for variable in self.variables.values() if isinstance(variable, Factor)]

    def term_names(self) -> tuple[str, ...]:
        return self.fixed.term_names()

    def baselines(self) -> dict[str, str]:
        """The level that each factor leaves out of some term, by the factor's spelling."""
        matrices = (self.fixed, *self._grouped)
        return {name: level for own in matrices for name, level in own.baselines().items()}

    def varying(self) -> tuple[Varying, ...]:
        """What varies in each group term, with each column of a `||` on its own."""
        found = []
        seen = set()
        for term, matrix in zip(self.formula.group_terms, self._grouped, strict=True):
            group, names = ":".join(term.keys), matrix.term_names()
            for name in names:
                if (term.keys, name) in seen:
                    raise _repeated(self.formula, term, name)
                seen.add((term.keys, name))
            blocks = [names] if term.is_correlated else [(name,) for name in names]
            for index, block in enumerate(blocks):
                found.append(Varying(group, term.keys, block, term.intercept and index == 0))
        return tuple(found)

    def varying_nonzeros(self) -> list[list[Nonzero]]:
        """For each entry of `varying`, what a row holds beside the intercept."""
        found = []
        for term, matrix in zip(self.formula.group_terms, self._grouped, strict=True):
            nonzeros = matrix.nonzeros()
            if term.is_correlated:
                found.append(nonzeros)
            else:
                found += [_in_column(nonzeros, at) for at in range(len(matrix.term_names()))]
        return found


def _in_column(nonzeros: list[Nonzero], column: int) -> list[Nonzero]:
    """One column of a matrix, as a matrix of its own."""
    return [
        own._replace(columns=[0 if place == column else None for place in own.columns])
        for own in nonzeros
        if column in own.columns
    ]


def _repeated(formula: Formula, term: GroupTerm, name: str) -> FormulaError:
    group = ":".join(term.keys)
    return FormulaError.at(
        formula.text,
        term.position,
        f"{name} varies by {group} twice; keep it in one group term. Each has an intercept unless "
        f"it starts with 0, as in (0 + x | {group})",
    )
