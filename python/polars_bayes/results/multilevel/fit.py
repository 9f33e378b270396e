"""A fitted multilevel linear model."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes._base.arguments import probability
from polars_bayes._data.progress import progress
from polars_bayes._design.specification import Specification
from polars_bayes._native.multilevel import LinearMultilevelModel
from polars_bayes._statistics.gathering import Gathered
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import Normal
from polars_bayes.priors.matching import native_prior
from polars_bayes.results.linear.refusals import require_posterior
from polars_bayes.results.multilevel.base import BaseMultilevelFit
from polars_bayes.results.multilevel.groupings import groupings_of
from polars_bayes.results.multilevel.refusals import require_variation
from polars_bayes.results.multilevel.statistics import MultilevelGatherer, Statistics, key_names
from polars_bayes.results.multilevel.storage import from_stored, to_stored
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved, Stored


class MultilevelFit(BaseMultilevelFit):
    """What `lmerb` returns. It holds no rows, and never changes."""

    def __init__(
        self,
        specification: Specification,
        prior: Prior,
        gathered: Gathered[Statistics],
        spread: float,
    ) -> None:
        fixed, levels, products = gathered.part
        native = native_prior(prior, specification.terms)
        pooled = _native.Stats.regroup([fixed.stats], [np.zeros(fixed.stats.groups, np.uint32)], 1)
        plain = Solution(
            specification,
            prior,
            pl.DataFrame(),
            _native.LinearModel(pooled, native),
            gathered.footprint,
        )
        require_posterior(plain, gathered.null_columns)
        _require_groupings(specification, gathered.part, is_sigma_known=isinstance(prior, Normal))
        with progress(" solutions") as advance:
            self._linear = LinearMultilevelModel(products, fixed.stats, native, spread, advance)
        keys = list(zip(key_names(specification), levels, strict=True))
        super().__init__(
            plain._replace(model=self._linear), MultilevelGatherer(), gathered, keys, spread
        )

    def dispersion(self, level: float = 0.95) -> pl.DataFrame:
        """`mean, sd, lower, upper` of the noise variance; with `noise`, in each of its levels."""
        key = self._gathered.part.products.structure.noise
        if key is None:
            return super().dispersion(level)
        return self._level_table(key, self._linear.noise_by_level(probability(level)))

    def __reduce__(self) -> tuple[Any, ...]:
        return MultilevelFit, (
            self._solution.specification,
            self.prior,
            self._gathered,
            self._spread,
        )

    def _refitted(self, gathered: Gathered[Statistics]) -> Self:
        return type(self)(self._solution.specification, self.prior, gathered, self._spread)

    def _stored(self) -> Stored:
        return to_stored(self._solution.specification, self._gathered.part, self._spread)

    @classmethod
    def _restored(cls, saved: Saved) -> Self:
        gathered = Gathered(from_stored(saved.specification, saved.stored), saved.footprint)
        return cls(saved.specification, saved.prior, gathered, saved.stored.details["spread"])

    def _printed_lines(self) -> list[str]:
        noise = self._solution.specification.noise_keys
        return super()._printed_lines() + ([f"noise: by {':'.join(noise)}"] if noise else [])


def _require_groupings(
    specification: Specification, statistics: Statistics, *, is_sigma_known: bool
) -> None:
    moments = statistics.products.totals()["moments"]
    for index, grouping in enumerate(groupings_of(specification)):
        require_variation(grouping, statistics.levels[index].height, moments[index])
        if not is_sigma_known and statistics.products.most_observations(index) <= 1:
            raise ValueError(
                f"the grouping '{grouping.name}' has a level for every row, so its effects cannot "
                "be told from the noise; drop it, or give each row's known sigma, as in "
                "prior=Normal(0, 100, sigma='se')"
            )
