"""Everything that a fit knows apart from its data, and how it reads rows."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl

from polars_bayes._base.columns import IntoColumn, as_float, expression, label, require_columns
from polars_bayes._base.messages import listed, suggestion
from polars_bayes._data.opening import FrameOrSource, schema_of
from polars_bayes._design.rows import Labelled, Rows
from polars_bayes._design.usable import usable_rows
from polars_bayes.formula import Design, Formula, expand, times
from polars_bayes.formula.algebra import names_on_right
from polars_bayes.formula.coding import Coding
from polars_bayes.formula.learning import (
    Guessed,
    Learned,
    Learner,
    Remembered,
    require_same_learned,
)
from polars_bayes.formula.moments import Scan
from polars_bayes.formula.numbers_as_text import explaining_text, require_numbers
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
        names = []
        for option, value in self.given().items():
            if isinstance(value, str):
                names.append(value)
            else:
                names.extend(expression(value, option).meta.root_names())
        return names

    def attach(self, frame: FrameOrSource) -> tuple[FrameOrSource, dict[str, str]]:
        """`frame` with a column for each option, computed before any batching, and their names."""
        names = {}
        for option, value in self.given().items():
            if not isinstance(value, str):
                frame = frame.with_columns(expression(value, option).alias(f"({option})"))
            names[option] = value if isinstance(value, str) else f"({option})"
        if names:
            schema = schema_of(frame)
            require_columns(names.values(), schema)
            for option, name in names.items():
                if (dtype := schema[name]) == pl.Duration:
                    names[option] = f"({option})"
                    frame = frame.with_columns(times.number(name, dtype).alias(names[option]))
                else:
                    require_numbers(name, dtype)
        return frame, names

    def input_dtypes(self, schema: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
        """Those of just the columns that the options read, since a look-up may convert one."""
        exprs = [value for value in self if isinstance(value, pl.Expr)]
        has_selector = any(expr.meta.has_multiple_outputs() for expr in exprs)
        names = list(schema) if has_selector else self.inputs()
        require_columns(names, schema)
        return {name: schema[name] for name in names}


@dataclass
class Computed:
    """An option that is an expression, with the dtypes of the columns that it was fitted on."""

    expr: pl.Expr
    dtypes: dict[str, pl.DataType]

    @functools.cached_property
    def is_row_wise(self) -> bool:
        """Polars moves a filter ahead of an expression only if it treats each row on its own."""
        frame = pl.LazyFrame(schema={**self.dtypes, "(kept)": pl.Boolean})
        plan = frame.with_columns(self.expr.alias("(value)")).filter("(kept)").explain()
        return not plan.lstrip().startswith("FILTER")


@dataclass(frozen=True, eq=False)
class Specification:
    formula: Formula
    coding: Coding
    terms: tuple[str, ...]
    learned: Learned
    by: tuple[str, ...]
    options: Options
    computed: dict[str, Computed] = field(default_factory=dict)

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
        given = options.given()
        others = {*by, *options.inputs()} if given else set(by)
        formula = expand(text, (name for name in schema if name not in others))
        learned = {kind: dict(known) for kind, known in (inherited or {}).items()}
        guessed = Guessed(learned, categories or {})
        with explaining_text(scan):
            design = Design(formula, schema, guessed)
            for name in given.values():
                if isinstance(name, str) and schema.get(name) == pl.String:
                    require_numbers(name, schema[name])
        for node in names_on_right(text):
            if node.kind == "name" and node.text not in schema:
                Compiler(text, schema, guessed).dtype(node)
        factors = [factor.column or factor.spelling for factor in design.factors]
        for name in levels or ():
            if name not in factors:
                raise ValueError(
                    f"levels names '{name}', which is not a factor{suggestion(name, factors)}"
                )
        if guessed.is_needed:
            names = options.attach(pl.LazyFrame(schema=options.input_dtypes(schema)))[1]
            learner = Learner(
                learned,
                categories or {},
                lambda query: scan(lambda frame: query(options.attach(frame)[0].lazy())),
                usable_rows(design.columns, names),
                as_float(names["counts"]) if "counts" in names else None,
                levels or {},
                is_hasty,
            )
            design = Design(formula, schema, learner)
        computed = {
            name: Computed(value, options.input_dtypes(schema))
            for name, value in given.items()
            if isinstance(value, pl.Expr)
        }
        return cls(formula, design.coding, design.term_names(), learned, by, options, computed)

    def require_row_wise(self) -> None:
        """Refuses to go beyond the fitted rows with an option that was computed from them all."""
        for name, option in self.computed.items():
            if name in self.options.given() and not option.is_row_wise:
                raise ValueError(
                    f"the expression for {name} looks at other rows, as a mean or a shift does, so "
                    "it would mean something else on new ones; add it to the data as a column, "
                    f"and fit with that column's name as {name}="
                )

    def rows(
        self, frame: FrameOrSource, *, has_response: bool = True, for_fitting: bool = True
    ) -> tuple[FrameOrSource, Rows, dict[str, str]]:
        """`frame` with its options attached, how to evaluate it, and the options' columns."""
        if not for_fitting:
            self.require_row_wise()
        design = Design(
            self.formula,
            schema_of(frame),
            Remembered(self.learned),
            self.coding,
            has_response=has_response,
        )
        frame, names = self.options.attach(frame)
        labelled = {
            option: Labelled(label(value, option), names[option])
            for option, value in self.options.given().items()
        }
        rows = Rows(
            design,
            len(self.terms),
            weights=labelled.get("weights"),
            counts=labelled.get("counts"),
            offset=names.get("offset"),
            sigma=labelled.get("sigma"),
        )
        return frame, rows, names

    def _design(self) -> Design:
        """The design with no data at hand, which can name things but not evaluate them."""
        return Design(self.formula, None, Remembered(self.learned), self.coding, has_response=False)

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
        self.require_row_wise()
        require_same_learned(self.learned, other.learned)
        if self.coding != other.coding:
            raise ValueError(
                f"the fits differ in terms: {listed(self.terms)} and {listed(other.terms)}"
            )
