"""Everything that a fit knows apart from its data, and how it reads rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from polars_bayes._arguments import (
    IntoColumn,
    column,
    expression,
    label,
    require_columns,
    require_numeric,
    suggestion,
)
from polars_bayes._data import Frame, schema_of
from polars_bayes._plugin import Input, usable
from polars_bayes._rows import Labelled, Rows
from polars_bayes.formula import Design, Formula, expand
from polars_bayes.formula.algebra import names_on_right
from polars_bayes.formula.design import as_float
from polars_bayes.formula.learning import Guessed, Learned, Learner, Remembered, Scan
from polars_bayes.formula.variables import Compiler


class Options(NamedTuple):
    """The columns beside the formula's. `sigma` holds each row's known noise sd."""

    weights: IntoColumn | None = None
    counts: IntoColumn | None = None
    offset: IntoColumn | None = None
    sigma: str | None = None

    def given(self) -> dict[str, IntoColumn]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def inputs(self) -> list[str]:
        """The data's columns that the options read."""
        exprs = [expression(value, name) for name, value in self.given().items()]
        return [name for expr in exprs for name in expr.meta.root_names()]

    def attach(self, frame: Frame) -> tuple[Frame, dict[str, str]]:
        """`frame` with a column for each option, computed before any batching, and their names."""
        names = {}
        for option, value in self.given().items():
            if not isinstance(value, str):
                frame = frame.with_columns(expression(value, option).alias(f"({option})"))
            names[option] = value if isinstance(value, str) else f"({option})"
        if names:
            schema = schema_of(frame)
            require_columns(names.values(), schema)
            for name in names.values():
                require_numeric(name, schema[name])
        return frame, names


def usable_rows(columns: Sequence[str], options: Mapping[str, str]) -> pl.Expr:
    """The rows with no null in any of these columns, and no zero weight or count."""
    present = [column(name).is_not_null() for name in (*columns, *options.values())]
    nonzero = [as_float(options[name]) != 0 for name in ("weights", "counts") if name in options]
    return pl.all_horizontal(*present, *nonzero)


@dataclass(frozen=True, eq=False)
class Specification:
    formula: Formula
    terms: tuple[str, ...]
    learned: Learned
    by: tuple[str, ...]
    options: Options

    @classmethod
    def learn(
        cls,
        text: str,
        schema: Mapping[str, pl.DataType],
        scan: Scan,
        by: tuple[str, ...],
        options: Options,
        levels: Mapping[str, Sequence[Any]] | None = None,
        *,
        is_hasty: bool = False,
        inherited: Learned | None = None,
        categories: Mapping[str, Sequence[Any]] | None = None,
    ) -> Specification:
        """Reads the formula against `schema`, and scans the data only for levels and bases.

        Those that are `inherited`, as from a learned prior, are not learned again. `categories`
        holds the columns of numbers or times that the table declares categorical, with their order.
        """
        require_columns(by, schema)
        others = {*by, *options.inputs()}
        formula = expand(text, (name for name in schema if name not in others))
        guessed = Guessed(categories or {})
        design, learned = Design(formula, schema, guessed), Learned()
        for node in names_on_right(text):
            if node.kind == "name":
                Compiler(text, schema, guessed).dtype(node)
        factors = [factor.column or factor.spelling for factor in design.factors]
        for name in levels or ():
            if name not in factors:
                raise ValueError(
                    f"levels names '{name}', which is not a factor{suggestion(name, factors)}"
                )
        if guessed.is_needed:
            names = options.attach(pl.LazyFrame(schema=dict(schema)))[1]
            counts = as_float(names["counts"]) if "counts" in names else pl.lit(1.0)
            learner = Learner(
                lambda query: scan(lambda frame: query(options.attach(frame)[0].lazy())),
                usable_rows(design.columns, names),
                counts,
                levels or {},
                categories or {},
                is_hasty,
                {kind: dict(known) for kind, known in (inherited or {}).items()},
            )
            design, learned = Design(formula, schema, learner), learner.learned
        return cls(formula, design.term_names(), learned, by, options)

    def rows(
        self, frame: Frame, *, has_response: bool = True, for_fitting: bool = True
    ) -> tuple[Frame, Rows, dict[str, str]]:
        """`frame` with its options attached, how to evaluate it, and the options' columns."""
        design = Design(
            self.formula,
            schema_of(frame),
            Remembered(self.learned),
            has_response=has_response,
        )
        frame, names = self.options.attach(frame)
        labelled: dict[str, Labelled] = {
            option: (label(value, option), names[option])
            for option, value in self.options.given().items()
        }
        if "sigma" in names:
            sigma = usable([Input.of(names["sigma"], "sigma", "positive")])[0]
            name, weights = labelled.get("weights", ("sigma", pl.lit(1.0)))
            labelled["weights"] = (name, as_float(weights) / sigma**2)
        rows = Rows(
            design,
            len(self.terms),
            weights=labelled.get("weights"),
            counts=labelled.get("counts"),
            offset=names.get("offset"),
            for_fitting=for_fitting,
        )
        return frame, rows, names

    def _design(self) -> Design:
        """The design with no data at hand, which can name things but not evaluate them."""
        return Design(self.formula, None, Remembered(self.learned), has_response=False)

    def baselines(self) -> dict[str, str]:
        """The name of the baseline level of each factor that has one, by the factor's spelling."""
        return self._design().baselines()

    def factor_terms(self) -> frozenset[str]:
        """The names of the terms that involve a factor."""
        marks = self._design().involves_factor()
        return frozenset(term for term, mark in zip(self.terms, marks, strict=True) if mark)

    def only(self, *options: str) -> Specification:
        """The same model, with no options but these."""
        given = self.options.given()
        kept: dict[str, Any] = {name: given[name] for name in options if name in given}
        return replace(self, options=Options(**kept))

    def require_same(self, other: Specification) -> None:
        """Refuses, by name, whatever would make the statistics of two fits incompatible."""

        def spelled(formula: Formula) -> tuple[object, ...]:
            terms = [[node.spelling() for node in term] for term in formula.terms]
            return (
                formula.response.spelling(),
                formula.intercept,
                terms,
                [x.spelling() for x in formula.offsets],
            )

        if spelled(self.formula) != spelled(other.formula):
            raise ValueError(
                f"the fits differ in formula: {self.formula.text!r} and {other.formula.text!r}"
            )
        for name, ours, theirs in zip(
            ("by", *Options._fields),
            (self.by, *self.options),
            (other.by, *other.options),
            strict=True,
        ):
            is_same = (
                ours.meta.eq(theirs)
                if isinstance(ours, pl.Expr) and isinstance(theirs, pl.Expr)
                else type(ours) is type(theirs) and ours == theirs
            )
            if not is_same:
                raise ValueError(f"the fits differ in {name}: {ours} and {theirs}")
        for kind in sorted({*self.learned, *other.learned}):
            own, others = self.learned.get(kind, {}), other.learned.get(kind, {})
            for key in (key for key in {**own, **others} if own.get(key) != others.get(key)):
                if kind == "levels":
                    raise ValueError(
                        f"the fits differ in the levels of {key}: {own.get(key)} and "
                        f"{others.get(key)}; give both the same lmb(levels=...)"
                    )
                raise ValueError(
                    f"the fits learned different bases for {key}; "
                    "use update(), which reuses the first"
                )
