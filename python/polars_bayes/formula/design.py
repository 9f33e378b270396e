"""A design matrix as the few columns that determine it. No dummy column is ever made."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_bayes._arguments import column
from polars_bayes._matching import INTERCEPT
from polars_bayes.formula.algebra import MAX_TERMS, Formula, too_many_terms
from polars_bayes.formula.factors import Factor
from polars_bayes.formula.syntax import Node
from polars_bayes.formula.variables import Compiler, Memory, Numeric

Source: TypeAlias = str | pl.Expr


class Entry(NamedTuple):
    """One nonzero entry of each row: its value, its cell of factor levels, and each cell's term."""

    values: Source | None
    cells: pl.Expr | None
    columns: list[int | None]


def as_float(source: Source) -> pl.Expr:
    return column(source).cast(pl.Float64) if isinstance(source, str) else source


def _combined(sources: Sequence[Source], combine: str) -> Source | None:
    if len(sources) <= 1:
        return sources[0] if sources else None
    exprs = list(map(as_float, sources))
    # Pairwise, so that a long list makes a shallow expression.
    while len(exprs) > 1:
        pairs = (exprs[start : start + 2] for start in range(0, len(exprs), 2))
        exprs = [functools.reduce(getattr(operator, combine), pair) for pair in pairs]
    return exprs[0]


class Design:
    """A formula compiled for one schema. Rows to predict have no response."""

    def __init__(
        self,
        formula: Formula,
        schema: Mapping[str, pl.DataType] | None,
        memory: Memory,
        *,
        has_response: bool = True,
    ) -> None:
        compiler = Compiler(formula.text, schema, memory)
        self.formula = formula
        self.response = compiler.single(formula.response) if has_response else None
        self.offset = _combined([compiler.single(node) for node in formula.offsets], "add")
        nodes = dict.fromkeys(node for term in formula.terms for node in term)
        self.variables = {node: compiler.variable(node) for node in nodes}
        self.columns = list(compiler.columns)

    @property
    def factors(self) -> list[Factor]:
        return [variable for variable in self.variables.values() if isinstance(variable, Factor)]

    @functools.cached_property
    def _codings(self) -> list[dict[Node, range]]:
        """For each term, the levels or columns that each of its variables contributes.

        As in R, a factor drops its baseline when the term without it is already in the model.
        """
        codings: list[dict[Node, range]] = []
        lacks_constant, width = not self.formula.intercept, int(self.formula.intercept)
        for term in self.formula.terms:
            coding = {}
            for node in term:
                variable = self.variables[node]
                if isinstance(variable, Numeric):
                    coding[node] = range(len(variable.columns))
                    continue
                margin = set(term) - {node}
                drops = not margin or any(margin <= earlier.keys() for earlier in codings)
                if drops and lacks_constant:
                    drops = lacks_constant = False
                if drops and len(variable.levels) < 2:
                    raise ValueError(
                        f"{variable.subject} has only the level {variable.names[0]!r}, and a "
                        "factor needs two; drop it, or list them all in levels="
                    )
                coding[node] = range(int(drops), len(variable.levels))
            width += math.prod(map(len, coding.values()))
            if width > MAX_TERMS or math.prod(own.stop for own in coding.values()) > 64 * MAX_TERMS:
                raise too_many_terms(f"the formula, at {':'.join(map(Node.spelling, term))},")
            codings.append(coding)
        return codings

    def term_names(self) -> tuple[str, ...]:
        """Plain column names lose their back-quotes, unless that would make two names alike."""

        def parts(node: Node, own: range, unquote: bool) -> list[str]:
            variable = self.variables[node]
            stem = node.text if unquote and node.kind == "name" else variable.spelling
            suffixes = (
                [f"[{x}]" for x in variable.names]
                if isinstance(variable, Factor)
                else variable.suffixes
            )
            return [stem + suffixes[index] for index in own]

        for unquote in (True, False):
            names = [INTERCEPT] if self.formula.intercept else []
            for coding in self._codings:
                # The first variable varies fastest.
                choices = [parts(node, own, unquote) for node, own in reversed(coding.items())]
                names.extend(":".join(reversed(choice)) for choice in itertools.product(*choices))
            if len({*names, "(sigma)"}) > len(names):
                return tuple(names)
        raise ValueError("two terms would have the same name; rename a column or a level")

    def baselines(self) -> dict[str, str]:
        """The level that each factor leaves out of some term, by the factor's spelling."""
        return {
            variable.spelling: variable.names[0]
            for coding in self._codings
            for node, own in coding.items()
            if isinstance(variable := self.variables[node], Factor) and own.start
        }

    def involves_factor(self) -> list[bool]:
        """For each column of the design, whether it involves a factor."""
        marks = [False] * self.formula.intercept
        for coding in self._codings:
            has_factor = any(isinstance(self.variables[node], Factor) for node in coding)
            marks += [has_factor] * math.prod(map(len, coding.values()))
        return marks

    def entries(self) -> list[Entry]:
        entries, first = [], int(self.formula.intercept)
        shared: dict[tuple[Node, ...], pl.Expr | None] = {}
        for coding in self._codings:
            cells: pl.Expr | None = None
            places: list[int | None] = [first]
            numerics: list[list[tuple[Source, int]]] = []
            stride = 1
            for node, own in coding.items():
                variable = self.variables[node]
                if isinstance(variable, Numeric):
                    numerics.append([(x, stride * i) for i, x in enumerate(variable.columns)])
                else:
                    codes = variable.codes()
                    cells = codes if cells is None else cells + codes.cast(pl.UInt32) * len(places)
                    shifts = [
                        stride * (i - own.start) if i in own else None for i in range(own.stop)
                    ]
                    places = [_shifted(place, shift) for shift in shifts for place in places]
                stride *= len(own)
            factors = tuple(node for node in coding if isinstance(self.variables[node], Factor))
            cells = shared.setdefault(factors, cells)
            for choice in itertools.product(*numerics):
                values = _combined([source for source, _ in choice], "mul")
                shift = sum(shift for _, shift in choice)
                entries.append(Entry(values, cells, [_shifted(place, shift) for place in places]))
            first += stride
        return entries


def _shifted(place: int | None, shift: int | None) -> int | None:
    return None if place is None or shift is None else place + shift
