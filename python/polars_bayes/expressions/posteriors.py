"""The posterior of one mean, proportion or rate, from rows or from a table of means."""

from __future__ import annotations

import dataclasses

import polars as pl

from polars_bayes._base.arguments import probability
from polars_bayes._base.columns import IntoColumn, IntoValue
from polars_bayes._base.plugin import MAY_RAISE, Input, call_checked, usable
from polars_bayes._design.suitability import learned_sd, require_suited_to_table
from polars_bayes.expressions.model import Model, described_prior, require_one_parameter
from polars_bayes.expressions.statistics import aggregate, aggregate_ratio, as_lists
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import Beta, Normal, has_noise_by_group
from polars_bayes.priors.matching import scalar_parameters

#: Squares summed about the prior's mean lose the square of this, times rounding, once centred.
_MOST_SPREAD_OVER_NOISE = 1e3


def posterior(
    y: IntoColumn,
    prior: Prior | None = None,
    *,
    level: float = 0.95,
    weights: IntoValue | None = None,
    counts: IntoValue | None = None,
    trials: IntoValue | None = None,
    exposure: IntoValue | None = None,
    per: IntoValue | None = None,
) -> pl.Expr:
    """The posterior of the mean, proportion or rate of `y`, as an aggregation named after it.

    With no prior, a Boolean gets Jeffreys' `Beta(0.5, 0.5)` and anything else `Flat()`.
    The result is a struct of `n, mean, sd, lower, upper` and the posterior's own parameters.
    `weights` are precisions and `counts` are repeats, both for the Normal models; `trials` goes
    with `Beta` and `exposure` with `Gamma`. A row with a null in any of them is dropped.

    With `per`, it is the ratio of the two totals, such as clicks per session, and each row is one
    independent unit, such as a user.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"y": [1, 2, 3]})
    >>> df.select(pb.posterior("y", pb.Normal(0, 1, sigma=1))).unnest("y").row(0)[:3]
    (3, 1.5, 0.5)
    """
    options = {"weights": weights, "counts": counts, "trials": trials, "exposure": exposure}
    model = Model.of(y, prior, options, per)
    prior, likelihood, rows = model.prior, model.prior.likelihood, model.guarded_rows()
    has_sizes = len(rows) > 1 and per is None
    prior_mean = _streaming_centre(prior) if has_sizes else None
    has_lists = likelihood.needs_spread and has_sizes and prior_mean is None
    if per is not None:
        data = aggregate_ratio(rows)
    else:
        data = as_lists(rows) if has_lists else aggregate(rows, likelihood, prior_mean)
    inputs = list(data.values())
    places = {name: index for index, name in enumerate(data)}
    described = model.described(inputs, per_group=True)
    return call_checked(
        "posterior",
        inputs,
        prior=described,
        has_weights=weights is not None,
        level=probability(level),
        aggregates={} if has_lists else places,
        lists=places if has_lists else None,
    )


def _streaming_centre(prior: Prior) -> float | None:
    """A number so near every group's mean that one pass about it gives their spread, if any is."""
    if not has_noise_by_group(prior):
        return None
    parameters = scalar_parameters(prior)
    mean, sd, sigma = parameters["mean"], parameters["sd"], parameters["sigma"]
    are_numbers = all(isinstance(value, float) for value in (mean, sd, sigma))
    return mean if are_numbers and sd <= _MOST_SPREAD_OVER_NOISE * sigma else None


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

    `sd` has divisor n - 1, and is needed when sigma is unknown or each group has its own. For
    `Beta`, `n` is the trials and `mean` the share of successes; for `Gamma`, `n` is the exposure
    and `mean` the total over it. Under `Normal`, the standard error `se` of each mean may take the
    place of `n` and sigma.
    """
    require_one_parameter(prior)
    if se is not None:
        prior = _with_known_noise(prior, n, sd)
    elif n is None:
        raise TypeError("give n=, the rows behind each mean, or se=, its standard error")
    require_suited_to_table(prior, n, mean)
    likelihood = prior.likelihood
    stats = {
        "n": Input.of(
            1 if n is None else n, "n", "non_negative", is_measure=likelihood.size_has_unit
        ),
        "mean": Input.of(mean, "mean", likelihood.mean, is_measure=likelihood.response_has_unit),
    }
    if likelihood.needs_spread:
        sd = _sd_of_table(prior, n, mean) if sd is None else sd
        stats["sd"] = Input.of(sd, "sd", "non_negative", is_measure=True)
    if likelihood.is_overdispersed:
        stats["squared_sizes"] = _squared_sizes(prior, stats["n"])
    inputs = list(stats.values())
    described = described_prior(prior, inputs, per_group=False, se=se)
    return call_checked(
        "posterior",
        inputs,
        MAY_RAISE,
        prior=described,
        level=probability(level),
        aggregates={name: index for index, name in enumerate(stats)},
    ).alias("posterior")


def _sd_of_table(prior: Prior, n: IntoValue | None, mean: IntoValue) -> IntoValue:
    """What stands for `sd` where it is left out."""
    if not has_noise_by_group(prior):
        raise ValueError(f"sd= is needed, because sigma is unknown under {prior!r}")
    if isinstance(n, int | float) and n <= 1:
        return 0
    if (name := learned_sd(prior, mean)) is None:
        raise ValueError(
            "sd= is needed, because each group has its own noise under this prior; give the sd of "
            'its rows, or learn one noise for all with learn_prior(noise="shared")'
        )
    return name


def _squared_sizes(prior: Prior, n: Input) -> Input:
    """Each group's sum of its rows' squared sizes, if those rows are of the typical size."""
    row_size = prior.parameters.get("row_size")
    if row_size is None and isinstance(prior, Beta):
        raise ValueError(
            "totals do not show how many trials share a row, which dispersion depends on; give "
            "the prior a row_size, or give the rows to posterior()"
        )
    typical = Input.of(
        1 if row_size is None else row_size, "the prior's row_size", "positive", is_measure=True
    )
    total, size = usable([n])[0], usable([typical])[0]
    return Input(total * pl.when(total < size).then(total).otherwise(size), "squared_sizes")


def _with_known_noise(prior: Prior, n: IntoValue | None, sd: IntoValue | None) -> Normal:
    """`prior` for means that come with their standard errors."""
    if n is not None or sd is not None:
        raise ValueError(
            "se= already allows for the number of rows and their spread; leave out n= and sd="
        )
    if not isinstance(prior, Normal):
        raise TypeError(
            f"se= makes the noise known, so it needs a Normal prior; with {prior!r} give n="
        )
    if not isinstance(prior.growth, float | None) or prior.growth:
        raise ValueError(
            "se= does not show the noise of a group's rows, which this prior's spread grows with; "
            "give n= and sd=, or learn the prior with se="
        )
    return dataclasses.replace(prior, sigma_df=None, skew=None, growth=None)
