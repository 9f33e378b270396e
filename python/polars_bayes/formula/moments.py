"""Statistics of one variable that are the same for any threads, chunks and order of rows.

Floating-point sums depend on their order, so each term is rounded to a fixed-point integer, and
those add exactly.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes._queries import Query

#: Runs a query on each partition of the data, and stacks the results.
Scan: TypeAlias = Callable[[Query], pl.DataFrame]

STATISTICS = ("max", "mean", "median", "min", "sd", "var")

#: The bits of a fixed-point term, and how many of them a loose bound may waste.
_BITS, _SPARE_BITS = 62, 16

#: Sums are taken about the mean, rounded to one of this many steps across the range.
_CENTRES = 4096

_X, _COUNT = pl.col("x"), pl.col("count")


def horner(coefficients: Sequence[float], x: pl.Expr) -> pl.Expr:
    """The polynomial with these coefficients, highest power first."""
    first, *rest = coefficients
    return functools.reduce(lambda total, next_: total * x + next_, rest, pl.lit(first, pl.Float64))


class _Extent(NamedTuple):
    low: float
    high: float
    centre: float
    rows: int
    largest_count: float


class Moments(NamedTuple):
    n: float
    mean: float
    squares: float
    """The sum of squares about the mean."""


@dataclass
class Sample:
    """The finite `values` of the `usable` rows, each repeated `counts` times."""

    key: str
    """What errors call it."""
    scan: Scan
    usable: pl.Expr
    values: pl.Expr
    counts: pl.Expr | None

    def _run(self, query: Query) -> pl.DataFrame:
        columns = {"x": self.values} | ({} if self.counts is None else {"count": self.counts})
        is_kept = pl.all_horizontal(self.usable, *(own.is_finite() for own in columns.values()))
        return self.scan(lambda frame: query(frame.filter(is_kept).select(**columns)))

    def _counted(self, term: pl.Expr) -> pl.Expr:
        return term if self.counts is None else term * _COUNT

    @functools.cached_property
    def _extent(self) -> _Extent:
        aggregates = {
            "low": _X.min(),
            "high": _X.max(),
            "total": self._counted(_X).sum(),
            "rows": pl.len().cast(pl.Int64),
            "n": pl.len().cast(pl.Float64) if self.counts is None else _COUNT.sum(),
            "count": pl.lit(1.0) if self.counts is None else _COUNT.abs().max(),
        }
        parts = self._run(lambda frame: frame.select(**aggregates))
        smallest, largest, sums = (
            own.row(0, named=True) for own in (parts.min(), parts.max(), parts.sum())
        )
        if not sums["n"] > 0:
            raise ValueError(f"{self.key} has no usable rows to be learned from")
        low, high, mean = smallest["low"], largest["high"], sums["total"] / sums["n"]
        if not math.isfinite(mean + (high - low) * (high - low)):
            raise ValueError(f"{self.key} needs values whose squares are finite")
        steps = round((mean - low) / (high - low) * _CENTRES) if low < high else 0
        centre = low + (high - low) * steps / _CENTRES
        return _Extent(low, high, centre, sums["rows"], largest["count"])

    def _sums(self, terms: Sequence[pl.Expr], bound: float) -> list[Fraction]:
        """The sum of each term over the rows, given a `bound` on the size of all of them."""
        unit = Fraction(2) ** max(math.frexp(bound)[1] - _BITS, -1000)
        columns = {
            str(index): (term * float(1 / unit)).cast(pl.Int64, strict=False).cast(pl.Int128).sum()
            for index, term in enumerate(terms)
        }
        parts = self._run(lambda frame: frame.select(**columns))
        return [sum(part) * unit for part in parts.iter_columns()]

    @functools.cached_property
    def moments(self) -> Moments:
        low, high, centre, rows, largest_count = self._extent
        width = 2.0 ** max(math.frexp(high - low)[1], -1000)
        deviation = (_X - centre) * (1 / width)
        terms = [self._counted(deviation), self._counted(deviation * deviation)]
        counts = [] if self.counts is None else [_COUNT]
        total, squares, *counted = self._sums([*terms, *counts], largest_count)
        n = counted[0] if counted else Fraction(rows)
        mean = Fraction(centre) + total / n * Fraction(width)
        return Moments(float(n), float(mean), float(squares - total * total / n) * width * width)

    def statistic(self, name: str) -> float:
        if name in ("min", "max"):
            return self._extent.low if name == "min" else self._extent.high
        if name == "median":
            return self._median()
        n, mean, squares = self.moments
        if name == "mean":
            return mean
        if n <= 1:
            raise ValueError(f"{self.key} needs two usable rows")
        variance = max(squares, 0.0) / (n - 1)
        return variance if name == "var" else math.sqrt(variance)

    def _median(self) -> float:
        count = pl.len().cast(pl.Float64) if self.counts is None else _COUNT.sum()
        tally = self._run(lambda frame: frame.group_by("x").agg(count=count)).sort("x", "count")
        if tally.is_empty():
            raise ValueError(f"{self.key} has no usable rows to be learned from")
        passed = np.cumsum(tally["count"].to_numpy())
        below = int(np.searchsorted(passed, passed[-1] / 2, "left"))
        above = min(int(np.searchsorted(passed, passed[-1] / 2, "right")), len(passed) - 1)
        return float(tally["x"][below] / 2 + tally["x"][above] / 2)

    def scale(self, *, centred: bool) -> list[float]:
        """The mean and sd; or if not `centred`, zero and the root mean square, as in R."""
        n, mean, squares = self.moments
        if not centred:
            mean, squares = 0.0, squares + n * mean * mean
        if n <= 1 or not 1e-30 * mean * mean * n < squares < math.inf:
            raise ValueError(f"{self.key} needs two different values whose squares are finite")
        return [mean, math.sqrt(squares / (n - 1))]

    def polynomials(self, degree: int) -> list[list[float]]:
        """Orthonormal polynomials of degree 1 and up, by Stieltjes' three-term recurrence.

        They are in the standardised values.
        """
        mean, sd = self.scale(centred=True)
        z, ends = (_X - mean) / sd, (np.array(self._extent[:2]) - mean) / sd
        found, earlier, current = [], np.zeros(1), np.ones(1)
        norm, earlier_norm, moment = self.moments.n, math.inf, 0.0
        for _ in range(degree):
            carried = earlier * (norm / earlier_norm)
            following = np.polysub(np.polymul([1.0, -moment / norm], current), carried)
            earlier, current, earlier_norm = current, following, norm
            norm, moment = self._norm_and_moment(current, z, ends)
            if not norm > 1e-18 * earlier_norm:
                raise ValueError(f"{self.key} needs more than {degree} different values")
            found.append((current / math.sqrt(norm)).tolist())
        return found

    def _norm_and_moment(
        self, polynomial: npt.NDArray[np.float64], z: pl.Expr, ends: npt.NDArray[np.float64]
    ) -> tuple[float, float]:
        """The sums of p(z)² and z p(z)², where z lies between the two `ends`."""
        square = self._counted(horner(polynomial.tolist(), z) ** 2)
        reach = float(np.abs(ends).max())
        terms = [square, square * z * (1 / reach)]
        across = np.polyval(polynomial, np.linspace(ends[0], ends[1], 256))
        bound = 2 * float(np.abs(across).max()) ** 2 * self._extent.largest_count
        norm, moment = self._sums(terms, bound)
        if norm < bound * self._extent.rows / 2**_SPARE_BITS:
            # The polynomial is large only where there are few rows or none, as beside an outlier.
            largest = self._run(lambda frame: frame.select(square.abs().max())).max().item()
            norm, moment = self._sums(terms, 2 * largest)
        return float(norm), float(moment) * reach
