"""Factors: their levels, and each row's position among them."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import polars as pl

from polars_bayes import _core

Level: TypeAlias = str | int | float | bool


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
        if isinstance(self.dtype, pl.Enum) and self.dtype.categories.to_list() == self.levels:
            return self.values.to_physical()
        return self.values.map_batches(self._positions, pl.UInt32)

    def _positions(self, values: pl.Series) -> pl.Series:
        """Levels go into the values' own storage; one that it cannot hold is null, and no match."""
        dtype = values.dtype
        if isinstance(dtype, pl.Categorical):
            # These codes last only as long as some column does, so they are read with each batch.
            held = {name: dtype.categories[name] for name in self.names if name in dtype.categories}
            known = pl.Series(list(map(held.get, self.names)), dtype=dtype.categories.physical())
        elif isinstance(dtype, pl.Enum):
            known = pl.Series(self.names).cast(dtype, strict=False)
        elif isinstance(self.levels[0], str):
            values, known = values.cast(pl.String), pl.Series(self.names)
        elif dtype.is_float() or dtype.is_decimal() or float in map(type, self.levels):
            values, known = values.cast(pl.Float64), pl.Series(list(map(float, self.levels)))
        else:
            stored = {pl.Boolean: pl.UInt8, pl.Int128: pl.String, pl.UInt128: pl.String}
            values = values.cast(stored.get(type(dtype), dtype))
            known = pl.Series([str(int(x)) for x in self.levels]).cast(values.dtype, strict=False)
        return _core.positions(values.to_physical(), known.to_physical())

    @property
    def subject(self) -> str:
        return self.spelling if self.column is None else f"column '{self.column}'"
