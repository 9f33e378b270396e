"""Factors: their levels, and each row's position among them."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import polars as pl

from polars_bayes._plugin import call

Level: TypeAlias = str | int | float | bool


def is_categorical(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def as_levels(values: pl.Series) -> list[Level]:
    """Numbers by value, whatever their dtype, and everything else as text."""
    if values.dtype.is_integer() or values.dtype == pl.Boolean:
        return values.to_list()
    if values.dtype.is_numeric():
        return [int(x) if x.is_integer() and abs(x) < 2**53 else x for x in values.cast(pl.Float64)]
    return values.cast(pl.String).to_list()


def _positions(values: pl.Expr, levels: pl.Series) -> pl.Expr:
    return call("position", [values, pl.lit(levels)], is_elementwise=False)


class Factor(NamedTuple):
    spelling: str
    column: str | None
    """The data's column, unless the values are computed."""
    values: pl.Expr
    dtype: pl.DataType
    levels: list[Level]
    """The baseline comes first."""

    @property
    def names(self) -> list[str]:
        return [
            str(level).lower() if isinstance(level, bool) else str(level) for level in self.levels
        ]

    def codes(self) -> pl.Expr:
        """Each row's position among the levels: null for a null, or for a level never seen."""
        if self.dtype == pl.Null:
            return self.values.cast(pl.UInt32)
        is_text = isinstance(self.levels[0], str)
        if is_text == (self.dtype.is_numeric() or self.dtype == pl.Boolean):
            kind = "text" if is_text else "numbers or Booleans"
            raise TypeError(f"{self.subject} has {kind} for levels, but is {self.dtype} here")
        if isinstance(self.dtype, pl.Enum):
            if self.dtype.categories.equals(pl.Series(self.names)):
                return self.values.to_physical()
            known = pl.Series(self.names).cast(self.dtype, strict=False)
            return _positions(self.values.to_physical(), known.to_physical())
        if is_text:
            return _positions(self.values.cast(pl.String), pl.Series(self.names))
        exact = not self.dtype.is_float() and not self.dtype.is_decimal()
        exact &= not any(isinstance(x, float) for x in self.levels)
        if not exact:
            return _positions(self.values.cast(pl.Float64), pl.Series(list(map(float, self.levels))))
        stored = pl.UInt8() if self.dtype == pl.Boolean else self.dtype
        # A level that this dtype cannot hold becomes null, which matches no row.
        known = pl.Series([str(int(x)) for x in self.levels]).cast(stored, strict=False)
        common = pl.String() if stored in (pl.Int128, pl.UInt128) else stored
        return _positions(self.values.cast(common), known.cast(common))

    @property
    def subject(self) -> str:
        return self.spelling if self.column is None else f"column '{self.column}'"
