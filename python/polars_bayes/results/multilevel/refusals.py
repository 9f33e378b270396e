"""Why a multilevel model cannot be fitted, as errors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from polars_bayes._base.terms import INTERCEPT
from polars_bayes._design.specification import Specification
from polars_bayes._native.multilevel import MAX_SPREADS
from polars_bayes.results.multilevel.groupings import Grouping, groupings_of


def require_terms(specification: Specification, plain_call: str) -> None:
    """Refuses a formula before any row is read. `plain_call` fits one with no group term."""
    if not specification.varying:
        raise ValueError(
            f"the formula has no group term such as (1 | g); add one, or use {plain_call}()"
        )
    if not specification.terms:
        raise ValueError("the formula has no fixed term; keep the intercept, or add a term")
    spreads = sum(len(list(own.spreads())) for own in groupings_of(specification))
    if spreads > MAX_SPREADS:
        raise ValueError(
            f"the group terms have {spreads} sds and correlations, and the limit is {MAX_SPREADS}; "
            "drop the correlations with (x || g), or write a factor's levels as (1 | g:f)"
        )


def require_variation(grouping: Grouping, levels: int, moments: Sequence[Sequence[float]]) -> None:
    """`moments` has the mean and the sum of squares of each of the grouping's columns."""
    if levels < 2:
        raise ValueError(
            f"the grouping '{grouping.name}' has {'one level' if levels else 'no level'} in the "
            "usable rows, so its effects cannot be told from the fixed terms; drop it"
        )
    is_centred = [term.intercept for term in grouping.terms for _ in term.terms]
    for name, (mean, squares), centred in zip(grouping.columns, moments, is_centred, strict=True):
        subject = f"the term '{name}', which varies by '{grouping.name}',"
        if not math.isfinite(mean + squares):
            raise ValueError(f"{subject} holds NaN or infinity, or values too large to square")
        if name != INTERCEPT and squares == 0 and (centred or mean == 0):
            raise ValueError(f"{subject} is {mean:g} in every usable row; drop it")
