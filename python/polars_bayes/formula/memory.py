"""What a formula takes from the data, and how a fit remembers it for all later rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import polars as pl

from polars_bayes.formula.factor_calls import FactorCall
from polars_bayes.formula.levels import Levels
from polars_bayes.formula.syntax import FormulaError

#: What has been learned, as plain values: by kind, and then by the spelling of the variable.
#: docs/saved-fits.md lists the kinds.
Learned: TypeAlias = dict[str, dict[str, Any]]

#: The kinds that are computed from every row, and that a later row therefore cannot confirm.
BASES = ("statistics", "scales", "polynomials", "quantiles")

#: The precision of a comparison that is made in Float64, whatever its columns are.
UNROUNDED = "unrounded"


class Memory(Protocol):
    """Where all that depends on the data comes from, by the spelling of its variable."""

    def is_factor(self, key: str, dtype: pl.DataType) -> bool: ...
    def is_constant(self, name: str, *, is_column: bool) -> bool: ...
    def time_kind(self, name: str, dtype: pl.DataType) -> str | None: ...
    def precision(self, key: str, own: str | None) -> str | None: ...
    def order(self, name: str, dtype: pl.DataType) -> list[str] | None: ...
    def require_ascending(self, name: str) -> None: ...
    def levels(self, call: FactorCall, values: pl.Expr, dtype: pl.DataType) -> Levels: ...
    def statistic(self, key: str, name: str, values: pl.Expr) -> float: ...
    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]: ...
    def polynomials(self, key: str, values: pl.Expr, degree: int) -> list[list[float]]: ...
    def quantiles(self, key: str, values: pl.Expr, inner: int) -> list[float] | None: ...


@dataclass
class Remembered:
    """Answers from what a fit has learned."""

    learned: Learned

    def knows(self, kind: str, key: str) -> bool:
        return key in self.learned.get(kind, {})

    def recall(self, kind: str, key: str) -> Any:
        if not self.knows(kind, key):
            raise FormulaError(
                f"{key} has to be learned from the data, which only a fit such as lmb() can do"
            )
        return self.learned[kind][key]

    def is_factor(self, key: str, dtype: pl.DataType) -> bool:
        return self.knows("levels", key)

    def is_constant(self, name: str, *, is_column: bool) -> bool:
        return self.knows("constants", name)

    def time_kind(self, name: str, dtype: pl.DataType) -> str | None:
        return self.learned.get("times", {}).get(name)

    def precision(self, key: str, own: str | None) -> str | None:
        return self.learned.get("precisions", {}).get(key)

    def order(self, name: str, dtype: pl.DataType) -> list[str] | None:
        return self.learned.get("orders", {}).get(name)

    def require_ascending(self, name: str) -> None:
        """This was checked when the fit was made."""

    def levels(self, call: FactorCall, values: pl.Expr, dtype: pl.DataType) -> Levels:
        return Levels(**self.recall("levels", call.key))

    def statistic(self, key: str, name: str, values: pl.Expr) -> float:
        return float(self.recall("statistics", key))

    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]:
        return list(self.recall("scales", key))

    def polynomials(self, key: str, values: pl.Expr, degree: int) -> list[list[float]]:
        return list(self.recall("polynomials", key))

    def quantiles(self, key: str, values: pl.Expr, inner: int) -> list[float] | None:
        """The least value, so many evenly spaced `inner` quantiles, and the greatest."""
        return list(self.recall("quantiles", key))
