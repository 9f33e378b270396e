"""A regression as a Polars aggregation."""

from __future__ import annotations

import polars as pl

from polars_bayes._base.arguments import probability
from polars_bayes._base.columns import IntoValue, as_float
from polars_bayes._base.plugin import Input, call, usable
from polars_bayes._design.renaming import new_names, with_new_names
from polars_bayes._design.rows import Labelled, Rows
from polars_bayes._design.suitability import inherited_basis
from polars_bayes.expressions.parameters import add_parameter
from polars_bayes.formula import Design, Formula, FormulaError, expand, logic, untyped
from polars_bayes.formula.algebra import names_on_right
from polars_bayes.formula.coding import has_margin
from polars_bayes.formula.memory import Remembered
from polars_bayes.priors.base import Prior, update_of
from polars_bayes.priors.kinds import Flat
from polars_bayes.priors.matching import matched, require_regression, unsuited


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
    renamed = new_names(prior, formula)
    prior = with_new_names(prior, renamed)
    basis = inherited_basis(
        prior, formula, {"weights": weights, "counts": counts, "offset": offset}
    )
    inherited = {kind: known for kind, known in (basis or {}).items() if kind != "levels"}
    design = Design(expanded, None, Remembered(inherited))
    assert design.response is not None
    terms = design.term_names()
    response = as_float(design.response)
    design.response = _refusing_factors(expanded, response)
    for old, new in renamed.items():
        error = unsuited(
            prior, f"for the predictor '{old}', but the model has '{new}' in its place"
        )
        design.response = untyped.unless_present(old, str(error), design.response)

    def per_row(value: IntoValue | None, argument: str) -> Labelled | None:
        if value is None:
            return None
        source = Input.of(value, argument)._replace(is_measure=True)
        if isinstance(value, str):
            return Labelled(source.label, untyped.number(value, (pl.Duration,), source.label))
        # `when` repeats a single value down the rows.
        (checked,) = usable([source])
        return Labelled(source.label, pl.when(response.is_not_null()).then(checked))

    labelled_offset = per_row(offset, "offset")
    rows = Rows(
        design,
        len(terms),
        weights=per_row(weights, "weights"),
        counts=per_row(counts, "counts"),
        offset=labelled_offset.values if labelled_offset else None,
    )
    inputs = [Input(as_float(value).implode(), "") for value in rows.inputs]
    values = matched(prior, terms)
    columns = []
    for name, numbers in values.items():
        for index, value in enumerate(numbers):
            if not isinstance(value, float):
                columns.append(add_parameter(inputs, name, index, value, per_group=True))
                numbers[index] = 0.0  # The plugin puts each group's own value here.
    return call(
        "coefficients",
        [item.expr for item in inputs],
        terms=list(terms),
        rows=rows.spec,
        lists=len(rows.inputs),
        prior={"kind": update_of(prior), "values": values},
        columns=columns,
        level=probability(level),
    ).alias("coefficients")
