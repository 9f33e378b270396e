"""Bayesian generalised linear models, from a formula and a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from polars_bayes import _keys
from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._base.columns import IntoColumn
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.options import Options
from polars_bayes._design.specification import Specification
from polars_bayes._native.glm import Family, default_prior
from polars_bayes._statistics.gathering import Gathered
from polars_bayes._statistics.passes import summarised
from polars_bayes.priors.glm import (
    as_normal,
    coefficient_prior,
    dispersion_of,
    family_of,
    require_glm_prior,
)
from polars_bayes.priors.kinds import Normal
from polars_bayes.results.coefficients import SUMMARY_COLUMNS
from polars_bayes.results.glm import refusals
from polars_bayes.results.glm.base import Settings
from polars_bayes.results.glm.fit import GlmFit
from polars_bayes.results.glm.rows import GlmGatherer, GroupedRows

FamilyName: TypeAlias = Literal["binomial", "poisson", "gamma", "negative_binomial"]
LinkName: TypeAlias = Literal["logit", "probit", "cloglog", "log"]


def glmb(
    formula: str,
    data: IntoFrame,
    prior: Normal | None = None,
    *,
    family: FamilyName,
    link: LinkName | None = None,
    by: IntoKeys = None,
    trials: IntoColumn | None = None,
    exposure: IntoColumn | None = None,
    counts: IntoColumn | None = None,
    offset: IntoColumn | None = None,
    dispersion: float | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> GlmFit:
    """Fits a Bayesian generalised linear model, or one for each group of `by`.

    A binomial response is Boolean, or counts successes among `trials`, or is R's
    `cbind(successes, failures)`. The log of `exposure` is an offset, and `counts` are repeats.
    The Gamma and negative binomial `dispersion` is integrated out unless it is given; given to the
    other two, it divides the log-likelihood. With no `prior`, a weak one is scaled to the columns.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"dose": [0, 1, 2, 3], "dead": [1, 4, 13, 19], "of": 20})
    >>> fit = pb.glmb("dead ~ dose", df, family="binomial", trials="of")
    >>> fit.summary()["mean"].round(1).to_list()
    [-3.2, 2.0]
    """
    checked = family_of(family, link)
    require_glm_prior(prior)
    dispersion = dispersion_of(prior, dispersion)
    options = Options(counts=counts, offset=offset, trials=trials, exposure=exposure)
    specification, gathered = gathered_rows(formula, data, checked, options, by, levels, prior)
    if prior is None:
        coefficients = default_prior(gathered.part.kept, checked)
        prior = as_normal(coefficients, specification.terms)
    else:
        coefficients = coefficient_prior(prior, specification.terms)
    return GlmFit(specification, prior, Settings(checked, dispersion, coefficients), gathered)


def gathered_rows(
    formula: str,
    data: IntoFrame,
    family: Family,
    options: Options,
    by: IntoKeys = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    prior: Normal | None = None,
) -> tuple[Specification, Gathered[GroupedRows]]:
    """The model and its distinct rows. A `prior` that does not suit its terms is refused first."""
    refusals.require_suited_options(family, options)
    source, keys = as_source(data), key_names(by)
    _keys.require_no_clash(keys, SUMMARY_COLUMNS)
    refusals.refuse_text_response(family, formula, source)

    def check(specification: Specification) -> None:
        refusals.require_suited_responses(family, specification)
        if prior is not None:
            coefficient_prior(prior, specification.terms)

    return summarised(GlmGatherer(family), formula, source, keys, options, levels, check=check)
