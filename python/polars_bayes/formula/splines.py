"""The bases of `bs()` and `ns()`, as a polynomial between each pair of knots.

B-splines come from the recurrence of Cox and de Boor. The natural splines are the combinations of
the cubic ones that have no curvature at the boundary knots, and go on as straight lines from there.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes._native.linear import piecewise_cubic

MAX_DEGREE = 3


class Basis(NamedTuple):
    """What a call asks for, apart from its knots."""

    is_natural: bool
    degree: int
    has_intercept: bool

    @property
    def least_columns(self) -> int:
        """Those that it has with no interior knot. Each such knot adds one."""
        return (1 if self.is_natural else self.degree) + self.has_intercept


def spline_columns(basis: Basis, knots: list[float], x: pl.Expr) -> list[pl.Expr]:
    """`knots` are in ascending order, with a boundary knot at each end."""
    breaks, columns = _pieces(basis, tuple(knots))
    return [
        x.map_batches(
            functools.partial(piecewise_cubic, breaks, own), pl.Float64, is_elementwise=True
        )
        for own in columns
    ]


@functools.lru_cache(maxsize=64)
def _pieces(basis: Basis, knots: tuple[float, ...]) -> tuple[list[float], list[list[list[float]]]]:
    """The distinct knots, and each column as `piecewise_cubic` takes it."""
    breaks = sorted(set(knots))
    padded = np.array([*[knots[0]] * basis.degree, *knots, *[knots[-1]] * basis.degree])
    inner = [_b_splines(padded, basis.degree, start, start) for start in breaks[:-1]]
    beyond = _b_splines(padded, basis.degree, breaks[-2], breaks[-1])
    # By piece, then column, then power.
    pieces = np.array([inner[0], *inner, beyond])[:, 0 if basis.has_intercept else 1 :]
    if basis.is_natural:
        curvatures = pieces[[0, -1], :, 2].T
        rotation, _ = np.linalg.qr(curvatures, mode="complete")
        pieces = np.einsum("pck,cd->pdk", pieces, rotation[:, 2:])
        pieces[[0, -1], :, 2:] = 0
    return breaks, pieces.transpose(1, 0, 2)[:, :, ::-1].tolist()


def _b_splines(knots: _native.Floats, degree: int, start: float, origin: float) -> _native.Floats:
    """Each B-spline on the interval that begins at `start`, in rising powers of x - `origin`."""
    splines = np.zeros((len(knots) - 1, MAX_DEGREE + 1))
    splines[np.searchsorted(knots, start, "right") - 1, 0] = 1
    for step in range(1, degree + 1):
        left, right = knots[:-step, None], knots[step:, None]
        scaled = np.divide(splines, right - left, out=np.zeros_like(splines), where=right > left)
        # The highest power is still absent, so rolling multiplies by x - origin.
        raised = np.roll(scaled, 1, axis=1)
        rising, falling = raised + (origin - left) * scaled, (right - origin) * scaled - raised
        splines = rising[:-1] + falling[1:]
    return splines
