"""Predictions of a transformed response, in the units of the column that was transformed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes.formula import Formula
from polars_bayes.formula.syntax import Node

Inverse: TypeAlias = Callable[[pl.Series], pl.Series]

#: An interval that holds so little probability is centred on the median.
MEDIAN_LEVEL = 1e-6

#: Each is increasing, so it takes quantiles to quantiles.
_INVERSES: dict[str, Inverse] = {
    "log": pl.Series.exp,
    "log1p": lambda x: pl.Series(np.expm1(x)),
    "log10": lambda x: 10.0**x,
    "log2": lambda x: 2.0**x,
    "sqrt": lambda x: x.clip(0.0) ** 2,
}


def inverses(formula: Formula) -> list[Inverse]:
    """One for each response. Beside a transformed one, a plain column is left as it is."""
    nodes = formula.responses.values()
    if all(node.kind == "name" for node in nodes):
        raise _refusal(formula.response)
    return [_inverse(node) for node in nodes]


def _inverse(node: Node) -> Inverse:
    if node.kind == "name":
        return pl.Series.clone
    function = node.text.removeprefix("np.") if node.kind == "call" else None
    if function not in _INVERSES or [own.kind for own in node.children] != ["name"]:
        raise _refusal(node)
    return _INVERSES[function]


def _refusal(node: Node) -> ValueError:
    return ValueError(
        f"back_transform needs a response that is {', '.join(_INVERSES)} of one column, such as "
        f"log(y), but it is {node.spelling()}"
    )


def back_transformed(
    undo: Sequence[Inverse], centre: _native.Table, interval: _native.Table
) -> _native.Table:
    """`median, lower, upper`, from two intervals. The rows go response by response."""
    # An exact fit has an estimate and no interval.
    median = ((centre["lower"] + centre["upper"]) / 2).fill_null(centre["mean"])
    rows = len(median) // len(undo)
    columns = {"median": median, "lower": interval["lower"], "upper": interval["upper"]}
    with np.errstate(over="ignore"):
        return {
            name: pl.concat(own(values.slice(at * rows, rows)) for at, own in enumerate(undo))
            for name, values in columns.items()
        }
