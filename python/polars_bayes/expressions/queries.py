"""Exact questions about a column of posteriors."""

from __future__ import annotations

import polars as pl

from polars_bayes._base.arguments import probability
from polars_bayes._base.columns import IntoColumn, IntoValue, expression
from polars_bayes._base.plugin import MAY_RAISE, Input, call


def _ask(column: IntoColumn, question: str, value: IntoValue, argument: str) -> pl.Expr:
    point = Input.of(value, argument)
    arguments = [expression(column, "column"), point.expr]
    if question == "quantile" and isinstance(value, IntoColumn):
        arguments.append(MAY_RAISE)
    return call("query", arguments, question=question, label=point.label)


def quantile(column: IntoColumn, p: IntoValue) -> pl.Expr:
    """The value below which each posterior in `column` has probability `p`."""
    checked = p if isinstance(p, IntoColumn) else probability(p, "p")
    return _ask(column, "quantile", checked, "p")


def prob_above(column: IntoColumn, x: IntoValue) -> pl.Expr:
    """The probability, under each posterior in `column`, that the parameter is above `x`."""
    return _ask(column, "prob_above", x, "x")


def prob_below(column: IntoColumn, x: IntoValue) -> pl.Expr:
    """The probability, under each posterior in `column`, that the parameter is below `x`."""
    return _ask(column, "prob_below", x, "x")


def density(column: IntoColumn, x: IntoValue) -> pl.Expr:
    """The density of each posterior in `column` at `x`."""
    return _ask(column, "density", x, "x")


def mode(column: IntoColumn) -> pl.Expr:
    """The most probable value under each posterior in `column`."""
    return _ask(column, "mode", 0, "")
