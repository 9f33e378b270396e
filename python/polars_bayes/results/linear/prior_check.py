"""Whether a prior conflicts with what the data say on their own."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes._base.arguments import probability
from polars_bayes.priors.kinds import Flat
from polars_bayes.priors.matching import native_prior
from polars_bayes.results.solution import Solution


def prior_check(solution: Solution, stats: _native.Stats, level: float) -> pl.DataFrame:
    level, terms = probability(level), solution.terms
    prior = solution.prior_alone().summary(level)
    data = _native.LinearModel(stats, native_prior(Flat(), terms)).summary(level)
    term_of_row = pl.Series(np.tile(np.arange(len(terms), dtype=np.uint32), stats.groups))
    ends = {
        "prior_lower": prior["lower"].gather(term_of_row),
        "prior_upper": prior["upper"].gather(term_of_row),
        "data_lower": data["lower"],
        "data_upper": data["upper"],
    }
    ratio = _native.conflict_ratios(**ends)
    conflict = ratio.fill_nan(None) > 1
    return solution.term_table({**ends, "ratio": ratio, "conflict": conflict}, terms)
