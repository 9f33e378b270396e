"""Builds a specification from a formula and the data that it is first fitted to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_bayes._base.columns import as_float, require_columns
from polars_bayes._base.messages import suggestion
from polars_bayes._design.options import ComputedOption, Options
from polars_bayes._design.specification import Specification
from polars_bayes._design.usable import usable_for
from polars_bayes.formula import Design, expand
from polars_bayes.formula.algebra import names_on_right
from polars_bayes.formula.columns import ColumnReader
from polars_bayes.formula.learning import Guessed, Learner
from polars_bayes.formula.memory import Learned
from polars_bayes.formula.moments import Scan
from polars_bayes.formula.numbers_as_text import explaining_text, require_numbers


def specify(
    text: str,
    schema: Mapping[str, pl.DataType],
    scan: Scan,
    by: tuple[str, ...],
    options: Options,
    levels: Mapping[str, Sequence[Any]] | None = None,
    *,
    noise_keys: tuple[str, ...] = (),
    takes_group_terms: bool = False,
    takes_cbind: bool = False,
    separates_responses: bool = False,
    trusts_first_rows: bool = False,
    inherited: Learned | None = None,
    categories: Mapping[str, Sequence[Any]] | None = None,
) -> Specification:
    """Reads the formula against `schema`, and scans the data only for levels and bases.

    Those that are `inherited`, as from a learned prior, are not learned again. `categories`
    holds the columns of numbers or times that the table declares categorical, with their order.
    """
    require_columns((*by, *noise_keys), schema)
    given = options.given()
    others = {*by, *noise_keys, *(options.inputs() if given else ())}
    dot = (name for name in schema if name not in others)
    formula = expand(text, dot, takes_group_terms=takes_group_terms, takes_cbind=takes_cbind)
    learned = {kind: dict(known) for kind, known in (inherited or {}).items()}
    guessed = Guessed(learned, categories or {})
    with explaining_text(scan):
        design = Design(formula, schema, guessed, other_keys=noise_keys)
        for name in given.values():
            if isinstance(name, str) and schema.get(name) == pl.String:
                require_numbers(name, schema[name])
    # The design never looks at a term that the formula removes, as in `. - typo`.
    for node in names_on_right(text):
        if node.kind == "name" and node.text not in schema:
            raise ColumnReader(text, schema, guessed).missing(node)
    _require_factors(levels or (), design)
    doubtful: list[str] = []
    if guessed.is_needed:
        _, names = options.attach(pl.LazyFrame(schema=options.input_dtypes(schema)))
        learner = Learner(
            learned=learned,
            categories=categories or {},
            scan=_with_options(scan, options),
            usable=usable_for(design, names, separates_responses=separates_responses),
            counts=as_float(names["counts"]) if "counts" in names else None,
            declared=levels or {},
            trusts_first_rows=trusts_first_rows,
        )
        design = Design(formula, schema, learner, other_keys=noise_keys)
        doubtful = learner.doubtful
    computed = {
        name: ComputedOption(value, options.input_dtypes(schema))
        for name, value in given.items()
        if isinstance(value, pl.Expr)
    }
    return Specification(
        formula,
        design.coding,
        design.term_names(),
        learned,
        by,
        options,
        computed,
        doubtful,
        design.varying(),
        noise_keys,
        separates_responses and formula.has_cbind,
    )


def _require_factors(declared: Iterable[str], design: Design) -> None:
    factors = [factor.column or factor.spelling for factor in design.factors]
    for name in declared:
        if name not in factors:
            raise ValueError(
                f"levels names '{name}', which is not a factor{suggestion(name, factors)}"
            )


def _with_options(scan: Scan, options: Options) -> Scan:
    """A scan whose queries also see a column for each option."""

    def attached(frame: pl.LazyFrame) -> pl.LazyFrame:
        frame, _ = options.attach(frame)
        return frame

    return lambda query: scan(lambda frame: query(attached(frame)))
