"""The columns that the core needs for a regression, and their description."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_bayes._base.columns import IntoColumn, as_float
from polars_bayes._design.usable import usable_rows
from polars_bayes.formula.design import Design
from polars_bayes.formula.numbers_as_text import refuse_markers


class Labelled(NamedTuple):
    """A column with what errors call it."""

    label: str
    values: IntoColumn


class UnseenLevelError(ValueError):
    """A row has a level of a factor that the model has no column for."""


class Rows:
    """`inputs` are plain column names and expressions; `spec` refers to them by position."""

    def __init__(
        self,
        design: Design,
        width: int,
        *,
        weights: Labelled | None = None,
        counts: Labelled | None = None,
        sigma: Labelled | None = None,
        offset: IntoColumn | None = None,
        doubtful: Sequence[str] = (),
    ) -> None:
        self.design = design
        self._doubtful = doubtful
        self.inputs: list[IntoColumn] = []
        self._places: dict[int, int] = {}
        if offset is None:
            offset = design.offset
        elif design.offset is not None:
            offset = as_float(design.offset) + as_float(offset)
        self.spec: dict[str, Any] = {
            "width": width,
            "intercept": design.formula.intercept,
            "responses": [] if design.response is None else [self._add(design.response)],
            "terms": [
                (self._add(x), self._add(cells), places) for x, cells, places in design.nonzeros()
            ],
            "offset": self._add(offset),
            "weights": self._add_labelled(weights),
            "counts": self._add_labelled(counts),
            "sigma": self._add_labelled(sigma),
        }

    def _add(self, value: IntoColumn | None) -> int | None:
        if value is None:
            return None
        if id(value) not in self._places:
            self._places[id(value)] = len(self.inputs)
            self.inputs.append(value)
        return self._places[id(value)]

    def _add_labelled(self, column: Labelled | None) -> tuple[str, int | None] | None:
        return None if column is None else (column.label, self._add(column.values))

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
        cells = [columns[index] for _, index, _ in self.spec["terms"] if index is not None]
        if any(series.has_nulls() for series in cells):
            usable = pl.lit(True) if options is None else usable_rows(self.design.columns, options)
            self._refuse_unseen_levels(frame, usable)
        return columns

    def _refuse_unseen_levels(self, frame: pl.DataFrame, usable: pl.Expr) -> None:
        for factor in self.design.factors:
            is_unseen = usable & factor.values.is_not_null() & factor.codes().is_null()
            unseen = frame.select(level=factor.values.filter(is_unseen).first()).item()
            if unseen is not None:
                raise UnseenLevelError(
                    f"{factor.subject} has the level {unseen!r}, which the fit has not seen; "
                    "to allow for it, list every level in lmb(levels=...)"
                )
            if factor.column is not None and factor.column in self._doubtful:
                others = frame.select(text=factor.values.filter(factor.codes().is_null()))
                refuse_markers(factor.column, factor.names, others.to_series())
