"""The columns that the core needs for a regression, and their description."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_bayes._base.columns import IntoColumn, as_float
from polars_bayes._design.usable import usable_for
from polars_bayes.formula.design import Design, Varying
from polars_bayes.formula.matrix import Nonzero
from polars_bayes.formula.numbers_as_text import refuse_markers

#: The options that say what a row counts for.
SIZES = ("weights", "counts", "sigma", "trials", "exposure")

_ABSENT = dict.fromkeys(("offset", *SIZES))


class Labelled(NamedTuple):
    """A column with what errors call it."""

    label: str
    values: IntoColumn


class UnseenLevelError(ValueError):
    """A row has a level of a factor that the model has no column for."""


def matrix_spec(width: int, intercept: bool, terms: list[Any]) -> dict[str, Any]:
    """The description of rows that have nothing but a design."""
    return {"width": width, "intercept": intercept, "terms": terms, "responses": [], **_ABSENT}


def design_places(spec: Mapping[str, Any]) -> list[int]:
    """The positions of the inputs that make up the design of `spec`."""
    return [at for values, cells, _ in spec["terms"] for at in (values, cells) if at is not None]


def only_where(values: pl.Series, is_kept: pl.Series) -> pl.Series:
    return pl.select(pl.when(is_kept).then(values.alias(""))).to_series().alias(values.name)


class Rows:
    """`inputs` are plain column names and expressions; `spec` refers to them by position.

    So does `varying`, which has the design of each of a model's varying terms.
    """

    def __init__(
        self,
        design: Design,
        width: int,
        *,
        offset: IntoColumn | None = None,
        varying: Sequence[Varying] = (),
        doubtful: Sequence[str] = (),
        separates_responses: bool = False,
        **sizes: Labelled | None,
    ) -> None:
        self.design = design
        self._doubtful = doubtful
        self.separates_responses = separates_responses
        self.inputs: list[IntoColumn] = []
        self._places: dict[int | str, int] = {}
        if offset is None:
            offset = design.offset
        elif design.offset is not None:
            offset = as_float(design.offset) + as_float(offset)
        # Each response has a place of its own, since `masked` may put nulls in it.
        self.inputs += design.responses
        self.spec = self._add_matrix(width, design.formula.intercept, design.fixed.nonzeros())
        self.spec["responses"] = list(range(len(design.responses)))
        self.spec["offset"] = self._add(offset)
        for name, size in sizes.items():
            self.spec[name] = None if size is None else (size.label, self._add(size.values))
        self.varying = [
            self._add_matrix(len(term.terms), term.intercept, nonzeros)
            for term, nonzeros in zip(varying, design.varying_nonzeros(), strict=True)
        ]

    def _add_matrix(self, width: int, intercept: bool, nonzeros: list[Nonzero]) -> dict[str, Any]:
        terms = [(self._add(x), self._add(cells), places) for x, cells, places in nonzeros]
        return matrix_spec(width, intercept, terms)

    def _add(self, value: IntoColumn | None) -> int | None:
        if value is None:
            return None
        identity = value if isinstance(value, str) else id(value)
        if identity not in self._places:
            self._places[identity] = len(self.inputs)
            self.inputs.append(value)
        return self._places[identity]

    @property
    def computed(self) -> int:
        """How many of the inputs take memory of their own."""
        return sum(not isinstance(value, str) for value in self.inputs)

    def evaluate(
        self, frame: pl.DataFrame, options: Mapping[str, str] | None = None
    ) -> list[pl.Series]:
        """The inputs as Series. A level never seen is an error.

        Given the columns of a fit's `options`, it is no error in a row that the fit would drop.
        """
        exprs = {str(i): x for i, x in enumerate(self.inputs) if not isinstance(x, str)}
        computed = frame.select(**exprs) if exprs else frame
        columns = [
            frame.get_column(value) if isinstance(value, str) else computed.get_column(str(index))
            for index, value in enumerate(self.inputs)
        ]
        terms = (term for spec in (self.spec, *self.varying) for term in spec["terms"])
        cells = [columns[index] for _, index, _ in terms if index is not None]
        if any(series.has_nulls() for series in cells):
            usable = pl.lit(True)
            if options is not None:
                usable = usable_for(
                    self.design, options, separates_responses=self.separates_responses
                )
            self._refuse_unseen_levels(frame, usable)
        return columns

    def masked(self, columns: list[pl.Series]) -> list[pl.Series]:
        """`columns`, with null responses where a varying term is null.

        Then `spec` alone tells which rows are usable.
        """
        grouped = [columns[at] for spec in self.varying for at in design_places(spec)]
        holed = [series.is_not_null() for series in grouped if series.has_nulls()]
        if not holed:
            return columns
        is_whole, count = functools.reduce(operator.and_, holed), len(self.spec["responses"])
        return [only_where(response, is_whole) for response in columns[:count]] + columns[count:]

    def _refuse_unseen_levels(self, frame: pl.DataFrame, usable: pl.Expr) -> None:
        for factor in self.design.factors:
            is_unseen = usable & factor.values.is_not_null() & factor.codes().is_null()
            unseen = frame.select(level=factor.values.filter(is_unseen).first()).item()
            if unseen is not None:
                raise UnseenLevelError(
                    f"{factor.subject} has the level {unseen!r}, which the fit has not seen; "
                    "to allow for it, list every level in levels= when fitting"
                )
            if factor.column is not None and factor.column in self._doubtful:
                others = frame.select(text=factor.values.filter(factor.codes().is_null()))
                refuse_markers(factor.column, factor.names, others.to_series())
