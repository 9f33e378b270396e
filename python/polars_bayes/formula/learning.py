"""Learns the levels of factors and the constants of bases from the usable rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from polars_bayes._base.labels import needs_labels
from polars_bayes.formula import logic, times
from polars_bayes.formula.algebra import MAX_TERMS, too_many_terms
from polars_bayes.formula.factor_calls import FactorCall
from polars_bayes.formula.levels import Levels, conformed, positions
from polars_bayes.formula.memory import Remembered
from polars_bayes.formula.moments import Observations, Scan
from polars_bayes.formula.numbers_as_text import (
    are_labels,
    is_plain_number,
    misreading,
    refusal,
    some_texts,
)
from polars_bayes.formula.quantiles import quantiles
from polars_bayes.formula.syntax import FormulaError, quoted

_FACTOR_DTYPES = (pl.String, pl.Categorical, pl.Enum, pl.Boolean)
_PREVIEW_ROWS = 20_000


@dataclass
class _FromSchema(Remembered):
    """Adds to `learned` what the schema alone decides."""

    categories: Mapping[str, Sequence[Any]]
    """The columns of numbers or times that are declared categorical, with their order."""

    def keep(self, kind: str, key: str, learn: Callable[[], Any]) -> None:
        if not self.knows(kind, key):
            value = learn()
            self.learned.setdefault(kind, {})[key] = value

    def is_factor(self, key: str, dtype: pl.DataType) -> bool:
        is_declared = key in map(quoted, self.categories) or self.knows("levels", key)
        return is_declared or isinstance(dtype, _FACTOR_DTYPES) or needs_labels(dtype)

    def is_constant(self, name: str, *, is_column: bool) -> bool:
        if not is_column:
            self.keep("constants", name, lambda: True)
        return super().is_constant(name, is_column=is_column)

    def time_kind(self, name: str, dtype: pl.DataType) -> str | None:
        if dtype.is_temporal() and (kind := times.kind_of(dtype)):
            self.keep("times", name, lambda: kind)
        return super().time_kind(name, dtype)

    def precision(self, key: str, own: str | None) -> str | None:
        if own is not None:
            self.keep("precisions", key, lambda: own)
        return super().precision(key, own)

    def order(self, name: str, dtype: pl.DataType) -> list[str] | None:
        if isinstance(dtype, pl.Enum):
            self.keep("orders", name, dtype.categories.to_list)
        elif name in self.categories:
            self.keep("orders", name, lambda: list(self.categories[name]))
        return super().order(name, dtype)

    def require_ascending(self, name: str) -> None:
        if name in self.categories and not pl.Series(self.categories[name]).is_sorted():
            raise FormulaError(
                f"column '{name}' is a category whose order is not that of its values, so a "
                f"comparison could mean either; write as.numeric({quoted(name)}) for the values, "
                "or add the comparison to the data as a column"
            )


@dataclass
class Guessed(_FromSchema):
    """Stand-ins, for a first reading that finds a formula's columns and whether it needs rows."""

    is_needed: bool = False

    def levels(self, call: FactorCall, values: pl.Expr, dtype: pl.DataType) -> Levels:
        self.is_needed = True
        return Levels([], ["String"])

    def statistic(self, key: str, name: str, values: pl.Expr) -> float:
        self.is_needed = True
        return 1.0

    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]:
        self.is_needed = True
        return [0.0, 1.0]

    def polynomials(self, key: str, values: pl.Expr, degree: int) -> list[list[float]]:
        return [[1.0, 0.0]] * degree

    def quantiles(self, key: str, values: pl.Expr, inner: int) -> None:
        self.is_needed = True


@dataclass
class Learner(_FromSchema):
    """Adds to `learned` from the `usable` rows, each repeated `counts` times."""

    scan: Scan
    usable: pl.Expr
    counts: pl.Expr | None
    declared: Mapping[str, Sequence[Any]]
    """The `levels=` of the call."""
    trusts_first_rows: bool
    """Whether to take the levels of the first rows for those of all."""
    observed: dict[str, Observations] = field(default_factory=dict)
    doubtful: list[str] = field(default_factory=list)
    """The factors of digits, which one marker such as "NA" would show to be misread numbers."""

    def observations(self, key: str, values: pl.Expr) -> Observations:
        return self.observed.setdefault(
            key, Observations(key, self.scan, self.usable, values, self.counts)
        )

    def statistic(self, key: str, name: str, values: pl.Expr) -> float:
        self.keep("statistics", key, lambda: self.observations(key, values).statistic(name))
        return super().statistic(key, name, values)

    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]:
        self.keep("scales", key, lambda: self.observations(key, values).scale(centred=centred))
        return super().scale(key, values, centred=centred)

    def polynomials(self, key: str, values: pl.Expr, degree: int) -> list[list[float]]:
        self.keep("polynomials", key, lambda: self.observations(key, values).polynomials(degree))
        return super().polynomials(key, values, degree)

    def quantiles(self, key: str, values: pl.Expr, inner: int) -> list[float] | None:
        self.keep("quantiles", key, lambda: quantiles(self.observations(key, values), inner))
        return super().quantiles(key, values, inner)

    def levels(self, call: FactorCall, values: pl.Expr, dtype: pl.DataType) -> Levels:
        def learn() -> dict[str, Any]:
            levels = self.listed_levels(call, dtype) or self.found_levels(call, values, dtype)
            return call.arranged(levels)._asdict()

        self.keep("levels", call.key, learn)
        return super().levels(call, values, dtype)

    def listed_levels(self, call: FactorCall, dtype: pl.DataType) -> Levels | None:
        """The levels that the formula or `levels=` gives, if either does."""
        name = call.key if call.column is None else call.column
        listed, declared = call.listed_levels(), self.declared.get(name)
        if listed is not None and declared is not None:
            raise ValueError(f"give the levels of '{name}' in the formula or in levels=, not both")
        if listed is None and declared is None:
            return None
        given = pl.Series(values=declared if listed is None else listed, strict=False)
        try:
            found = conformed(given, dtype)
        except TypeError:
            found = given.clear()
        is_finite = not found.dtype.is_float() or found.is_finite().all()
        is_plain = not (found.dtype.is_nested() or found.dtype in (pl.Object, pl.Binary))
        if not (is_plain and is_finite and 0 < found.drop_nulls().n_unique() == len(found)):
            raise ValueError(f"levels of '{name}' must be distinct and not null, and suit {dtype}")
        return _checked(call, found)

    def found_levels(self, call: FactorCall, values: pl.Expr, dtype: pl.DataType) -> Levels:
        usable = self.usable
        # Partitions that cannot agree on the levels are refused by this name.
        named = values.alias(call.source.spelling())

        def distinct(rows: int | None) -> pl.Series:
            def query(frame: pl.LazyFrame) -> pl.LazyFrame:
                own = frame.slice(0, rows).filter(usable).select(named)
                # There may also be a null, a NaN and two infinities.
                return own.unique().head(MAX_TERMS + 5)

            found = self.scan(query).to_series().drop_nulls().unique().sort()
            return found.filter(found.is_finite()) if found.dtype.is_float() else found

        # The first rows are enough to refuse a column of identifiers.
        found = distinct(_PREVIEW_ROWS)
        if len(found) <= MAX_TERMS and not self.trusts_first_rows:
            found = distinct(None)
        if (name := call.column) is not None and name in self.categories:
            order = conformed(pl.Series(values=self.categories[name], strict=False), dtype)
            found = found.gather(positions(order, found, call.key).arg_sort())
        elif name is not None and dtype == pl.String and not call.calls:
            self.refuse_numbers(name, found.to_list())
        if found.is_empty():
            raise ValueError(f"the factor {call.key} has no usable rows, and so no levels")
        return _checked(call, found)

    def refuse_numbers(self, name: str, texts: list[str]) -> None:
        """Refuses a text column that is a factor only because its numbers were misread."""
        if (cause := misreading(texts)) is None or are_labels(texts):
            if all(map(is_plain_number, texts)):
                self.doubtful.append(name)
            return
        if len(texts) > MAX_TERMS and not self.trusts_first_rows:
            # These are only some of the values, and may lack the marker.
            cause = misreading(some_texts(self.scan, name)) or cause
        raise refusal(name, cause, len(texts))


def _checked(call: FactorCall, found: pl.Series) -> Levels:
    if len(found) > MAX_TERMS:
        raise too_many_terms(f"the factor {call.key}, with its many levels,")
    levels = Levels.of(found.cast(pl.Boolean) if logic.is_logical(call.source) else found)
    if len(set(levels.values)) < len(found):
        raise ValueError(
            f"the factor {call.key} has levels too close to tell apart; cast it to text"
        )
    return levels
