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
import polars as pl

from polars_bayes._data.queries import Query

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


class Extent(NamedTuple):
    low: float
    high: float
    centre: float
    rows: int
    n: float
    largest_count: float


class Moments(NamedTuple):
    n: float
    mean: float
    squares: float
    """The sum of squares about the mean."""


@dataclass
class Observations:
    """The finite `values` of the `usable` rows, each repeated `counts` times."""

    key: str
    """What errors call it."""
    scan: Scan
    usable: pl.Expr
    values: pl.Expr
    counts: pl.Expr | None

    def run(self, query: Query) -> pl.DataFrame:
        """`query` of each partition's columns `x` and, if there are counts, `count`."""
        columns = {"x": self.values} | ({} if self.counts is None else {"count": self.counts})
        is_kept = pl.all_horizontal(self.usable, *(own.is_finite() for own in columns.values()))
        return self.scan(lambda frame: query(frame.filter(is_kept).select(**columns)))

    def _counted(self, term: pl.Expr) -> pl.Expr:
        return term if self.counts is None else term * _COUNT

    @functools.cached_property
    def extent(self) -> Extent:
        aggregates = {
            "low": _X.min(),
            "high": _X.max(),
            "total": self._counted(_X).sum(),
            "rows": pl.len().cast(pl.Int64),
            "n": pl.len().cast(pl.Float64) if self.counts is None else _COUNT.sum(),
            "count": pl.lit(1.0) if self.counts is None else _COUNT.abs().max(),
        }
        parts = self.run(lambda frame: frame.select(**aggregates))
        smallest = parts.min().row(0, named=True)
        largest = parts.max().row(0, named=True)
        sums = parts.sum().row(0, named=True)
        if not sums["n"] > 0:
            raise ValueError(f"{self.key} has no usable rows to be learned from")
        low, high = smallest["low"], largest["high"]
        mean = sums["total"] / sums["n"]
        if not math.isfinite(mean + (high - low) * (high - low) * sums["n"]):
            raise ValueError(f"{self.key} needs values whose squares are finite")
        steps = round((mean - low) / (high - low) * _CENTRES) if low < high else 0
        centre = low + (high - low) * steps / _CENTRES
        return Extent(low, high, centre, sums["rows"], sums["n"], largest["count"])

    def _sums(self, terms: Sequence[tuple[pl.Expr, float]]) -> list[Fraction]:
        """The sum of each term over the rows, given a bound on its size."""
        columns, units = [], []
        for index, (term, bound) in enumerate(terms):
            unit = 2.0 ** max(math.frexp(bound)[1] - _BITS, -1022)
            # The bound rules out overflow, so the cast need not check for it.
            whole = (term * (1 / unit)).cast(pl.Int64, wrap_numerical=True)
            columns.append(whole.cast(pl.Int128).sum().alias(str(index)))
            units.append(Fraction(unit))
        parts = self.run(lambda frame: frame.select(columns))
        return [sum(part) * unit for part, unit in zip(parts.iter_columns(), units, strict=True)]

    @functools.cached_property
    def moments(self) -> Moments:
        low, high, centre, rows, _, largest_count = self.extent
        deviation, width = _X - centre, high - low
        sums = [
            (self._counted(deviation), width * largest_count),
            (self._counted(deviation * deviation), width * width * largest_count),
            *([] if self.counts is None else [(_COUNT, largest_count)]),
        ]
        total, squares, *counted = self._sums(sums)
        n = counted[0] if counted else Fraction(rows)
        mean = Fraction(centre) + total / n
        return Moments(float(n), float(mean), float(squares - total * total / n))

    def statistic(self, name: str) -> float:
        if name in ("min", "max"):
            return self.extent.low if name == "min" else self.extent.high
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
        tally = self.run(lambda frame: frame.group_by("x").agg(count=count)).sort("x", "count")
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
        found = []
        earlier, current = np.zeros(1), np.ones(1)
        earlier_norm, norm = math.inf, self.moments.n
        moment = 0.0
        for power in range(1, degree + 1):
            carried = earlier * (norm / earlier_norm)
            following = np.polysub(np.polymul([1.0, -moment / norm], current), carried)
            earlier, current, earlier_norm = current, following, norm
            norm, moment = self._norm_and_moment(current.tolist(), has_moment=power < degree)
            if not norm > 1e-18 * earlier_norm:
                raise ValueError(f"{self.key} needs more than {degree} different values")
            found.append((current / math.sqrt(norm)).tolist())
        return found

    def _norm_and_moment(self, polynomial: list[float], *, has_moment: bool) -> tuple[float, float]:
        """The sums of p(z)² and, if it is wanted, of z p(z)², over the standardised values z."""
        mean, sd = self.scale(centred=True)
        extent = self.extent
        z = (_X - mean) / sd
        low, high = (extent.low - mean) / sd, (extent.high - mean) / sd
        square = self._counted(horner(polynomial, z) ** 2)

        def sums(bound: float) -> list[Fraction]:
            moment = [(square * z, bound * max(-low, high))] if has_moment else []
            return self._sums([(square, bound), *moment])

        largest = float(np.abs(np.polyval(polynomial, np.linspace(low, high, 256))).max())
        bound = 2 * largest**2 * extent.largest_count
        norm, *moment = sums(bound)
        if norm < bound * extent.rows / 2**_SPARE_BITS:
            # The polynomial is large only where there are few rows or none, as beside an outlier.
            peaks = self.run(lambda frame: frame.select(square.abs().max()))
            norm, *moment = sums(2 * peaks.max().item())
        return float(norm), float(sum(moment))
