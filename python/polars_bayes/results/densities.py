"""The prior and posterior density of coefficients, as points along a curve."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes.results.base import BaseFit, solution_of

#: A curve spans the interval that holds this much probability.
_SPAN = 0.995


def density_curves(fit: BaseFit, terms: Sequence[str], points: int) -> list[pl.DataFrame]:
    """`term, model, x, density` of the prior and the posterior of each term that has an interval.

    The fit must have no groups.
    """
    solution = solution_of(fit)
    curves = []
    for name, model in {"prior": solution.prior_alone(), "posterior": solution.model}.items():
        summary = model.summary(_SPAN)
        for term in terms:
            index = solution.terms.index(term)
            lower, upper = summary["lower"][index], summary["upper"][index]
            if lower is None or upper is None:
                continue
            x = np.linspace(lower, upper, points)
            weights = np.zeros((points, len(solution.terms)))
            weights[:, index] = 1
            density = model.densities(_native.Combinations(weights.ravel(), x.tolist()))
            curves.append(pl.DataFrame({"term": term, "model": name, "x": x, "density": density}))
    return curves
