"""How well rows are predicted, summed up by group."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _native
from polars_bayes._design.footprint import Footprint
from polars_bayes._statistics.gathering import Batch
from polars_bayes.results.new_rows import Prepared
from polars_bayes.results.solution import Solution

LOO_COLUMNS = ("mean", "lower", "upper", "log_density")


class Tally:
    """Sums by group over the rows that `is_scored` marks, each as often as it was observed."""

    def __init__(self, solution: Solution, prepared: Prepared, is_scored: pl.Series) -> None:
        self._groups = prepared.keys.height if solution.by else 1
        self._rows = is_scored.arg_true() if not is_scored.all() else None
        ids = prepared.rows.groups if solution.by else None
        self._ids = None if ids is None else self._scored(ids).to_numpy().astype(np.intp)
        counts = prepared.counts()
        self._counts = None if counts is None else self._scored(pl.Series(counts)).to_numpy()
        self.n = self._totals(np.ones(int(is_scored.sum())))

    def _scored(self, values: pl.Series) -> pl.Series:
        return values if self._rows is None else values.gather(self._rows)

    def _totals(self, values: npt.NDArray[np.generic]) -> _native.Floats:
        counted = values if self._counts is None else values * self._counts
        if self._ids is None:
            return np.array([counted.sum()], np.float64)
        return np.bincount(self._ids, counted, self._groups).astype(np.float64, copy=False)

    def counts(self) -> pl.Series:
        return pl.Series(self.n).round(0, "half_away_from_zero").cast(pl.Int64, strict=False)

    def means(self, values: pl.Series) -> pl.Series:
        """Null for a group that has no scored row, or a null in one."""
        values = self._scored(values)
        is_null = self.n == 0
        if values.has_nulls():
            is_null |= self._totals(values.is_null().to_numpy()) > 0
        means = pl.Series(self._totals(values.cast(pl.Float64).to_numpy())) / pl.Series(self.n)
        return means.set(pl.Series(is_null), None)


def score(
    solution: Solution,
    prepared: Prepared,
    observed: pl.Series,
    predicted: _native.Table,
    log_densities: pl.Series,
) -> pl.DataFrame:
    tally = Tally(solution, prepared, log_densities.is_not_null())
    errors = observed - predicted["mean"]
    is_covered = (predicted["lower"] <= observed) & (observed <= predicted["upper"])
    # Adding this makes the share NaN where a row is.
    zero_or_nan = (observed + predicted["lower"]) * 0
    columns = {
        "n": tally.counts(),
        "rmse": tally.means(errors * errors).sqrt(),
        "coverage": tally.means(is_covered.cast(pl.Float64) + zero_or_nan),
        "log_score": tally.means(log_densities),
    }
    return solution.table_for(prepared.keys, columns)


def require_fitted_rows(footprint: Footprint, batch: Batch) -> None:
    """Refuses rows that cannot all be among those of the fit. A few others would pass."""
    if (fitted := footprint.checksums) is None:
        return
    sums = batch.checksums()
    usable = batch.frame.height - sums["dropped"]
    if usable >= fitted.rows - fitted.dropped and sums["responses"] != fitted.responses:
        raise ValueError(
            "loo needs rows that the fit was made from, at their full counts, but data has others "
            "or ones that update(discount=) has since discounted; for new rows, use score()"
        )
