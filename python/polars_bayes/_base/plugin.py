"""Calls into the expression plugin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import polars as pl
from polars.plugins import register_plugin_function

from polars_bayes import _native
from polars_bayes._base.columns import IntoValue, expression, label

_NULL = pl.lit(None)

Domain: TypeAlias = Literal["real", "positive", "non_negative", "whole", "binary", "proportion"]


#: Polars cannot be told that a plugin may raise, but it knows that a strict cast of anything but a
#: literal may. With this as one more input, it leaves a call behind the filter, join or `when` that
#: guards it, and does not run it on the rows that they drop.
MAY_RAISE = pl.lit(0.0).sqrt().cast(pl.Int8)


class Input(NamedTuple):
    """An expression, what errors call it, and the values that it may hold."""

    expr: pl.Expr
    label: str
    domain: Domain = "real"
    is_measure: bool = False
    """Whether it may be a Duration, which is read in seconds."""

    @classmethod
    def of(
        cls, value: IntoValue, argument: str, domain: Domain = "real", *, is_measure: bool = False
    ) -> Input:
        expr = expression(value, argument, allow_number=True)
        return cls(expr, label(value, argument), domain, is_measure)

    def described(self) -> dict[str, Any]:
        """What the core needs to check its values."""
        return {"label": self.label, "domain": self.domain, "is_measure": self.is_measure}

    def dtype_alone(self) -> Input:
        """One value of this input's dtype, which shows it to the plugin at no cost."""
        has_several = self.expr.meta.has_multiple_outputs()
        value = self.expr.first() if has_several else _NULL.cast(pl.dtype_of(self.expr))
        return Input(value, self.label, is_measure=self.is_measure)


def call(function: str, arguments: Sequence[pl.Expr], **kwargs: Any) -> pl.Expr:
    return register_plugin_function(
        plugin_path=_native.LIBRARY,
        function_name=function,
        args=arguments,
        kwargs=kwargs,
        is_elementwise=True,
        use_abs_path=True,
    )


def call_checked(
    function: str, inputs: Sequence[Input], *ignored: pl.Expr, **kwargs: Any
) -> pl.Expr:
    """A call that checks `inputs`. The `ignored` ones only steer how Polars evaluates it."""
    described = [item.described() for item in inputs]
    return call(function, [*(item.expr for item in inputs), *ignored], inputs=described, **kwargs)


def usable(inputs: Sequence[Input], others: str = "multipliers") -> list[pl.Expr]:
    """Each input as checked Float64, null wherever its row is dropped. The response is first."""
    first = inputs[0]
    is_column = first.expr.meta.is_column()
    has_limits = any(item.domain != "real" for item in inputs)
    # In `agg`, Polars runs a function of one input on the whole column, with the rows that a
    # `filter` or `head` has dropped. Given two such inputs, it first gathers the rows that remain.
    ignored = [first.expr] if has_limits and not is_column else []
    exprs = [
        call_checked("usable", inputs, *ignored, others=others, pick=index)
        for index in range(len(inputs))
    ]
    if len(inputs) == 1 and is_column and not has_limits and not first.is_measure:
        # Only the dtype can be wrong, and that is checked when the plugin is asked for its own.
        return [first.expr.cast(pl.dtype_of(exprs[0]), strict=False)]
    return exprs
