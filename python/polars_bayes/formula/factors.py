"""Factors: their levels, and each row's position among them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import polars as pl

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
            return self._looked_up(self.dtype.categories.to_list(), self.values.to_physical())
        if self.dtype == pl.Boolean:
            return self._looked_up([False, True], self.values.cast(pl.UInt8))
        if is_text:
            levels = pl.Enum(self.names)
            return self.values.cast(pl.String).cast(levels, strict=False).to_physical()
        exact = self.dtype.is_integer() and not any(isinstance(x, float) for x in self.levels)
        narrow = (
            self.dtype not in (pl.UInt64, pl.Int128)
            and max(map(abs, map(float, self.levels))) < 2**62
        )
        common = pl.Float64 if not exact else pl.Int64 if narrow else pl.Int128
        known = pl.Series([int(x) if exact else float(x) for x in self.levels], dtype=common)
        positions = pl.Series(range(len(known)), dtype=pl.UInt32)
        return self.values.cast(common).replace_strict(known, positions, default=None)

    def _looked_up(self, possible: Iterable[Level], physical: pl.Expr) -> pl.Expr:
        positions = {level: position for position, level in enumerate(self.levels)}
        return pl.lit(pl.Series([positions.get(x) for x in possible], dtype=pl.UInt32)).gather(
            physical
        )

    @property
    def subject(self) -> str:
        return self.spelling if self.column is None else f"column '{self.column}'"
