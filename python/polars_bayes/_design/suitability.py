"""Whether a learned prior suits a model: its numbers hold only in the units it was learned in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_bayes._base.columns import column_name
from polars_bayes.formula import Formula, expand, quoted
from polars_bayes.formula.levels import Levels
from polars_bayes.formula.memory import Learned
from polars_bayes.priors.base import Prior, Training, likelihood_of, training_of
from polars_bayes.priors.matching import unsuited

#: The options that change what a prior's numbers mean, and how. Repeats and trials do not.
_UNITS = {
    "weights": "sigma is the noise of a row of weight 1",
    "exposure": "a rate is per unit of exposure, or else per row",
    "offset": "the coefficients describe what the offset leaves",
}


def in_effect(options: Mapping[str, object]) -> dict[str, str | None]:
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
    expanded = expand(formula, ["(others)"])
    _require_same_response(prior, training, expanded)
    offsets = {"offset": "offset()"} if expanded.offsets else {}
    _require_same_units(prior, training, in_effect({**options, **offsets}))
    for name, declared in (levels or {}).items():
        for factor, record in training.basis.get("levels", {}).items():
            learned = record["values"]
            is_meant = name == factor or _columns(factor) == {name}
            if is_meant and Levels.of(pl.Series(declared)).values != learned:
                raise unsuited(
                    prior,
                    f"with the levels {learned} of {factor}, but levels= gives {list(declared)}",
                    "Leave that factor out of levels=",
                )
    return training.basis


def require_suited(prior: Prior, y: object, options: Mapping[str, object]) -> None:
    """Refuses a learned prior that does not suit the posterior of one column."""
    if (training := training_of(prior)) is None:
        return
    if (name := column_name(y)) and training.response not in (None, quoted(name)):
        _require_same_response(prior, training, expand(f"{quoted(name)} ~ 1"))
    _require_same_units(prior, training, in_effect(options))


def require_suited_to_table(prior: Prior, n: object) -> None:
    """Refuses a learned prior that does not suit a table of means, each of `n` rows."""
    if (training := training_of(prior)) is None or not prior.likelihood.is_normal:
        return
    used = in_effect({"n": n})
    if "se" in training.options and used:
        raise unsuited(
            prior,
            "from standard errors, which n= would divide by √n a second time",
            f"Pass se='{training.options['se']}' in place of n=",
        )
    _require_same_units(prior, training, used)


def _columns(spelling: str) -> set[str]:
    """The columns that a variable of a formula reads."""
    return {node.text for node in expand(f"{spelling} ~ 1").response.walk() if node.kind == "name"}


def _require_same_response(prior: Prior, training: Training, formula: Formula) -> None:
    """Another column may hold the same quantity, but a column and a function of it do not."""
    learned, used = training.response, formula.response.spelling()
    if learned is None or learned == used:
        return
    for plain, computed in ((learned, used), (used, learned)):
        if [quoted(name) for name in _columns(computed)] == [plain]:
            raise unsuited(prior, f"for {learned}, but the response here is {used}")


def _require_same_units(prior: Prior, training: Training, used: Mapping[str, str | None]) -> None:
    learned = training.options
    # The mean of n rows is a row of weight n, so one column may serve as either.
    learned_sizes = learned.get("weights", learned.get("n"))
    used_sizes = used.get("weights", used.get("n"))
    has_same_sizes = learned_sizes is not None and learned_sizes == used_sizes
    reasons = dict(_UNITS)
    if has_same_sizes:
        del reasons["weights"]
    if "se" in learned:
        reasons["counts"] = "a standard error already allows for the number of rows"
    for name, reason in reasons.items():
        if (name in learned) != (name in used):
            then, now = ("with", "without") if name in learned else ("without", "with")
            raise unsuited(prior, f"{then} {name}, but is used {now} {name} here ({reason})")
