"""A regression as a Polars aggregation."""

from __future__ import annotations

import polars as pl

from polars_bayes._arguments import (
    IntoValue,
    probability,
)
from polars_bayes._matching import matched, require_regression
from polars_bayes._plugin import Input, add_parameter, call, usable
from polars_bayes._rows import Rows
from polars_bayes.formula import Design, FormulaError, expand
from polars_bayes.formula.algebra import names_on_right
from polars_bayes.formula.design import as_float
from polars_bayes.formula.learning import Remembered
from polars_bayes.priors import Flat, Prior


def coefficients(
    formula: str,
    prior: Prior = Flat(),
    *,
    level: float = 0.95,
    weights: IntoValue | None = None,
    counts: IntoValue | None = None,
    offset: IntoValue | None = None,
) -> pl.Expr:
    """A regression as an aggregation: a list of `term, mean, sd, lower, upper` structs.

    It is named `coefficients`. Terms must be numeric; factors, `.`, `scale()` and orthogonal
    `poly()` depend on the whole data, so they need `lmb(by=...)`.
    """
    require_regression(prior)
    expanded = expand(formula)
    for node in names_on_right(formula):
        if node.kind == "dot":
            raise FormulaError.at(
                formula, node.position, "an expression cannot expand '.'; use lmb()"
            )
    design = Design(expanded, None, Remembered({}))
    assert design.response is not None
    terms, response = design.term_names(), as_float(design.response)

    def per_row(value: IntoValue | None, argument: str) -> tuple[str, pl.Expr] | None:
        if value is None:
            return None
        source = Input.of(value, argument)
        checked = usable([source])[0]
        # `when` repeats a single value down the rows.
        return source.label, checked if isinstance(value, str) else pl.when(
            response.is_not_null()
        ).then(checked)

    shift = per_row(offset, "offset")
    rows = Rows(
        design,
        len(terms),
        weights=per_row(weights, "weights"),
        counts=per_row(counts, "counts"),
        offset=shift and shift[1],
    )
    inputs = [Input(as_float(source).implode(), "") for source in rows.sources]
    values, columns = matched(prior, terms), []
    for name, entries in values.items():
        for index, entry in enumerate(entries):
            if not isinstance(entry, float):
                columns.append(add_parameter(inputs, name, index, entry, per_group=True))
                entries[index] = 0.0
    return call(
        "coefficients",
        [item.expr for item in inputs],
        terms=list(terms),
        rows=rows.spec,
        lists=len(rows.sources),
        prior={"kind": prior.likelihood.family, "values": values},
        columns=columns,
        level=probability(level),
    ).alias("coefficients")
