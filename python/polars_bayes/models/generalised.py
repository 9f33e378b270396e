"""Bayesian generalised linear models with group effects, from a formula and a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from polars_bayes._base.columns import IntoColumn
from polars_bayes._base.messages import listed
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.options import Options
from polars_bayes._design.specification import Specification
from polars_bayes._native.generalised import MAX_COLUMNS, MAX_TERMS
from polars_bayes._native.glm import default_prior
from polars_bayes._statistics.passes import summarised
from polars_bayes.formula import quoted
from polars_bayes.models.glm import FamilyName, LinkName
from polars_bayes.models.multilevel import spread_scale
from polars_bayes.priors.glm import (
    as_normal,
    coefficient_prior,
    dispersion_of,
    family_of,
    require_glm_prior,
)
from polars_bayes.priors.kinds import Normal
from polars_bayes.results.glm import refusals
from polars_bayes.results.glm.base import Settings
from polars_bayes.results.multilevel.generalised import (
    GeneralisedGatherer,
    GeneralisedMultilevelFit,
    checked_observations,
)
from polars_bayes.results.multilevel.groupings import groupings_of
from polars_bayes.results.multilevel.refusals import require_terms


def glmerb(
    formula: str,
    data: IntoFrame,
    prior: Normal | None = None,
    *,
    family: FamilyName,
    link: LinkName | None = None,
    spread: float = 1,
    trials: IntoColumn | None = None,
    exposure: IntoColumn | None = None,
    counts: IntoColumn | None = None,
    offset: IntoColumn | None = None,
    dispersion: float | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> GeneralisedMultilevelFit:
    """Fits a generalised linear model with up to three effects that vary by one grouping.

    `prior` is for the fixed terms. The sd of each standardised effect is half-t(3) with a scale of
    `spread`, on the scale of the link. The other arguments are those of `glmb`.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"ward": list("abcde"), "deaths": [0, 3, 4, 5, 14], "cases": 50})
    >>> fit = pb.glmerb("deaths ~ 1 + (1 | ward)", df, family="binomial", trials="cases")
    >>> fit.effects("ward").sort("mean")["ward"].to_list()
    ['a', 'b', 'c', 'd', 'e']
    """
    checked, scale = family_of(family, link), spread_scale(spread)
    require_glm_prior(prior)
    dispersion = dispersion_of(prior, dispersion)
    options = Options(counts=counts, offset=offset, trials=trials, exposure=exposure)
    refusals.require_suited_options(checked, options)
    source = as_source(data)
    refusals.refuse_text_response(checked, formula, source)

    def check(specification: Specification) -> None:
        _require_one_grouping(specification)
        require_terms(specification, "glmb")
        refusals.require_suited_responses(checked, specification)
        if prior is not None:
            coefficient_prior(prior, specification.terms)

    specification, gathered = summarised(
        GeneralisedGatherer(checked), formula, source, (), options, levels, check=check
    )
    if prior is None:
        checked_observations(specification, gathered)
        coefficients = default_prior(gathered.part.kept, checked)
        prior = as_normal(coefficients, specification.terms)
    else:
        coefficients = coefficient_prior(prior, specification.terms)
    settings = Settings(checked, dispersion, coefficients)
    return GeneralisedMultilevelFit(specification, prior, settings, gathered, scale)


def _require_one_grouping(specification: Specification) -> None:
    groupings = groupings_of(specification)
    if len(groupings) > 1:
        keys = [quoted(key) for key in dict.fromkeys(key for own in groupings for key in own.keys)]
        raise ValueError(
            f"glmerb() takes one grouping, got {listed([own.name for own in groupings])}; make the "
            "one with fewer levels a fixed factor(...), or give each combination an effect with "
            f"(1 | {':'.join(keys)})"
        )
    for own in groupings:
        if len(own.columns) > MAX_COLUMNS:
            raise ValueError(
                f"at most {MAX_COLUMNS} terms may vary by '{own.name}', got {len(own.columns)}: "
                f"{listed(own.columns)}; keep the others as fixed terms"
            )
    if len(specification.terms) > MAX_TERMS:
        raise ValueError(
            f"glmerb() takes at most {MAX_TERMS} fixed terms, got {len(specification.terms)}; "
            "merge the rare levels of a factor, or join it to the grouping, as in (1 | g:f)"
        )
