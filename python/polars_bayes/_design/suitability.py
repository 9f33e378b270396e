"""Whether a learned prior suits a model: its numbers hold only in the units it was learned in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_bayes._base.columns import column_name
from polars_bayes._base.terms import INTERCEPT
from polars_bayes._design.quantities import (
    Written,
    columns_of,
    is_same_quantity,
    quantity_of,
    text_of,
)
from polars_bayes._design.specification import Specification
from polars_bayes.formula import Formula, expand, untyped
from polars_bayes.formula.levels import Levels
from polars_bayes.formula.memory import Learned
from polars_bayes.formula.syntax import parse
from polars_bayes.priors.base import Prior, likelihood_of, training_of
from polars_bayes.priors.kinds import has_noise_by_group
from polars_bayes.priors.matching import unsuited
from polars_bayes.priors.training import Training

#: The options that change what a prior's numbers mean, and how. Repeats and trials do not.
_UNITS = {
    "weights": "sigma is the noise of a row of weight 1",
    "exposure": "a rate is per unit of exposure, or else per row",
    "offset": "the coefficients describe what the offset leaves",
}


def training_for(
    response: Written,
    options: Mapping[str, object],
    schema: Mapping[str, pl.DataType],
) -> Training:
    """What the prior of one mean, proportion or rate must remember."""
    given = _in_effect(options)
    size = given.get("weights") or given.get("exposure")
    written = _written(response, options)
    return Training(
        terms=[INTERCEPT],
        variables=[],
        options=given,
        quantities={name: quantity_of(value) for name, value in written.items()},
        has_integer_sizes=size is not None and schema[size].is_integer(),
        basis={},
    )


def training_for_regression(
    specification: Specification, options: Mapping[str, object], schema: Mapping[str, pl.DataType]
) -> Training:
    formula = specification.formula
    training = training_for(formula.response, _with_offset(options, formula), schema)
    variables = dict.fromkeys(node.spelling() for term in formula.terms for node in term)
    return training._replace(
        terms=list(specification.terms), variables=list(variables), basis=specification.learned
    )


def _with_offset(options: Mapping[str, object], formula: Formula) -> Mapping[str, object]:
    return {**options, "offset": formula.offsets[0]} if formula.offsets else options


def _written(response: object, options: Mapping[str, object]) -> dict[str, Written]:
    """The response and the options that set its units, where they are not just numbers."""
    values = {"response": response} | {name: options.get(name) for name in _UNITS}
    return {name: value for name, value in values.items() if isinstance(value, Written)}


def _in_effect(options: Mapping[str, object]) -> dict[str, str | None]:
    """The options that do anything, each with its column if it is just a column."""
    found = {}
    for name, value in options.items():
        neutral = 0 if name == "offset" else 1
        is_neutral = isinstance(value, int | float) and value == neutral
        if value is not None and not is_neutral:
            found[name] = column_name(value)
    return found


def inherited_basis(
    prior: Prior,
    formula: str,
    options: Mapping[str, object],
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> Learned | None:
    """The levels and bases that a regression takes from `prior`, if it was learned and suits it.

    The terms are checked later, once they are known, by `matched`.
    """
    likelihood_of(prior)
    if (training := training_of(prior)) is None:
        return None
    # What `.` stands for has no bearing on the response or the offsets.
    expanded = expand(formula, ["(others)"], takes_group_terms=True, takes_cbind=True)
    for response in expanded.responses.values():
        require_suited(prior, response, _with_offset(options, expanded))
    for name, declared in (levels or {}).items():
        for factor, record in training.basis.get("levels", {}).items():
            learned = record["values"]
            is_meant = name == factor or columns_of(parse(f"{factor} ~ 1")[0]) == [name]
            if is_meant and Levels.of(pl.Series(declared)).values != learned:
                raise unsuited(
                    prior,
                    f"with the levels {learned} of {factor}, but levels= gives {list(declared)}",
                    "Leave that factor out of levels=",
                )
    return training.basis


def require_suited(prior: Prior, response: object, options: Mapping[str, object]) -> None:
    """Refuses a learned prior that does not suit rows with this response and these options."""
    if (training := training_of(prior)) is None:
        return
    used = _in_effect(options)
    _require_same_units(prior, training, used)
    _require_rows_as_learned(prior, training, used)
    _require_same_quantities(prior, training, _written(response, options))


def suited_response(prior: Prior, y: pl.Expr, options: Mapping[str, object]) -> pl.Expr:
    """`y`, for the posterior of one column, unless a learned prior does not suit it."""
    training = training_of(prior)
    if training is None or not _may_be_rows_of_totals(prior, training, options):
        require_suited(prior, y, options)
        return y
    _require_same_quantities(prior, training, {"response": y})
    # Where the exposure is still beside the counts, it has only been forgotten.
    error = _other_units(prior, "exposure", was_given=True)
    return untyped.unless_present(str(training.options["exposure"]), str(error), y)


def _may_be_rows_of_totals(prior: Prior, training: Training, options: Mapping[str, object]) -> bool:
    """Whether these may be the rows that the exposure counted when the prior was learned."""
    lacks_exposure = "exposure" in training.options and "exposure" not in _in_effect(options)
    return lacks_exposure and training.has_integer_sizes and not prior.likelihood.is_overdispersed


def require_suited_to_table(prior: Prior, n: object, mean: object) -> None:
    """Refuses a learned prior that does not suit a table of means, each of `n` rows."""
    if (training := training_of(prior)) is None or not prior.likelihood.is_normal:
        return
    if training.options.keys() & {"n", "se"}:
        # A table made from rows may have any name for their mean, even that of the raw column.
        _require_same_quantities(prior, training, _written(mean, {}))
    used = _in_effect({"n": n})
    if "se" in training.options and used:
        raise unsuited(
            prior,
            "from standard errors, which n= would divide by √n a second time",
            f"Pass se='{training.options['se']}' in place of n=",
        )
    # An integer weight w makes a row the mean of w others, which `n` then counts.
    if n is not None and not (used and training.has_integer_sizes):
        _require_same_units(prior, training, used)
    if n is not None and "weights" in training.options and has_noise_by_group(prior):
        raise unsuited(
            prior,
            "from weighted rows, and a sum of weights does not show how well their noise is known",
            'Give the rows to posterior(), or learn it with noise="shared"',
        )


def learned_sd(prior: Prior, mean: object) -> str | None:
    """The column of sds that stood beside `mean` in the table that `prior` was learned from."""
    training = training_of(prior)
    if training is None or [column_name(mean)] != training.quantities["response"].columns:
        return None
    return training.options.get("sd")


def _require_rows_as_learned(
    prior: Prior, training: Training, used: Mapping[str, str | None]
) -> None:
    """Refuses rows that would hide the variation within groups that `prior` allows for."""
    learned = training.options
    if has_noise_by_group(prior) and (n := learned.get("n")) and n in used.values():
        raise unsuited(
            prior,
            "from a table of means and sds, and a mean alone does not show its group's noise",
            'Give the table to posterior_from_stats, or learn it with noise="shared"',
        )
    if prior.likelihood.is_overdispersed and "trials" in learned and "trials" not in used:
        raise unsuited(
            prior,
            "from rows whose trials go together, which single trials do not show",
            "Add the trials up into such rows, and pass trials=",
        )


def _require_same_quantities(prior: Prior, training: Training, used: Mapping[str, Written]) -> None:
    for name, written in used.items():
        learned = training.quantities.get(name)
        if learned is not None and not is_same_quantity(learned, written):
            cause = f"for {learned.text}, but the {name} here is {text_of(written)}"
            raise unsuited(prior, cause)


def _require_same_units(prior: Prior, training: Training, used: Mapping[str, str | None]) -> None:
    learned = training.options
    # The mean of n rows is a row of weight n, so one column may serve as either.
    learned_sizes = learned.get("weights", learned.get("n"))
    used_sizes = used.get("weights", used.get("n"))
    has_same_sizes = learned_sizes is not None and learned_sizes == used_sizes
    names = [name for name in _UNITS if not (name == "weights" and has_same_sizes)]
    if "se" in learned:
        names.append("counts")
    for name in names:
        if (name in learned) != (name in used):
            raise _other_units(prior, name, was_given=name in learned)


def _other_units(prior: Prior, option: str, *, was_given: bool) -> ValueError:
    then, now = ("with", "without") if was_given else ("without", "with")
    reason = _UNITS.get(option, "a standard error already allows for the number of rows")
    cause = f"{then} {option}, but is used {now} {option} here ({reason})"
    if was_given or option not in ("weights", "exposure"):
        return unsuited(prior, cause)
    cure = "Learn it as it will be used, or give a table of groups to posterior_from_stats"
    return unsuited(prior, cause, cure)
