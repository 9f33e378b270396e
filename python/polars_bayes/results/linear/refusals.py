"""Why a linear model with no groups has no posterior, as an error."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_bayes._base.columns import label
from polars_bayes._base.messages import listed
from polars_bayes._design.specification import Specification
from polars_bayes.results.solution import Solution


def require_posteriors(solution: Solution, null_columns: frozenset[str]) -> None:
    """Holds each response to what a fit of it alone would be held to."""
    if not solution.responses:
        require_posterior(solution, null_columns)
        return
    specification = solution.specification
    for index, (name, node) in enumerate(specification.formula.responses.items()):
        alone = solution._replace(
            specification=replace(
                specification, formula=specification.formula._replace(response=node)
            ),
            model=solution.model.take(pl.Series([index], dtype=pl.UInt32)),
        )
        try:
            require_posterior(alone, null_columns)
        except ValueError as error:
            raise ValueError(f"for the response '{name}', {error}") from None


def require_posterior(solution: Solution, null_columns: frozenset[str]) -> None:
    """Explains why the one group has no answer, if it has none. `null_columns` are all null.

    An exact fit has its estimates. So does one with empty cells of factors, for those it can.
    """
    status, index = solution.model.diagnosis()
    terms, specification = solution.terms, solution.specification
    options = specification.options.given()
    if status == "no rows":
        if empty := sorted(null_columns):
            raise ValueError(
                f"column '{empty[0]}' is all null, which leaves no usable rows; drop it from the "
                "model, or fill it"
            )
        raise ValueError(
            f"a flat prior needs more usable rows than the {len(terms)} terms, and the data has "
            "none: it is empty, or every row has a null or a weight or count of zero"
        )
    if status == "too few rows":
        raise ValueError(
            f"a flat prior needs more usable rows than the {len(terms)} terms ({listed(terms)}), "
            f"got {solution.model.n:g}; use a proper prior"
        )
    if status == "collinear":
        inestimable = {terms[term] for term in solution.model.inestimable_terms()}
        if not inestimable & specification.factor_terms():
            raise ValueError(
                f"the term '{terms[index]}' is collinear with those before it "
                f"({listed(terms[:index])}), so the flat prior has no posterior; "
                "drop it or use a proper prior"
            )
    if status == "not finite":
        raise ValueError(
            f"{' or '.join(_inputs_of_column(specification, index))} holds NaN or infinity, "
            "or values too large to square"
        )
    if status == "zero sigma":
        raise ValueError(f"{label(options['sigma'], 'sigma')} must be positive, got 0")
    if status == "not converged":
        raise ValueError(
            f"the integral over the noise did not converge under {solution.prior}; use NormalGamma"
        )


def _inputs_of_column(specification: Specification, index: int) -> list[str]:
    """What goes into a column of the statistics, which are the terms and then the response."""
    formula, options = specification.formula, specification.options.given()

    def given(*names: str) -> list[str]:
        return [label(options[name], name) for name in names if name in options]

    if index == len(specification.terms):
        offsets = [f"the offset '{node.spelling()}'" for node in formula.offsets]
        return [f"the response '{formula.response.spelling()}'", *offsets, *given("offset")]
    term = [f"the term '{specification.terms[index]}'"]
    if index > 0:
        return term
    # The first column also holds the sum of the weights, and an intercept holds nothing else.
    sizes = given("weights", "counts", "sigma")
    return sizes if formula.intercept else term + sizes
