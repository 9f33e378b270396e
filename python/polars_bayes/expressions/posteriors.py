"""The posterior of one mean, proportion or rate, from rows or from a table of means."""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_bayes._base.arguments import probability
from polars_bayes._base.columns import IntoColumn, IntoValue
from polars_bayes._base.plugin import MAY_RAISE, Input, call_checked
from polars_bayes._design.suitability import require_suited_to_table, suited_response
from polars_bayes.expressions.parameters import add_parameter
from polars_bayes.expressions.statistics import aggregate, as_lists, row_inputs
from polars_bayes.priors.base import Prior, is_for_regression_only, likelihood_of, update_of
from polars_bayes.priors.kinds import Flat, Normal
from polars_bayes.priors.likelihood import Likelihood
from polars_bayes.priors.matching import scalar_parameters

_FLAT = Flat()
_JEFFREYS = {"family": "beta_binomial", "constants": {"alpha": 0.5, "beta": 0.5}, "columns": []}


def posterior(
    y: IntoColumn,
    prior: Prior | None = None,
    *,
    level: float = 0.95,
    weights: IntoValue | None = None,
    counts: IntoValue | None = None,
    trials: IntoValue | None = None,
    exposure: IntoValue | None = None,
) -> pl.Expr:
    """The posterior of the mean, proportion or rate of `y`, as an aggregation named after it.

    With no prior, a Boolean gets Jeffreys' `Beta(0.5, 0.5)` and anything else `Flat()`.
    The result is a struct of `n, mean, sd, lower, upper` and the posterior's own parameters.
    `weights` are precisions and `counts` are repeats, both for the Normal models; `trials` goes
    with `Beta` and `exposure` with `Gamma`. A row with a null in any of them is dropped.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"y": [1, 2, 3]})
    >>> df.select(pb.posterior("y", pb.Normal(0, 1, sigma=1))).unnest("y").row(0)[:3]
    (3, 1.5, 0.5)
    """
    boolean_prior = _JEFFREYS if prior is None else None
    prior = _FLAT if prior is None else prior
    likelihood = _one_parameter_likelihood(prior)
    options = {"weights": weights, "counts": counts, "trials": trials, "exposure": exposure}
    rows = row_inputs(y, likelihood, options)
    rows["y"] = rows["y"]._replace(expr=suited_response(prior, rows["y"].expr, options))
    has_lists = likelihood.needs_spread and len(rows) > 1
    data = as_lists(rows) if has_lists else aggregate(rows, likelihood)
    inputs = list(data.values())
    places = {name: index for index, name in enumerate(data)}
    described = _described(prior, inputs, per_group=True)
    return call_checked(
        "posterior",
        inputs,
        prior=described,
        boolean_prior=boolean_prior,
        level=probability(level),
        aggregates={} if has_lists else places,
        lists=places if has_lists else None,
    )


def posterior_from_stats(
    prior: Prior,
    *,
    n: IntoValue | None = None,
    mean: IntoValue,
    sd: IntoValue | None = None,
    se: IntoValue | None = None,
    level: float = 0.95,
) -> pl.Expr:
    """The struct of `posterior`, row by row, from a table that is already aggregated.

    `sd` has divisor n - 1, and is needed when sigma is unknown. For `Beta`, `n` is the trials and
    `mean` the share of successes; for `Gamma`, `n` is the exposure and `mean` the total over it.
    Under `Normal`, the standard error `se` of each mean may take the place of `n` and sigma.
    """
    likelihood = _one_parameter_likelihood(prior)
    if se is not None:
        _require_se_alone(prior, n, sd)
    elif n is None:
        raise TypeError("give n=, the rows behind each mean, or se=, its standard error")
    require_suited_to_table(prior, n, mean)
    stats = {
        "n": Input.of(
            1 if n is None else n, "n", "non_negative", is_measure=likelihood.size_has_unit
        ),
        "mean": Input.of(mean, "mean", likelihood.mean, is_measure=likelihood.response_has_unit),
    }
    if likelihood.needs_spread:
        if sd is None:
            raise ValueError(f"sd= is needed, because sigma is unknown under {prior!r}")
        stats["sd"] = Input.of(sd, "sd", "non_negative", is_measure=True)
    inputs = list(stats.values())
    described = _described(prior, inputs, per_group=False, se=se)
    return call_checked(
        "posterior",
        inputs,
        MAY_RAISE,
        prior=described,
        level=probability(level),
        aggregates={name: index for index, name in enumerate(stats)},
    ).alias("posterior")


def _require_se_alone(prior: Prior, n: IntoValue | None, sd: IntoValue | None) -> None:
    if n is not None or sd is not None:
        raise ValueError(
            "se= already allows for the number of rows and their spread; leave out n= and sd="
        )
    if not isinstance(prior, Normal):
        raise TypeError(
            f"se= makes the noise known, so it needs a Normal prior; with {prior!r} give n="
        )


def _one_parameter_likelihood(prior: Prior) -> Likelihood:
    likelihood = likelihood_of(prior)
    if is_for_regression_only(prior):
        name = type(prior).__name__
        raise TypeError(f"the prior {name} is for regressions: use lmb('y ~ 1', ...) with it")
    return likelihood


def _described(
    prior: Prior, inputs: list[Input], *, per_group: bool, se: IntoValue | None = None
) -> dict[str, Any]:
    """The prior as the plugin reads it. Parameters from columns are appended to `inputs`."""
    parameters = scalar_parameters(prior)
    columns = []
    if se is not None:
        del parameters["sigma"]
        columns.append(add_parameter(inputs, "sigma", 0, se, per_group=per_group, argument="se"))
    constants = {name: value for name, value in parameters.items() if isinstance(value, float)}
    for name, value in parameters.items():
        if name not in constants:
            columns.append(add_parameter(inputs, name, 0, value, per_group=per_group))
    return {"family": update_of(prior), "constants": constants, "columns": columns}
