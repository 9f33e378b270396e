"""A group's rows, checked against a likelihood and reduced to what its posterior needs."""

from __future__ import annotations

import polars as pl

from polars_bayes._base.columns import IntoColumn, IntoValue, expression, label
from polars_bayes._base.plugin import Input, usable
from polars_bayes.priors.likelihood import Likelihood

_PRIORS_THAT_TAKE = {
    "weights": "Flat, Normal or NormalGamma",
    "counts": "Flat, Normal or NormalGamma",
    "trials": "a Beta prior, such as Beta(0.5, 0.5)",
    "exposure": "a Gamma prior",
}


def row_inputs(
    y: IntoColumn, likelihood: Likelihood, options: dict[str, IntoValue | None]
) -> dict[str, Input]:
    """The response, as "y", and then each option that is given."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in likelihood.options:
            allowed = " and ".join(likelihood.options)
            raise ValueError(
                f"{name}= does not apply to this prior, which takes {allowed}; it "
                f"goes with {_PRIORS_THAT_TAKE[name]}"
            )
    domain = likelihood.response if given else likelihood.response_without_size
    inputs = {"y": Input(expression(y, "y"), label(y, "y"), domain, likelihood.response_has_unit)}
    is_measure = likelihood.size_has_unit or likelihood.is_normal
    for name, value in given.items():
        inputs[name] = Input.of(value, name, likelihood.option_domain, is_measure=is_measure)
    return inputs


def aggregate(
    rows: dict[str, Input], likelihood: Likelihood, prior_mean: float | None = None
) -> dict[str, Input]:
    """The sufficient statistics as native aggregations, which is what lets Polars stream them.

    Weighted rows have a spread only if there is a `prior_mean` to sum their squares about.
    """
    y = rows["y"]
    dtype = {}
    if len(rows) == 1 and y.domain == "real":
        # Every value will do, so the plugin need see only the aggregates and the dtype.
        response = y.expr.cast(pl.Float64, strict=False)
        dtype = {"dtype": y.dtype_alone()}
        sums = {"n": response.count(), "total": response.sum()}
        if likelihood.needs_spread:
            sums["variance"] = response.var(ddof=0)
    elif len(rows) == 1:
        sums = {"n": y.expr.count(), "total": usable([y])[0].sum()}
        if likelihood.is_overdispersed:
            sums["squared_sizes"] = sums["n"]
    else:
        response, *others = usable(list(rows.values()), likelihood.size or "multipliers")
        weight = others[0] if len(others) == 1 else others[0] * others[1]
        sums = {
            "n": others[-1].sum() if "counts" in rows else others[0].count(),
            "weight": weight.sum(),
            "total": (weight * response if likelihood.is_normal else response).sum(),
        }
        if likelihood.is_overdispersed:
            sums["squared_sizes"] = weight.pow(2).sum()
        if prior_mean is not None:
            sums["squares_about_prior_mean"] = (weight * (response - prior_mean).pow(2)).sum()
    return {name: Input(expr, name) for name, expr in sums.items()} | dtype


def aggregate_ratio(rows: dict[str, Input]) -> dict[str, Input]:
    """The totals of `y` and `per`, and their second moments."""
    numerator, denominator = usable(list(rows.values()), "per")
    sums = {
        "n": numerator.count(),
        "total": numerator.sum(),
        "weight": denominator.sum(),
        "variance": numerator.var(ddof=0),
        "per_variance": denominator.var(ddof=0),
        "covariance": pl.cov(numerator, denominator, ddof=0),
    }
    return {name: Input(expr, name) for name, expr in sums.items()}


def as_lists(rows: dict[str, Input]) -> dict[str, Input]:
    """Each group's rows, since no streaming expression gives a stable weighted variance."""
    leader = next((item for item in rows.values() if item.expr.meta.root_names()), rows["y"])
    is_present = leader.expr.is_not_null()
    lists = {}
    for name, item in rows.items():
        is_full = item is leader or item.expr.meta.is_column()
        # `when` repeats a single value down the rows.
        values = item.expr if is_full else pl.when(is_present).then(item.expr)
        lists[name] = item._replace(expr=values.implode())
    return lists
