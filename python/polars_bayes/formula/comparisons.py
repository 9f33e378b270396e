"""Comparisons as 0 and 1, made in the precision and the order of the columns themselves."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_bayes._base.columns import column
from polars_bayes._base.messages import listed
from polars_bayes.formula import untyped
from polars_bayes.formula.columns import CONSTANTS, ColumnReader
from polars_bayes.formula.memory import UNROUNDED
from polars_bayes.formula.syntax import Node

#: Each comparison, from the sign of the left side less the right. Polars' own would order NaN
#: above every number, where this carries it through.
_FROM_SIGN: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "==": lambda sign: 1.0 - sign.abs(),
    "!=": lambda sign: sign.abs(),
    "<": lambda sign: (-sign).clip(0.0),
    "<=": lambda sign: 1.0 - sign.clip(0.0),
    ">": lambda sign: sign.clip(0.0),
    ">=": lambda sign: 1.0 - (-sign).clip(0.0),
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
#: The comparisons that need an order, and each with its sides exchanged.
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}

#: By name, narrowest first.
_NARROW_FLOATS = {"Float16": pl.Float16, "Float32": pl.Float32}


def compared(reader: ColumnReader, node: Node, number: Callable[[Node], pl.Expr]) -> pl.Expr:
    """The comparison `node`, whose sides `number` compiles if they are numbers."""
    (left, right), sign = map(_bare, node.children), node.operators[0]
    if left.kind == "string":
        left, right, sign = right, left, _MIRRORED.get(sign, sign)
    is_text = left.kind == "name" and right.kind == "string"
    if is_text and (reader.schema is None or reader.holds_text(left)):
        return _of_text(reader, left, sign, right.text)

    sides = [number(left), number(right)]
    for side in (left, right):
        if sign in _MIRRORED and side.kind == "name":
            reader.memory.require_ascending(side.text)
    own = _narrow_float(reader, node)
    fitted = reader.memory.precision(node.spelling(), own)
    if fitted == UNROUNDED:
        return _FROM_SIGN[sign]((sides[0] - sides[1]).sign())

    narrow = [dtype for name, dtype in _NARROW_FLOATS.items() if name in (own, fitted)]
    precision: type[pl.DataType] | pl.DataTypeExpr | None = narrow[0] if narrow else None
    if precision is None and reader.schema is None:
        names = _names(node)
        precision = untyped.precision(names, has_column=not set(names) <= CONSTANTS.keys())
    if precision is not None:
        difference = (sides[0].cast(precision) - sides[1].cast(precision)).cast(pl.Float64)
    elif (end := reader.time(left)) and (start := reader.time(right)):
        difference = end.less(start)
    else:
        difference = sides[0] - sides[1]
    of_floats = _FROM_SIGN[sign](difference.sign())

    seconds = _as_integers(reader, right)
    pairs = itertools.product(_as_integers(reader, left), seconds) if seconds else ()
    exact: list[pl.Expr] = [_OPERATORS[sign](*pair).cast(pl.Float64) for pair in pairs]
    if not exact:
        return of_floats
    return pl.coalesce(*exact, of_floats) if reader.schema is None else exact[0]


def _bare(node: Node) -> Node:
    return _bare(node.children[0]) if node.kind == "group" else node


def _names(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(own.text for own in node.walk() if own.kind == "name"))


def _narrow_float(reader: ColumnReader, node: Node) -> str | None:
    """The dtype of the columns in `node`, if none is as wide as Float64."""
    if (schema := reader.schema) is None:
        return None
    dtypes = {type(schema[name]).__name__ for name in _names(node) if name in reader.columns}
    return max(dtypes) if dtypes and dtypes <= _NARROW_FLOATS.keys() else None


def _as_integers(reader: ColumnReader, node: Node) -> list[pl.Expr]:
    """A side as integers, if Float64 might not hold them. With no schema, for each kind of dtype.

    UInt64 is widened, since Polars 1 compares it with signed integers as floats.
    """
    if node.kind == "name" and reader.schema is None:
        named, unsigned = cs.by_name(node.text), cs.by_dtype(pl.UInt64)
        others = named & (cs.integer() - unsigned)
        return (
            [] if node.text in CONSTANTS else [(named & unsigned).cast(pl.Int128), others.as_expr()]
        )
    if node.kind == "name":
        if node.text not in reader.columns or not (dtype := reader.dtype(node)).is_integer():
            return []
        return [column(node.text).cast(pl.Int128 if dtype == pl.UInt64 else dtype)]
    digits = node.children[0] if node.kind == "sign" and node.text != "!" else node
    if digits.kind != "number" or not 2**53 <= float(digits.text) < 2**127:
        return []
    value = Decimal(node.spelling())
    return [pl.lit(int(value), pl.Int128)] if value == int(value) else []


def _of_text(reader: ColumnReader, node: Node, sign: str, text: str) -> pl.Expr:
    name = node.text
    reader.columns[name] = None
    by_code_point: pl.Expr = _OPERATORS[sign](column(name).cast(pl.String), text).cast(pl.Float64)
    if sign not in _MIRRORED:
        return by_code_point
    order = reader.memory.order(name, reader.dtype(node))
    in_order = functools.partial(_in_order, name, order, sign, text)
    if order is not None:
        return column(name).map_batches(in_order, pl.Float64, is_elementwise=True)
    if reader.schema is not None:
        return by_code_point
    enums = cs.by_name(name) & cs.enum()
    return pl.coalesce(enums.map_batches(in_order, pl.Float64, is_elementwise=True), by_code_point)


def _in_order(
    name: str, fitted: list[str] | None, sign: str, text: str, values: pl.Series
) -> pl.Series:
    """Compares by the `fitted` order, or by that of an Enum which only adds to it."""
    values = values.alias("")
    order = pl.Series(fitted or [], dtype=pl.String)
    own = values.dtype.categories if isinstance(values.dtype, pl.Enum) else None
    if own is not None and own.filter(own.is_in(order.implode())).equals(order):
        order, ranked = own, values
    else:
        ranked = values.cast(pl.String).cast(pl.Enum(order), strict=False)
    place = order.index_of(text)
    if place is None or ranked.null_count() > values.null_count():
        unknown = text if place is None else values.filter(ranked.is_null()).drop_nulls()[0]
        raise ValueError(
            f"{unknown!r} has no place in the order of column '{name}', which is "
            f"{listed(order.to_list())}; add it to the categories"
        )
    result: pl.Series = _OPERATORS[sign](ranked.to_physical(), place)
    return result.cast(pl.Float64)
