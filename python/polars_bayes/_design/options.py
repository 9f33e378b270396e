"""The columns that a model reads beside its formula's, such as weights and counts."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_bayes._base.columns import IntoColumn, expression, require_columns
from polars_bayes._data.opening import FrameOrSource, schema_of
from polars_bayes.formula import times
from polars_bayes.formula.numbers_as_text import require_numbers


class Options(NamedTuple):
    """The columns beside the formula's. `sigma` holds each row's known noise sd."""

    weights: IntoColumn | None = None
    counts: IntoColumn | None = None
    offset: IntoColumn | None = None
    sigma: str | None = None
    trials: IntoColumn | None = None
    exposure: IntoColumn | None = None

    def given(self) -> dict[str, IntoColumn]:
        return {
            name: value for name, value in zip(self._fields, self, strict=True) if value is not None
        }

    def inputs(self) -> list[str]:
        """The data's columns that the options read."""
        names = []
        for option, value in self.given().items():
            if isinstance(value, str):
                names.append(value)
            else:
                names.extend(expression(value, option).meta.root_names())
        return names

    def attach(self, frame: FrameOrSource) -> tuple[FrameOrSource, dict[str, str]]:
        """`frame` with a column for each option, computed before any batching, and their names."""
        names = {}
        for option, value in self.given().items():
            if not isinstance(value, str):
                frame = frame.with_columns(expression(value, option).alias(f"({option})"))
            names[option] = value if isinstance(value, str) else f"({option})"
        if names:
            schema = schema_of(frame)
            require_columns(names.values(), schema)
            for option, name in names.items():
                if (dtype := schema[name]) == pl.Duration:
                    names[option] = f"({option})"
                    frame = frame.with_columns(times.number(name, dtype).alias(names[option]))
                else:
                    require_numbers(name, dtype)
        return frame, names

    def input_dtypes(self, schema: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
        """Those of just the columns that the options read, since a look-up may convert one."""
        exprs = [value for value in self if isinstance(value, pl.Expr)]
        has_selector = any(expr.meta.has_multiple_outputs() for expr in exprs)
        names = list(schema) if has_selector else self.inputs()
        require_columns(names, schema)
        return {name: schema[name] for name in names}


@dataclass
class ComputedOption:
    """An option that is an expression, with the dtypes of the columns that it was fitted on."""

    expr: pl.Expr
    dtypes: dict[str, pl.DataType]

    @functools.cached_property
    def is_row_wise(self) -> bool:
        """Polars moves a filter ahead of an expression only if it treats each row on its own."""
        frame = pl.LazyFrame(schema={**self.dtypes, "(kept)": pl.Boolean})
        plan = frame.with_columns(self.expr.alias("(value)")).filter("(kept)").explain()
        return not plan.lstrip().startswith("FILTER")
