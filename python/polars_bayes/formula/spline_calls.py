"""What `bs()` and `ns()` ask for: the kind of basis, and its knots or how many to learn."""

from __future__ import annotations

import itertools

import polars as pl

from polars_bayes.formula.arithmetic import Arithmetic
from polars_bayes.formula.splines import MAX_DEGREE, Basis, spline_columns
from polars_bayes.formula.syntax import Node, is_number

#: The arguments after the first, in R's order.
_PARAMETERS = {
    "bs": ("df", "knots", "degree", "intercept", "Boundary.knots"),
    "ns": ("df", "knots", "intercept", "Boundary.knots"),
}
SPLINE_FUNCTIONS = tuple(_PARAMETERS)

MAX_DF = 100


class SplineCall:
    def __init__(self, arithmetic: Arithmetic, node: Node) -> None:
        self.arithmetic = arithmetic
        self.error = arithmetic.reader.error
        self.node = node
        self.given = arithmetic.options(node, *_PARAMETERS[node.text])

    def columns(self) -> list[pl.Expr]:
        has_intercept = self.arithmetic.flag(self.given.get("intercept"), default=False)
        degree = self.whole("degree", 1, MAX_DEGREE) or MAX_DEGREE
        basis = Basis(self.node.text == "ns", degree, has_intercept)
        x = self.arithmetic.argument(self.node)
        return spline_columns(basis, self.knots(basis, x), x)

    def knots(self, basis: Basis, x: pl.Expr) -> list[float]:
        """The boundary knots, and between them the others."""
        df = self.whole("df", basis.least_columns, MAX_DF)
        inner, ends = self.numbers("knots"), self.numbers("Boundary.knots")
        if df is not None and inner is not None:
            raise self.error(self.node, "give df or knots, not both")
        if ends is not None and not (len(ends) == 2 and ends[0] < ends[1]):
            raise self.error(self.given["Boundary.knots"], "expected two different numbers")
        count = 0 if df is None else df - basis.least_columns
        knots = ends
        if knots is None or count:
            within = x if ends is None else pl.when(x.is_between(ends[0], ends[1])).then(x)
            knots = self.arithmetic.reader.memory.quantiles(self.node.spelling(), within, count)
        if knots is None:
            # This reading only looks for the columns, so any knots will do.
            return list(map(float, range(len(inner or ()) + count + 2)))
        low, high = ends or (knots[0], knots[-1])
        inner = knots[1:-1] if inner is None else inner
        repeats = max((len(list(run)) for _, run in itertools.groupby(inner)), default=1)
        if low < high and all(low < knot < high for knot in inner) and repeats <= basis.degree:
            return [low, *inner, high]
        if "knots" in self.given:
            problem = f"the knots must differ, and lie strictly between {low:g} and {high:g}"
            raise self.error(self.given["knots"], problem)
        raise self.error(
            self.node,
            f"the values of {self.node.children[0].spelling()} have so many ties that the knots at "
            "their quantiles coincide; lower df, or give knots=c(...)",
        )

    def whole(self, name: str, least: int, most: int) -> int | None:
        if (node := self.given.get(name)) is None:
            return None
        if node.kind != "number" or float(node.text) not in range(least, most + 1):
            raise self.error(node, f"{name} must be a whole number from {least} to {most}")
        return int(float(node.text))

    def numbers(self, name: str) -> list[float] | None:
        if (node := self.given.get(name)) is None:
            return None
        items = node.children if node.kind == "call" and node.text == "c" else (node,)
        if not all(map(is_number, items)):
            raise self.error(node, f"{name} must be numbers, such as c(1, 2.5)")
        return sorted(float(item.spelling()) for item in items)
