"""The Bayesian linear model, from a formula and a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from polars_bayes import _keys
from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._base.columns import IntoColumn
from polars_bayes._base.terms import RESPONSE
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.options import Options
from polars_bayes._design.renaming import new_names, with_new_names
from polars_bayes._design.rows import UnseenLevelError
from polars_bayes._design.specification import Specification
from polars_bayes._design.suitability import inherited_basis
from polars_bayes._statistics.groups import LinearGatherer
from polars_bayes._statistics.passes import summarised
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import Flat
from polars_bayes.priors.matching import native_prior, require_regression, sigma_column, unsuited
from polars_bayes.results.coefficients import SUMMARY_COLUMNS
from polars_bayes.results.linear.fit import Fit


def lmb(
    formula: str,
    data: IntoFrame,
    prior: Prior = Flat(),
    *,
    by: IntoKeys = None,
    weights: IntoColumn | None = None,
    counts: IntoColumn | None = None,
    offset: IntoColumn | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> Fit:
    """Fits a Bayesian linear model, or one for each group of `by`.

    `weights` are precisions, as in R's `lm()`, and `counts` are repeats. `levels` fixes the levels
    of some factors, baseline first, for fits that will be updated or merged. With
    `cbind(y1, y2)` on the left, each response is fitted on its own, and tables gain a `response`.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2.0, 4, None, 8, 10.1]})
    >>> pb.lmb("y ~ x", df).summary()["mean"].round(3).to_list()
    [-0.035, 2.02]
    """
    require_regression(prior)
    source = as_source(data)
    keys = key_names(by)
    _keys.require_no_clash(keys, SUMMARY_COLUMNS)
    options = Options(weights, counts, offset, sigma_column(prior))
    renamed = new_names(prior, formula)
    if not any(old in source.schema for old in renamed):
        prior = with_new_names(prior, renamed)
    basis = inherited_basis(prior, formula, options.given(), levels)

    def check(specification: Specification) -> None:
        native_prior(prior, specification.terms)
        if specification.separates_responses:
            _keys.require_no_clash(keys, [RESPONSE])

    try:
        specification, gathered = summarised(
            LinearGatherer(),
            formula,
            source,
            keys,
            options,
            levels,
            check=check,
            inherited=basis,
        )
    except UnseenLevelError as error:
        if not basis:
            raise
        # The usual cure, levels=, cannot add a term to the prior.
        finding = str(error).partition(", which")[0]
        raise unsuited(prior, f"on rows that lack a level: {finding}") from None
    return Fit(specification, prior, gathered)
