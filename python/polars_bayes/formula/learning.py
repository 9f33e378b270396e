"""Levels and bases: learned once from the usable rows, and remembered for all later rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_bayes._keys import is_categorical
from polars_bayes.formula.algebra import MAX_TERMS, too_many_terms
from polars_bayes.formula.factors import Level, as_levels
from polars_bayes.formula.syntax import FormulaError, quoted
from polars_bayes.formula.variables import horner

Query: TypeAlias = Callable[[pl.LazyFrame], pl.LazyFrame]

#: Runs a query on each partition of the data, and stacks the results.
Scan: TypeAlias = Callable[[Query], pl.DataFrame]

#: What has been learned, as plain values: by kind, and then by the spelling of the variable.
Learned: TypeAlias = dict[str, dict[str, Any]]

_PREVIEW_ROWS = 20_000


class Remembered:
    """Answers from what a fit has learned."""

    def __init__(self, learned: Learned) -> None:
        self.learned = learned

    def recall(self, kind: str, key: str) -> Any:
        if key not in self.learned.get(kind, {}):
            raise FormulaError(f"{key} has to be learned from the data, which only lmb() can do")
        return self.learned[kind][key]

    def is_factor(self, key: str, dtype: pl.DataType) -> bool:
        return key in self.learned.get("levels", {})

    def levels(self, key: str, column: str | None, values: pl.Expr) -> list[Level]:
        return list(self.recall("levels", key))

    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]:
        return list(self.recall("scales", key))

    def polynomials(self, key: str, standardised: pl.Expr, degree: int) -> list[list[float]]:
        return list(self.recall("polynomials", key))


class Guessed:
    """Stand-ins, for a first reading that finds a formula's columns and whether it learns."""

    def __init__(self, categories: Mapping[str, Sequence[Any]]) -> None:
        self.categories = categories
        self.is_needed = False

    def is_factor(self, key: str, dtype: pl.DataType) -> bool:
        return is_categorical(dtype) or dtype == pl.Boolean or key in map(quoted, self.categories)

    def levels(self, key: str, column: str | None, values: pl.Expr) -> list[Level]:
        self.is_needed = True
        return []

    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]:
        self.is_needed = True
        return [0.0, 1.0]

    def polynomials(self, key: str, standardised: pl.Expr, degree: int) -> list[list[float]]:
        return [[1.0, 0.0]] * degree


@dataclass
class Learner(Guessed):
    """Answers from the `usable` rows, each repeated `counts` times."""

    scan: Scan
    usable: pl.Expr
    counts: pl.Expr
    declared: Mapping[str, Sequence[Any]]
    categories: Mapping[str, Sequence[Any]]
    is_hasty: bool
    """Whether to take the levels of the first rows for those of all."""
    learned: Learned = field(default_factory=dict)

    def keep(self, kind: str, key: str, learn: Callable[[], Any]) -> Any:
        known = self.learned.setdefault(kind, {})
        if key not in known:
            known[key] = learn()
        return known[key]

    def levels(self, key: str, column: str | None, values: pl.Expr) -> list[Level]:
        usable = self.usable

        def distinct(rows: int | None) -> pl.Series:
            def query(frame: pl.LazyFrame) -> pl.LazyFrame:
                own = frame.slice(0, rows).filter(usable).select(level=values)
                return own.unique().head(MAX_TERMS + 2)

            return self.scan(query).to_series().drop_nulls().unique().sort()

        def learn() -> list[Level]:
            if (declared := self.declared.get(column or key)) is not None:
                found = pl.Series(declared)
                if found.has_nulls() or found.n_unique() < len(found):
                    raise ValueError(f"levels of '{column or key}' must be distinct and not null")
            # A glance at the first rows refuses a column of identifiers without reading it all.
            elif len(found := distinct(_PREVIEW_ROWS)) <= MAX_TERMS and not self.is_hasty:
                found = distinct(None)
            if len(found) > MAX_TERMS:
                raise too_many_terms(f"the factor {key}, with its many levels,")
            if found.dtype.is_float() and not found.is_finite().all():
                raise ValueError(f"the factor {key} holds NaN or infinity")
            if found.is_empty():
                raise ValueError(f"the factor {key} has no usable rows, and so no levels")
            if declared is None and column is not None and column in self.categories:
                order = as_levels(pl.Series(self.categories[column]).cast(found.dtype))
                return sorted(as_levels(found), key=order.index)
            return as_levels(found)

        return list(self.keep("levels", key, learn))

    def sums(self, values: pl.Expr, *terms: pl.Expr) -> list[float]:
        """The count of rows where `values` is finite, and the sum of each term over them."""
        weighted = [self.counts * term for term in (pl.lit(1.0), *terms)]
        columns = [term.alias(str(index)) for index, term in enumerate(weighted)]
        rows = self.usable & values.is_finite() & self.counts.is_finite()
        found = self.scan(lambda frame: frame.filter(rows).select(*columns, x=values).sum())
        return list(found.sum().row(0)[:-1])

    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]:
        def learn() -> list[float]:
            n, total = self.sums(values, values)
            mean = total / n if centred and n > 0 else 0.0
            _, excess, squares = self.sums(values, values - mean, (values - mean) ** 2)
            if centred and n > 0:
                mean, squares = mean + excess / n, squares - excess * (excess / n)
            if n <= 1 or not 1e-30 * mean * mean * n < squares < math.inf:
                raise ValueError(f"{key} needs two different values whose squares are finite")
            return [mean, math.sqrt(squares / (n - 1))]

        return list(self.keep("scales", key, learn))

    def polynomials(self, key: str, standardised: pl.Expr, degree: int) -> list[list[float]]:
        """Orthonormal polynomials of degree 1 and up, by Stieltjes' three-term recurrence."""

        def learn() -> list[list[float]]:
            found, earlier, current, earlier_norm = [], np.zeros(1), np.ones(1), 0.0
            for _ in range(degree + 1):
                square = horner(current.tolist(), standardised) ** 2
                _, norm, moment = self.sums(standardised, square, square * standardised)
                if not norm > 1e-18 * earlier_norm:
                    raise ValueError(f"{key} needs more than {degree} different values")
                found.append((current / math.sqrt(norm)).tolist())
                carried = earlier * (norm / earlier_norm if earlier_norm else 0.0)
                following = np.polysub(np.polymul([1.0, -moment / norm], current), carried)
                earlier, current, earlier_norm = current, following, norm
            return found[1:]

        return list(self.keep("polynomials", key, learn))
