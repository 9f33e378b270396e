"""Levels and bases: learned once from the usable rows, and remembered for all later rows."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_bayes.formula import logic, times
from polars_bayes.formula.algebra import MAX_TERMS, too_many_terms
from polars_bayes.formula.factor_calls import FactorCall
from polars_bayes.formula.levels import Levels, conformed, positions
from polars_bayes.formula.moments import Sample, Scan
from polars_bayes.formula.numbers_as_text import diagnosis, sampled
from polars_bayes.formula.syntax import FormulaError, quoted

#: What has been learned, as plain values: by kind, and then by the spelling of the variable.
#: docs/saved-fits.md lists the kinds.
Learned: TypeAlias = dict[str, dict[str, Any]]

#: The kinds that are computed from every row, and that a later row therefore cannot confirm.
BASES = ("statistics", "scales", "polynomials")

_FACTOR_DTYPES = (pl.String, pl.Categorical, pl.Enum, pl.Boolean)
_PREVIEW_ROWS = 20_000

#: The relative difference between two bases that rounding can explain.
_ROUNDING = 1e-12


@dataclass
class Remembered:
    """Answers from what a fit has learned."""

    learned: Learned

    def knows(self, kind: str, key: str) -> bool:
        return key in self.learned.get(kind, {})

    def recall(self, kind: str, key: str) -> Any:
        if not self.knows(kind, key):
            raise FormulaError(f"{key} has to be learned from the data, which only lmb() can do")
        return self.learned[kind][key]

    def is_factor(self, key: str, dtype: pl.DataType) -> bool:
        return self.knows("levels", key)

    def is_constant(self, name: str, *, is_column: bool) -> bool:
        return self.knows("constants", name)

    def time_kind(self, name: str, dtype: pl.DataType) -> str | None:
        return self.learned.get("times", {}).get(name)

    def levels(self, call: FactorCall, values: pl.Expr, dtype: pl.DataType) -> Levels:
        return Levels(**self.recall("levels", call.key))

    def statistic(self, key: str, name: str, values: pl.Expr) -> float:
        return float(self.recall("statistics", key))

    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]:
        return list(self.recall("scales", key))

    def polynomials(self, key: str, values: pl.Expr, degree: int) -> list[list[float]]:
        return list(self.recall("polynomials", key))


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
        return is_declared or isinstance(dtype, _FACTOR_DTYPES)

    def is_constant(self, name: str, *, is_column: bool) -> bool:
        if not is_column:
            self.keep("constants", name, lambda: True)
        return super().is_constant(name, is_column=is_column)

    def time_kind(self, name: str, dtype: pl.DataType) -> str | None:
        if dtype.is_temporal() and (kind := times.kind_of(dtype)):
            self.keep("times", name, lambda: kind)
        return super().time_kind(name, dtype)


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


@dataclass
class Learner(_FromSchema):
    """Adds to `learned` from the `usable` rows, each repeated `counts` times."""

    scan: Scan
    usable: pl.Expr
    counts: pl.Expr | None
    declared: Mapping[str, Sequence[Any]]
    """The `levels=` of the call."""
    is_hasty: bool
    """Whether to take the levels of the first rows for those of all."""
    samples: dict[str, Sample] = field(default_factory=dict)

    def sample(self, key: str, values: pl.Expr) -> Sample:
        return self.samples.setdefault(
            key, Sample(key, self.scan, self.usable, values, self.counts)
        )

    def statistic(self, key: str, name: str, values: pl.Expr) -> float:
        self.keep("statistics", key, lambda: self.sample(key, values).statistic(name))
        return super().statistic(key, name, values)

    def scale(self, key: str, values: pl.Expr, *, centred: bool) -> list[float]:
        self.keep("scales", key, lambda: self.sample(key, values).scale(centred=centred))
        return super().scale(key, values, centred=centred)

    def polynomials(self, key: str, values: pl.Expr, degree: int) -> list[list[float]]:
        self.keep("polynomials", key, lambda: self.sample(key, values).polynomials(degree))
        return super().polynomials(key, values, degree)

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

        def distinct(rows: int | None) -> pl.Series:
            def query(frame: pl.LazyFrame) -> pl.LazyFrame:
                own = frame.slice(0, rows).filter(usable).select(level=values)
                # There may also be a null, a NaN and two infinities.
                return own.unique().head(MAX_TERMS + 5)

            found = self.scan(query).to_series().drop_nulls().unique().sort()
            return found.filter(found.is_finite()) if found.dtype.is_float() else found

        # A glance at the first rows refuses a column of identifiers without reading it all.
        if len(found := distinct(_PREVIEW_ROWS)) <= MAX_TERMS and not self.is_hasty:
            found = distinct(None)
        if (name := call.column) is not None and name in self.categories:
            order = conformed(pl.Series(values=self.categories[name], strict=False), dtype)
            found = found.gather(positions(order, found).arg_sort())
        elif name is not None and dtype == pl.String and not call.calls:
            self.refuse_numbers(name, found.to_list())
        if found.is_empty():
            raise ValueError(f"the factor {call.key} has no usable rows, and so no levels")
        return _checked(call, found)

    def refuse_numbers(self, name: str, texts: list[str]) -> None:
        """Refuses a text column that is a factor only because its numbers were misread."""
        cause = diagnosis(texts)
        if cause and len(texts) > MAX_TERMS and not self.is_hasty:
            # These are only some of the values, and may lack the marker.
            cause = diagnosis(sampled(self.scan, name)) or cause
        if not cause:
            return
        if len(texts) > MAX_TERMS:
            other = f"As a factor it would pass the limit of {MAX_TERMS:,} terms"
        else:
            other = f"If it is meant as a factor, write factor({quoted(name)})"
        raise FormulaError(f"column '{name}' {cause}. {other}")


def _checked(call: FactorCall, found: pl.Series) -> Levels:
    if len(found) > MAX_TERMS:
        raise too_many_terms(f"the factor {call.key}, with its many levels,")
    levels = Levels.of(found.cast(pl.Boolean) if logic.is_logical(call.source) else found)
    if len(set(levels.values)) < len(found):
        raise ValueError(
            f"the factor {call.key} has levels too close to tell apart; cast it to text"
        )
    return levels


def _is_same_basis(kind: str, ours: Any, theirs: Any) -> bool:
    if kind == "statistics":
        return math.isclose(ours, theirs, rel_tol=1e-15)
    if kind == "scales":
        (mean, sd), (other_mean, other_sd) = ours, theirs
        is_centred_alike = math.isclose(mean, other_mean, rel_tol=1e-15, abs_tol=_ROUNDING * sd)
        return is_centred_alike and math.isclose(sd, other_sd, rel_tol=_ROUNDING)
    return all(
        np.abs(np.subtract(row, other)).max() <= _ROUNDING * np.abs(row).max()
        for row, other in zip(ours, theirs, strict=True)
    )


def require_same_learned(ours: Learned, theirs: Learned) -> None:
    """Refuses two fits of one formula whose columns would not mean the same."""
    for kind in sorted({*ours, *theirs}):
        own, others = ours.get(kind, {}), theirs.get(kind, {})
        for key in {**own, **others}:
            a, b = own.get(key), others.get(key)
            if a is None or b is None or (kind not in ("levels", *BASES) and a != b):
                raise ValueError(
                    f"the fits differ in how they read {key}, whose type differs between their "
                    "tables; cast it in one of them, and fit that again"
                )
            if kind == "levels":
                _require_same_levels(key, Levels(**a), Levels(**b))
            elif kind in BASES and not _is_same_basis(kind, a, b):
                raise ValueError(
                    f"the fits learned different bases for {key}; "
                    "use update(), which reuses the first"
                )


def _require_same_levels(key: str, ours: Levels, theirs: Levels) -> None:
    with contextlib.suppress(TypeError):
        found = positions(ours.series(), theirs.series()).to_list()
        if found == list(range(len(ours.values))) and ours.sum_to_zero == theirs.sum_to_zero:
            return
    raise ValueError(
        f"the fits differ in the levels of {key}: {ours.names()} and {theirs.names()}; "
        "give both the same lmb(levels=...)"
    )
