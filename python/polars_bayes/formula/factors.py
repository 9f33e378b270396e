"""A factor, and what it contributes to each row of a design."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_bayes.formula.levels import Levels, positions


class Part(NamedTuple):
    """What one variable contributes to a term."""

    values: Sequence[str | pl.Expr]
    """Multipliers, each of which gives the term a run of columns. With none, there is one run."""
    codes: pl.Expr | None
    columns: Sequence[int | None]
    """The column that each code picks within a run, if any."""


@dataclass
class Factor:
    spelling: str
    column: str | None
    """The data's column, unless the values are computed."""
    values: pl.Expr
    dtype: pl.DataType
    levels: Levels
    is_logical: bool
    """Whether the values are the 0 and 1 of a comparison."""

    @functools.cached_property
    def names(self) -> list[str]:
        return self.levels.names()

    @property
    def subject(self) -> str:
        return self.spelling if self.column is None else f"column '{self.column}'"

    def span(self, *, has_contrasts: bool) -> range:
        """The levels that have a column."""
        count = len(self.levels.values)
        if not has_contrasts:
            return range(count)
        if count < 2:
            raise ValueError(
                f"{self.subject} has only the level {self.names[0]!r}, and a "
                "factor needs two; drop it, or list them all in levels="
            )
        return range(count - 1) if self.levels.sum_to_zero else range(1, count)

    def part(self, span: range) -> Part:
        count = len(self.levels.values)
        if self.levels.sum_to_zero and len(span) < count:
            # The one code is there so that a level never seen is noticed, by its null.
            return Part([self._sum_contrast(index) for index in span], self.codes() * 0, [0])
        if self.is_logical and count == 2:
            truths = [self.levels.values[index] for index in span]
            return Part([self.values if x else 1.0 - self.values for x in truths], None, [])
        columns = [index - span.start if index in span else None for index in range(count)]
        return Part([self._one_or_nan] if self.dtype.is_float() else [], self.codes(), columns)

    @functools.cached_property
    def _one_or_nan(self) -> pl.Expr:
        """NaN for a value that is not finite, so that it spoils its group as any NaN does."""
        return self.values * 0.0 + 1.0

    def _sum_contrast(self, index: int) -> pl.Expr:
        weights = [float(own == index) for own in range(len(self.levels.values) - 1)] + [-1.0]
        contrast = pl.lit(pl.Series(weights)).gather(self.codes())
        return contrast * self._one_or_nan if self.dtype.is_float() else contrast

    def codes(self) -> pl.Expr:
        """Each row's position among the levels: null for a null, or for a level never seen.

        NaN and infinity get the last, which has a column for `_one_or_nan` to spoil.
        """
        if self.dtype == pl.Null:
            return self.values.cast(pl.UInt32)
        if (
            isinstance(self.dtype, pl.Enum)
            and self.dtype.categories.to_list() == self.levels.values
        ):
            return self.values.to_physical()
        if self.dtype == pl.Boolean and self.levels.values == [False, True]:
            return self.values.cast(pl.UInt8)
        return self.values.map_batches(self._codes_of, pl.UInt32)

    def _codes_of(self, values: pl.Series) -> pl.Series:
        levels = self.levels.series()
        try:
            codes = positions(levels, values, self.subject)
        except TypeError:
            kind = "text" if levels.dtype == pl.String else f"{levels.dtype} values"
            raise TypeError(
                f"{self.subject} has {kind} for levels, but is {values.dtype} here; cast it"
            ) from None
        if values.dtype.is_float() and codes.null_count() > values.null_count():
            return codes.set((~values.is_finite()).fill_null(False), len(levels) - 1)
        return codes
