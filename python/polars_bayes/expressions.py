"""Posteriors of one mean, proportion or rate as Polars expressions, and exact queries on them."""

from __future__ import annotations

import polars as pl

from polars_bayes._arguments import IntoColumn, IntoValue, expression, label, probability
from polars_bayes._matching import likelihood_of, scalar_parameters
from polars_bayes._plugin import Domain, Input, add_parameter, call, call_checked, usable
from polars_bayes._suitability import require_suited, require_suited_to_table
from polars_bayes.priors import Flat, Likelihood, Prior


def posterior(
    y: IntoColumn,
    prior: Prior = Flat(),
    *,
    level: float = 0.95,
    weights: IntoValue | None = None,
    counts: IntoValue | None = None,
    trials: IntoValue | None = None,
    exposure: IntoValue | None = None,
) -> pl.Expr:
    """The posterior of the mean, proportion or rate of `y`, as an aggregation named after it.

    The result is a struct of `n, mean, sd, lower, upper` and the posterior's own parameters.
    `weights` are precisions and `counts` are repeats, both for the Normal models; `trials` goes
    with `Beta` and `exposure` with `Gamma`. A row with a null in any of them is dropped.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"y": [1, 2, 3]})
    >>> df.select(pb.posterior("y", pb.Normal(0, 1, sigma=1))).unnest("y").row(0)[:3]
    (3, 1.5, 0.5)
    """
    given = {"weights": weights, "counts": counts, "trials": trials, "exposure": exposure}
    aggregates = aggregate(y, _one_parameter_likelihood(prior), given)
    require_suited(prior, y, given)
    inputs = {name: Input(expr, name) for name, expr in aggregates.items()}
    return _update(prior, inputs, level, per_group=True)


def aggregate(
    y: IntoColumn, likelihood: Likelihood, arguments: dict[str, IntoValue | None]
) -> dict[str, pl.Expr]:
    """The sufficient statistics as native aggregations, which is what lets Polars stream them."""
    given = {name: value for name, value in arguments.items() if value is not None}
    allowed = ("weights", "counts") if likelihood.size is None else (likelihood.size,)
    for name in given:
        if name not in allowed:
            raise ValueError(
                f"{name}= does not apply to this prior, which takes {' and '.join(allowed)}"
            )
    is_binary = likelihood.size == "trials" and not given
    inputs = [
        Input(expression(y, "y"), label(y, "y"), "binary" if is_binary else likelihood.response)
    ]
    for name, value in given.items():
        inputs.append(Input.of(value, name, "whole" if name == "trials" else "non_negative"))
    response, *others = usable(inputs, likelihood.size or "multipliers")

    if not others:
        spread = {"variance": response.var(ddof=0)} if likelihood.needs_spread else {}
        return {"n": response.count(), "total": response.sum(), **spread}
    weight = others[0] if len(others) == 1 else others[0] * others[1]
    n = others[-1].sum() if "counts" in given else others[0].count()
    total = (response if likelihood.size is not None else weight * response).sum()
    statistics = {"n": n, "weight": weight.sum(), "total": total}
    if likelihood.needs_spread:
        # A second pass: no streaming expression gives a stable weighted variance.
        statistics["squares"] = (weight * (response - total / weight.sum()) ** 2).sum()
    return statistics


def posterior_from_stats(
    prior: Prior,
    *,
    n: IntoValue,
    mean: IntoValue,
    sd: IntoValue | None = None,
    level: float = 0.95,
) -> pl.Expr:
    """The struct of `posterior`, row by row, from a table that is already aggregated.

    `sd` has divisor n - 1, and is needed when sigma is unknown. For `Beta`, `n` is the trials and
    `mean` the share of successes; for `Gamma`, `n` is the exposure and `mean` the total over it.
    """
    likelihood = _one_parameter_likelihood(prior)
    require_suited_to_table(prior, n)
    domains: dict[str | None, Domain] = {"trials": "proportion", "exposure": "non_negative"}
    inputs = {
        "n": Input.of(n, "n", "non_negative"),
        "mean": Input.of(mean, "mean", domains.get(likelihood.size, "real")),
    }
    if likelihood.needs_spread:
        if sd is None:
            raise ValueError(f"sd= is needed, because sigma is unknown under {prior!r}")
        inputs["sd"] = Input.of(sd, "sd", "non_negative")
    return _update(prior, inputs, level, per_group=False).alias("posterior")


def _one_parameter_likelihood(prior: Prior) -> Likelihood:
    likelihood = likelihood_of(prior)
    if likelihood.family in ("independent", "known_coefficients"):
        name = type(prior).__name__
        raise TypeError(f"the prior {name} is for regressions: use lmb('y ~ 1', ...) with it")
    return likelihood


def _update(
    prior: Prior, aggregates: dict[str, Input], level: float, *, per_group: bool
) -> pl.Expr:
    inputs, parameters = list(aggregates.values()), scalar_parameters(prior)
    constants = {name: value for name, value in parameters.items() if isinstance(value, float)}
    columns = [
        add_parameter(inputs, name, 0, value, per_group=per_group)
        for name, value in parameters.items()
        if name not in constants
    ]
    return call_checked(
        "posterior",
        inputs,
        family=prior.likelihood.family,
        level=probability(level),
        aggregates={name: index for index, name in enumerate(aggregates)},
        constants=constants,
        columns=columns,
    )


def query(column: IntoColumn, question: str, value: IntoValue, argument: str) -> pl.Expr:
    source = Input.of(value, argument)
    arguments = [expression(column, "column"), source.expr]
    return call("query", arguments, question=question, label=source.label)


def quantile(column: IntoColumn, p: IntoValue) -> pl.Expr:
    """The value below which each posterior in `column` has probability `p`."""
    return query(column, "quantile", p if isinstance(p, IntoColumn) else probability(p, "p"), "p")


def prob_above(column: IntoColumn, x: IntoValue) -> pl.Expr:
    """The probability, under each posterior in `column`, that the parameter is above `x`."""
    return query(column, "prob_above", x, "x")


def prob_below(column: IntoColumn, x: IntoValue) -> pl.Expr:
    """The probability, under each posterior in `column`, that the parameter is below `x`."""
    return query(column, "prob_below", x, "x")
