"""The Bayesian multilevel linear model, from a formula and a table."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from polars_bayes._base.arguments import IntoKeys, key_names, number
from polars_bayes._base.columns import IntoColumn
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.cluster import on_cluster
from polars_bayes._design.options import Options
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.passes import summarised
from polars_bayes.formula import expand
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import Flat, Normal, NormalGamma, has_noise_by_group
from polars_bayes.priors.matching import native_prior, sigma_column
from polars_bayes.results.multilevel.fit import MultilevelFit
from polars_bayes.results.multilevel.refusals import require_terms
from polars_bayes.results.multilevel.statistics import MultilevelGatherer


def lmerb(
    formula: str,
    data: IntoFrame,
    prior: Prior = Flat(),
    *,
    spread: float = 1,
    noise: IntoKeys = None,
    weights: IntoColumn | None = None,
    counts: IntoColumn | None = None,
    offset: IntoColumn | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> MultilevelFit:
    """Fits a multilevel linear model with lme4's formulas, and integrates over its spreads.

    `prior` is for the fixed terms. The sd of each standardised effect is half-t(3) with a scale of
    `spread` times sigma. `noise` names a grouping whose levels each get their own pooled sigma.
    The other arguments are those of `lmb`.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"g": list("aabbccdd"), "y": [1.0, 2, 4, 5, 7, 8, 10, 11]})
    >>> pb.lmerb("y ~ 1 + (1 | g)", df).effects("g")["mean"].round().to_list()
    [-4.0, -1.0, 1.0, 4.0]
    """
    if not isinstance(prior, Flat | NormalGamma | Normal) or has_noise_by_group(prior):
        raise TypeError(
            f"prior must be Flat, NormalGamma, or Normal with a known sigma, got {prior!r}"
        )
    if noise is not None and isinstance(prior, Normal):
        raise ValueError(
            "noise= learns a sigma for each level, but the prior says that sigma is known"
        )
    scale, keys = spread_scale(spread), noise_keys(formula, noise)
    options = Options(weights, counts, offset, sigma_column(prior))
    is_dask = hasattr(data, "to_delayed")
    source = on_cluster(formula, data, None, keys, options) if is_dask else as_source(data)

    def check(specification: Specification) -> None:
        require_terms(specification, "lmb")
        native_prior(prior, specification.terms)

    specification, gathered = summarised(
        MultilevelGatherer(),
        formula,
        source,
        (),
        options,
        levels,
        check=check,
        noise_keys=keys,
    )
    return MultilevelFit(specification, prior, gathered, scale)


def spread_scale(spread: float) -> float:
    if not 0 < number(spread, "spread") < math.inf:
        raise ValueError(f"spread must be positive and finite, got {spread!r}")
    return float(spread)


def grouping_keys(formula: str) -> dict[str, tuple[str, ...]]:
    """The columns of each of the formula's groupings, by its name. `.` has no bearing on them."""
    expanded = expand(formula, ["(any)"], takes_group_terms=True, takes_cbind=True)
    return {":".join(term.keys): term.keys for term in expanded.group_terms}


def noise_keys(formula: str, noise: IntoKeys) -> tuple[str, ...]:
    """`noise` is the name of a grouping, or else of columns."""
    names = key_names(noise)
    return grouping_keys(formula).get(names[0], names) if len(names) == 1 else names
