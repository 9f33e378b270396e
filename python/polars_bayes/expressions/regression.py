"""A regression as a Polars aggregation."""

from __future__ import annotations

import polars as pl

from polars_bayes._base.arguments import IntoValue, probability
from polars_bayes._base.plugin import Input, add_parameter, call, usable
from polars_bayes._design.rows import Rows
from polars_bayes._design.suitability import inherited_basis
from polars_bayes.formula import Design, Formula, FormulaError, expand, logic, untyped
from polars_bayes.formula.algebra import names_on_right
from polars_bayes.formula.coding import has_margin
from polars_bayes.formula.design import as_float
from polars_bayes.formula.learning import Remembered
from polars_bayes.priors.kinds import Flat, Prior
from polars_bayes.priors.matching import matched, require_regression


def _refusing_factors(formula: Formula, response: pl.Expr) -> pl.Expr:
    """`response`, unless a Boolean stands where `lmb` would give each of its values a column.

    Anywhere else its one column of 0 and 1 is the same model.
    """
    uncontrasted = dict.fromkeys(
        node
        for index, term in enumerate(formula.terms)
        for node in term
        if not (formula.intercept and has_margin(formula, index, node))
    )
    for node in uncontrasted:
        problem = (
            f"{node.spelling()} is Boolean, and here it is a factor with a column for each value, "
            f"which needs lmb(); for one column of 0 and 1, write as.numeric({node.spelling()})"
        )
        if logic.is_logical(node):
            raise FormulaError.at(formula.text, node.position, problem)
        if node.kind == "name":
            response = untyped.unless_boolean(node.text, problem, response)
    return response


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
    basis = inherited_basis(
        prior, formula, {"weights": weights, "counts": counts, "offset": offset}
    )
    inherited = {kind: known for kind, known in (basis or {}).items() if kind != "levels"}
    design = Design(expanded, None, Remembered(inherited))
    assert design.response is not None
    terms, response = design.term_names(), as_float(design.response)
    design.response = _refusing_factors(expanded, response)

    def per_row(value: IntoValue | None, argument: str) -> tuple[str, pl.Expr] | None:
        if value is None:
            return None
        source = Input.of(value, argument)._replace(is_measure=True)
        if isinstance(value, str):
            return source.label, untyped.number(value, (pl.Duration,), source.label)
        # `when` repeats a single value down the rows.
        return source.label, pl.when(response.is_not_null()).then(usable([source])[0])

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
