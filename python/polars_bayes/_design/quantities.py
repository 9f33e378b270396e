"""Tells whether two responses, or two weights, are the same function of their columns.

One function has many spellings: `log(y)`, `np.log(y)` and `pl.col("y").log()`. So each is known
by what it gives for a few fixed rows.
"""

from __future__ import annotations

from typing import TypeAlias

import polars as pl

from polars_bayes._base.columns import IntoColumn, as_float, column_name
from polars_bayes.formula import Design, expand, quoted
from polars_bayes.formula.memory import Remembered
from polars_bayes.formula.syntax import Node
from polars_bayes.priors.training import Quantity

#: A column's name, an expression, or a variable of a formula.
Written: TypeAlias = IntoColumn | Node

#: The first column's values: small whole numbers, which any numeric cast leaves as they are.
_PROBES = (1.0, 2.0, 5.0, 12.0, 30.0, 100.0)


def _rounded(values: tuple[float, ...] | list[float]) -> list[str]:
    return [f"{value:.6g}" for value in values]


_UNCHANGED = _rounded(_PROBES)


def quantity_of(written: Written) -> Quantity:
    written = _simplified(written)
    columns = columns_of(written)
    return Quantity(text_of(written), columns, _values(written, columns))


def is_same_quantity(learned: Quantity, written: Written) -> bool:
    """Another column may hold the same quantity, but another function of a column does not."""
    written = _simplified(written)
    if text_of(written) == learned.text:
        return True
    columns = columns_of(written)
    values = _values(written, learned.columns if {*columns} == {*learned.columns} else columns)
    if values is not None and values == learned.values:
        return True
    if {*columns} & {*learned.columns}:
        return False
    return any(own in (None, _UNCHANGED) for own in (values, learned.values))


def text_of(written: Written) -> str:
    if isinstance(written, Node):
        return written.spelling()
    name = column_name(written)
    return str(written) if name is None else quoted(name)


def columns_of(written: Written) -> list[str]:
    """The columns that it reads, in order of appearance."""
    if isinstance(written, Node):
        names = [node.text for node in written.walk() if node.kind == "name"]
    else:
        names = [written] if isinstance(written, str) else written.meta.root_names()
    return list(dict.fromkeys(names))


def _simplified(written: Written) -> Written:
    """A plain column as its name, and an expression without what only names it or picks rows."""
    if isinstance(written, Node):
        return written.text if written.kind == "name" else written
    if isinstance(written, str):
        return written
    expr = written.meta.undo_aliases()
    if (name := column_name(expr)) is not None:
        return name
    if len(parts := expr.meta.pop()) > 1:
        condition, values = parts[0], parts[-1]
        if expr.meta.eq(values.filter(condition)) or expr.meta.eq(pl.when(condition).then(values)):
            return _simplified(values)
    return expr


def _values(written: Written, columns: list[str]) -> list[str] | None:
    if isinstance(written, str):
        return _UNCHANGED
    if not columns:
        return None
    rows = pl.DataFrame({name: pl.Series(_PROBES) + 3 * at for at, name in enumerate(columns)})
    try:
        if isinstance(written, Node):
            formula = expand(f"{written.spelling()} ~ 1")
            response = Design(formula, rows.schema, Remembered({})).response
            written = as_float(response)
        # Each row is a group of its own, so that sorting or slicing the rows changes nothing.
        alone = rows.with_row_index("(row)").group_by("(row)", maintain_order=True)
        values = alone.agg(written.cast(pl.Float64).first()).to_series(1)
    except Exception:  # It may need text, times or a basis, or call any function of the user's.
        return None
    return None if values.has_nulls() else _rounded(values.to_list())
