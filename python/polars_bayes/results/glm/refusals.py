"""Why a GLM cannot be fitted as it was asked for, as errors."""

from __future__ import annotations

import polars as pl

from polars_bayes._base.columns import label
from polars_bayes._data.sources import Source
from polars_bayes._design.options import Options
from polars_bayes._design.specification import Specification
from polars_bayes._native.glm import Family
from polars_bayes.formula import quoted
from polars_bayes.formula.syntax import parse
from polars_bayes.results.solution import Solution

NOT_CONVERGED = (
    "the posterior could not be integrated to the stated accuracy; use a narrower prior or fewer "
    "terms, and check the columns for values that are far out of scale"
)


def require_suited_options(family: Family, options: Options) -> None:
    if options.trials is not None and family.name != "binomial":
        raise ValueError(
            f"trials is for the binomial family, not {family.name}; for a rate, use exposure="
        )
    if options.exposure is not None and family.name == "binomial":
        raise ValueError(
            "exposure is for a family with the log link; for a binomial, use trials= or offset="
        )


def refuse_text_response(family: Family, formula: str, source: Source) -> None:
    """Which of two levels is the success is for the user to say."""
    response, _ = parse(formula)
    if family.name != "binomial":
        return
    if response.kind == "call" and response.text == "factor" and response.children:
        response = response.children[0]
    if response.kind != "name" or response.text not in source.schema:
        return
    if source.schema[response.text] in (pl.String, pl.Categorical, pl.Enum):
        raise TypeError(
            f"the response '{response.text}' is text, so choose which value is the success: write "
            f'I({quoted(response.text)} == "that value") ~ ..., or make it a Boolean column'
        )


def require_suited_responses(family: Family, specification: Specification) -> None:
    if not specification.formula.has_cbind:
        return
    if family.name != "binomial" or len(specification.responses) != 2:
        raise ValueError(
            "in a GLM, cbind takes the successes and the failures of a binomial response, got "
            f"{specification.formula.response.spelling()} for the {family.name} family"
        )
    if specification.options.trials is not None:
        raise ValueError("cbind(successes, failures) already gives the trials; leave out trials=")


def require_posterior(solution: Solution, null_columns: frozenset[str]) -> None:
    """Explains why the one group has no answer, if it has none. `null_columns` are all null."""
    if null_columns and not solution.model.n:
        raise ValueError(
            f"column '{min(null_columns)}' is all null, which leaves no usable rows; drop it from "
            "the model, or fill it"
        )
    status, index = solution.model.diagnosis()
    if status == "not finite":
        raise not_finite(solution.specification, index)
    if status == "not converged":
        raise ValueError(NOT_CONVERGED)


def not_finite(specification: Specification, index: int) -> ValueError:
    """The error for a kept column that holds NaN or infinity."""
    culprits = _inputs_of_column(specification, index)
    return ValueError(f"{' or '.join(culprits)} holds NaN or infinity")


def _inputs_of_column(specification: Specification, index: int) -> list[str]:
    """What goes into a kept column: the terms, and then the response, trials, offset and counts."""
    formula, options, terms = specification.formula, specification.options, specification.terms
    if index < len(terms):
        return [f"the term '{terms[index]}'"]

    def given(*names: str) -> list[str]:
        return [label(value, name) for name, value in options.given().items() if name in names]

    response = [f"the response '{formula.response.spelling()}'"]
    offsets = [f"the offset '{node.spelling()}'" for node in formula.offsets]
    others = [
        response,
        given("trials") or response,
        offsets + given("offset", "exposure"),
        given("counts"),
    ]
    return others[index - len(terms)]
