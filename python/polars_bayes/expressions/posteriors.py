"""Posteriors of one mean, proportion or rate as Polars expressions, and exact queries on them."""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_bayes._base.arguments import IntoColumn, IntoValue, expression, label, probability
from polars_bayes._base.plugin import (
    MAY_RAISE,
    Domain,
    Input,
    add_parameter,
    call,
    call_checked,
    usable,
)
from polars_bayes._design.suitability import require_suited, require_suited_to_table
from polars_bayes.priors.kinds import Flat, Likelihood, Normal, Prior
from polars_bayes.priors.matching import likelihood_of, scalar_parameters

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
    require_suited(prior, y, options)
    has_lists = likelihood.needs_spread and len(rows) > 1
    data = _as_lists(rows) if has_lists else aggregate(rows, likelihood)
    inputs, places = list(data.values()), {name: index for index, name in enumerate(data)}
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


def row_inputs(
    y: IntoColumn, likelihood: Likelihood, options: dict[str, IntoValue | None]
) -> dict[str, Input]:
    """The response, as "y", and then each option that is given."""
    given = {name: value for name, value in options.items() if value is not None}
    allowed = ("weights", "counts") if likelihood.size is None else (likelihood.size,)
    for name in given:
        if name not in allowed:
            homes = {"trials": "a Beta prior, such as Beta(0.5, 0.5)", "exposure": "a Gamma prior"}
            raise ValueError(
                f"{name}= does not apply to this prior, which takes {' and '.join(allowed)}; it "
                f"goes with {homes.get(name, 'Flat, Normal or NormalGamma')}"
            )
    domain = "binary" if likelihood.size == "trials" and not given else likelihood.response
    inputs = {"y": Input(expression(y, "y"), label(y, "y"), domain, likelihood.is_measured)}
    for name, value in given.items():
        domain = "whole" if name == "trials" else "non_negative"
        is_time = name == "exposure" and not likelihood.is_measured
        inputs[name] = Input.of(value, name, domain, is_measure=is_time)
    return inputs


def aggregate(rows: dict[str, Input], likelihood: Likelihood) -> dict[str, Input]:
    """The sufficient statistics as native aggregations, which is what lets Polars stream them."""
    y, dtype = rows["y"], {}
    if len(rows) == 1 and y.domain == "real":
        # Every value will do, so the plugin need see only the aggregates and the dtype.
        response, dtype = y.expr.cast(pl.Float64, strict=False), {"dtype": y.dtype_alone()}
        sums = {"n": response.count(), "total": response.sum()}
        if likelihood.needs_spread:
            sums["variance"] = response.var(ddof=0)
    elif len(rows) == 1:
        sums = {"n": y.expr.count(), "total": usable([y])[0].sum()}
    else:
        response, *others = usable(list(rows.values()), likelihood.size or "multipliers")
        weight = others[0] if len(others) == 1 else others[0] * others[1]
        sums = {
            "n": others[-1].sum() if "counts" in rows else others[0].count(),
            "weight": weight.sum(),
            "total": (response if likelihood.size is not None else weight * response).sum(),
        }
    return {name: Input(expr, name) for name, expr in sums.items()} | dtype


def _as_lists(rows: dict[str, Input]) -> dict[str, Input]:
    """Each group's rows, since no streaming expression gives a stable weighted variance."""
    leader = next((item for item in rows.values() if item.expr.meta.root_names()), rows["y"])
    is_present, lists = leader.expr.is_not_null(), {}
    for name, item in rows.items():
        is_full = item is leader or item.expr.meta.is_column()
        # `when` repeats a single value down the rows.
        values = item.expr if is_full else pl.when(is_present).then(item.expr)
        lists[name] = item._replace(expr=values.implode())
    return lists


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
    else:
        require_suited_to_table(prior, n)
    domains: dict[str | None, Domain] = {"trials": "proportion", "exposure": "non_negative"}
    domain, is_time = domains.get(likelihood.size, "real"), likelihood.family == "gamma_poisson"
    stats = {
        "n": Input.of(1 if n is None else n, "n", "non_negative", is_measure=is_time),
        "mean": Input.of(mean, "mean", domain, is_measure=likelihood.is_measured),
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
    if likelihood.family in ("independent", "known_coefficients"):
        name = type(prior).__name__
        raise TypeError(f"the prior {name} is for regressions: use lmb('y ~ 1', ...) with it")
    return likelihood


def _described(
    prior: Prior, inputs: list[Input], *, per_group: bool, se: IntoValue | None = None
) -> dict[str, Any]:
    """The prior as the plugin reads it. Parameters from columns are appended to `inputs`."""
    parameters, columns = scalar_parameters(prior), []
    if se is not None:
        del parameters["sigma"]
        columns.append(add_parameter(inputs, "sigma", 0, se, per_group=per_group, argument="se"))
    constants = {name: value for name, value in parameters.items() if isinstance(value, float)}
    for name, value in parameters.items():
        if name not in constants:
            columns.append(add_parameter(inputs, name, 0, value, per_group=per_group))
    return {"family": prior.likelihood.family, "constants": constants, "columns": columns}


def query(column: IntoColumn, question: str, value: IntoValue, argument: str) -> pl.Expr:
    source = Input.of(value, argument)
    arguments = [expression(column, "column"), source.expr]
    if question == "quantile" and isinstance(value, IntoColumn):
        arguments.append(MAY_RAISE)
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
