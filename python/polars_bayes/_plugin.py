"""Calls into the expression plugin."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import polars as pl
from polars.plugins import register_plugin_function

from polars_bayes import _core
from polars_bayes._arguments import IntoValue, expression, label

_LIBRARY = Path(_core.__file__).resolve()

Domain: TypeAlias = Literal["real", "positive", "non_negative", "whole", "binary", "proportion"]


class Input(NamedTuple):
    """An expression, what errors call it, and the values that it may hold."""

    expr: pl.Expr
    label: str
    domain: Domain = "real"

    @classmethod
    def of(cls, value: IntoValue, argument: str, domain: Domain = "real") -> Input:
        return cls(expression(value, argument, allow_number=True), label(value, argument), domain)


def call(function: str, arguments: Sequence[pl.Expr], **kwargs: Any) -> pl.Expr:
    return register_plugin_function(
        plugin_path=_LIBRARY,
        function_name=function,
        args=arguments,
        kwargs=kwargs,
        is_elementwise=True,
        use_abs_path=True,
    )


def call_checked(function: str, inputs: Sequence[Input], **kwargs: Any) -> pl.Expr:
    described = [{"label": item.label, "domain": item.domain} for item in inputs]
    return call(function, [item.expr for item in inputs], inputs=described, **kwargs)


def usable(inputs: Sequence[Input], others: str = "multipliers") -> list[pl.Expr]:
    """Each input as checked Float64, null wherever its row is dropped. The response is first."""
    exprs = [call_checked("usable", inputs, others=others, pick=x) for x in range(len(inputs))]
    if len(inputs) == 1 and inputs[0].domain == "real" and inputs[0].expr.meta.is_column():
        # Only the dtype can be wrong, and that is checked when the plugin is asked for its own.
        return [inputs[0].expr.cast(pl.dtype_of(exprs[0]), strict=False)]
    return exprs


def add_parameter(
    inputs: list[Input], name: str, index: int, value: str | pl.Expr, *, per_group: bool
) -> dict[str, Any]:
    """Appends a prior parameter that comes from columns to `inputs`, and describes where it is."""
    source, first = Input.of(value, f"the prior's {name}"), len(inputs)
    ends = [source.expr.nan_min(), source.expr.nan_max()] if per_group else [source.expr]
    inputs.extend(Input(end, source.label) for end in ends)
    return {"name": name, "index": index, "label": source.label, "inputs": (first, len(inputs) - 1)}
