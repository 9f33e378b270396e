"""`learn_prior`: checks its arguments, and picks the learner for its family."""

from __future__ import annotations

from typing import Literal

from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._base.columns import IntoColumn, IntoValue, require_columns
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.options import Options
from polars_bayes._design.suitability import training_for, training_for_regression
from polars_bayes.models.pooling.counts import learn_counts
from polars_bayes.models.pooling.normal import learn_normal, stats_of_means, stats_of_rows
from polars_bayes.priors.base import with_training
from polars_bayes.priors.kinds import Beta, Gamma, Normal
from polars_bayes.priors.parameters import checked_number


def learn_prior(
    data: IntoFrame,
    y_or_formula: IntoColumn,
    *,
    by: IntoKeys,
    family: Literal["normal", "beta", "gamma"] = "normal",
    noise: Literal["group", "shared"] = "group",
    trials: IntoValue | None = None,
    exposure: IntoValue | None = None,
    weights: IntoColumn | None = None,
    counts: IntoColumn | None = None,
    sigma: float | None = None,
    se: str | None = None,
    n: IntoValue | None = None,
    sd: IntoValue | None = None,
) -> Normal | Beta | Gamma:
    """An ordinary prior for the groups of `by`, learned from how much they differ.

    A formula gives a mean and covariance for each group's coefficients. For a table of means, give
    the columns `n` and `sd`. NaN or infinity is an error, but a group with an `se` of zero or
    infinity is left out.

    Under the Normal family each group has its own noise, pooled toward the rest, unless the noise
    is known as one `sigma` or as a column `se` of standard errors. Beta and Gamma priors measure
    how far a group's rows are overdispersed. `noise="shared"` assumes instead one sigma for all
    groups, or rows that are exactly binomial or Poisson.

    The prior remembers its terms, options, levels and bases, and refuses a model with others.
    """
    source, keys = as_source(data), key_names(by)
    schema = source.schema
    if not keys:
        raise ValueError("by must name the column of the groups to learn across")
    require_columns(keys, schema)
    sizes = {"trials": trials, "exposure": exposure}
    normal = {"weights": weights, "counts": counts, "sigma": sigma, "se": se, "n": n, "sd": sd}
    is_formula = (
        isinstance(y_or_formula, str) and "~" in y_or_formula and y_or_formula not in schema
    )
    names = (y_or_formula if not is_formula else None, *sizes.values(), *normal.values())
    require_columns((name for name in names if isinstance(name, str)), schema)
    if family not in ("normal", "beta", "gamma"):
        raise ValueError(f"family must be 'normal', 'beta' or 'gamma', got {family!r}")
    if noise not in ("group", "shared"):
        raise ValueError(f"noise must be 'group' or 'shared', got {noise!r}")
    for name, value in (sizes if family == "normal" else normal).items():
        if value is not None:
            raise ValueError(f"{name}= does not apply to family='{family}'")
    given = {**sizes, "weights": weights, "counts": counts, "se": se, "n": n, "sd": sd}
    by_group = noise == "group"
    if family != "normal":
        if is_formula:
            raise ValueError(f"a formula needs family='normal', got '{family}'")
        prior = learn_counts(
            source,
            y_or_formula,
            keys,
            sizes,
            is_beta=family == "beta",
            measures_dispersion=by_group,
        )
        return with_training(prior, training_for(y_or_formula, given, schema))

    if sigma is not None and se is not None:
        raise ValueError("give either sigma or se")
    if se is not None and not isinstance(se, str):
        raise TypeError(f"se must be a column name, got {type(se).__name__}")
    known = None if sigma is None else checked_number(sigma, "sigma", positive=True)
    options = Options(weights, counts, sigma=se)
    if n is None and sd is None:
        stats, specification = stats_of_rows(source, y_or_formula, is_formula, keys, options)
    elif is_formula or options.given() or n is None or (sd is None and known is None):
        raise ValueError(
            "a table of means takes n= with sd= or sigma=, and no formula, weights, counts or se"
        )
    else:
        stats = stats_of_means(source, y_or_formula, keys, n, 0 if sd is None else sd)
    if is_formula:
        training = training_for_regression(specification, given, schema)
    else:
        training = training_for(y_or_formula, given, schema)
    learned = learn_normal(stats, tuple(training.terms), known, se, by_group=by_group)
    return with_training(learned, training)
