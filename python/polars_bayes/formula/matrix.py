"""A design matrix as the few columns that determine it. No dummy column is ever made."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_bayes._base.columns import IntoColumn, as_float
from polars_bayes._base.terms import INTERCEPT, SIGMA
from polars_bayes.formula.algebra import MAX_TERMS, Formula, GroupTerm, too_many_terms
from polars_bayes.formula.coding import Coding
from polars_bayes.formula.factors import Factor, Part
from polars_bayes.formula.syntax import Node
from polars_bayes.formula.variables import Numeric


class Nonzero(NamedTuple):
    """One value that each row has in the design matrix, in a column that its levels pick."""

    values: IntoColumn | None
    """None stands for 1."""
    cells: pl.Expr | None
    """Each row's combination of factor levels, as a number. None if no factor is involved."""
    columns: list[int | None]
    """The design column of each cell, if it has one."""


def combined(
    operands: Sequence[IntoColumn], combine: Callable[[pl.Expr, pl.Expr], pl.Expr]
) -> IntoColumn | None:
    if len(operands) <= 1:
        return operands[0] if operands else None
    exprs = list(map(as_float, operands))
    # Pairwise, so that a long list makes a shallow expression.
    while len(exprs) > 1:
        pairs = (exprs[start : start + 2] for start in range(0, len(exprs), 2))
        exprs = [functools.reduce(combine, pair) for pair in pairs]
    return exprs[0]


class Matrix:
    """The columns of the fixed terms, or of one group term."""

    def __init__(
        self, part: Formula | GroupTerm, coding: Coding, variables: Mapping[Node, Numeric | Factor]
    ) -> None:
        self.intercept = part.intercept
        self.terms = part.terms
        self.coding = coding
        self.variables = variables

    @functools.cached_property
    def _spans(self) -> list[dict[Node, range]]:
        """For each term, the levels or columns that each of its variables contributes."""
        spans = []
        width = int(self.intercept)
        for term, contrasted in zip(self.terms, self.coding, strict=True):
            span = {}
            for node, has_contrasts in zip(term, contrasted, strict=True):
                variable = self.variables[node]
                if isinstance(variable, Numeric):
                    span[node] = range(len(variable.columns))
                else:
                    span[node] = variable.span(has_contrasts=has_contrasts)
            width += math.prod(map(len, span.values()))
            if width > MAX_TERMS or math.prod(own.stop for own in span.values()) > 64 * MAX_TERMS:
                raise too_many_terms(f"the formula, at {':'.join(map(Node.spelling, term))},")
            spans.append(span)
        return spans

    def term_names(self) -> tuple[str, ...]:
        """Plain column names lose their back-quotes, unless that would make two names alike."""

        def parts(node: Node, own: range, unquote: bool) -> list[str]:
            variable = self.variables[node]
            stem = node.text if unquote and node.kind == "name" else variable.spelling
            if isinstance(variable, Factor):
                return [f"{stem}[{variable.names[index]}]" for index in own]
            return [stem + variable.suffixes[index] for index in own]

        for unquote in (True, False):
            names = [INTERCEPT] if self.intercept else []
            for span in self._spans:
                # The first variable varies fastest.
                choices = [parts(node, own, unquote) for node, own in reversed(span.items())]
                names.extend(":".join(reversed(choice)) for choice in itertools.product(*choices))
            if len({*names, SIGMA}) > len(names):
                return tuple(names)
        raise ValueError("two terms would have the same name; rename a column or a level")

    def baselines(self) -> dict[str, str]:
        """The level that each factor leaves out of some term, by the factor's spelling."""
        return {
            variable.spelling: variable.names[0]
            for span in self._spans
            for node, own in span.items()
            if isinstance(variable := self.variables[node], Factor) and own.start
        }

    def involves_factor(self) -> list[bool]:
        """For each column of the design, whether it involves a factor."""
        marks = [False] * self.intercept
        for span in self._spans:
            has_factor = any(isinstance(self.variables[node], Factor) for node in span)
            marks += [has_factor] * math.prod(map(len, span.values()))
        return marks

    def nonzeros(self) -> list[Nonzero]:
        """What each row holds beside the intercept, term by term."""
        nonzeros = []
        first = int(self.intercept)
        # Terms with the same factors share one expression for their cells, which is computed once.
        shared: dict[tuple[tuple[Node, int], ...], pl.Expr | None] = {}
        for span in self._spans:
            cells: pl.Expr | None = None
            places: list[int | None] = [first]
            multipliers: list[list[tuple[IntoColumn, int]]] = []
            cell_factors: list[tuple[Node, int]] = []
            stride = 1
            for node, own in span.items():
                variable = self.variables[node]
                if isinstance(variable, Numeric):
                    part = Part(variable.columns, None, [])
                else:
                    part = variable.part(own)
                if part.values:
                    multipliers.append([(x, stride * i) for i, x in enumerate(part.values)])
                if (codes := part.codes) is not None:
                    cells = codes if cells is None else cells + codes.cast(pl.UInt32) * len(places)
                    shifts = [None if i is None else stride * i for i in part.columns]
                    places = [_shifted(place, shift) for shift in shifts for place in places]
                    cell_factors.append((node, len(shifts)))
                stride *= len(own)
            cells = shared.setdefault(tuple(cell_factors), cells)
            for choice in itertools.product(*multipliers):
                values = combined([operand for operand, _ in choice], operator.mul)
                shift = sum(shift for _, shift in choice)
                nonzeros.append(
                    Nonzero(values, cells, [_shifted(place, shift) for place in places])
                )
            first += stride
        return nonzeros


def _shifted(place: int | None, shift: int | None) -> int | None:
    return None if place is None or shift is None else place + shift
