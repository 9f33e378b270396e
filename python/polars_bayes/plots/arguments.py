"""Checks that a chart was given the kind of result that it draws."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes.results.base import BaseFit


def require_fit(fit: object) -> None:
    if not isinstance(fit, BaseFit):
        raise TypeError(
            f"fit must be a result of lmb(), got {type(fit).__name__}; fit a model first, as in "
            "lmb('y ~ 1', data, by='group'). For a table of posteriors, use plot_shrinkage or "
            "plot_arms"
        )


def require_ungrouped(fit: BaseFit) -> None:
    require_fit(fit)
    if fit.by:
        raise ValueError("this chart is for a fit without by; use plot_groups, or fit one group")


def posterior_table(frame: IntoFrame, posterior: str, **others: Sequence[str]) -> pl.DataFrame:
    """The column `posterior` of `frame`, and those that `others` lists by argument."""
    if isinstance(frame, BaseFit):
        raise TypeError(
            "frame must be a table with a column from posterior(), got a fit; "
            "for a fit, use plot_groups or plot_coefficients"
        )
    names = []
    for argument, listed in {"posterior": [posterior], **others}.items():
        for name in listed:
            if not isinstance(name, str):
                raise TypeError(f"{argument} must be a column name, got {type(name).__name__}")
            names.append(name)
    table = as_source(frame, "frame").collect(names)
    dtype = table.get_column(posterior).dtype
    if not isinstance(dtype, pl.Struct) or not {"n", "mean", "sd"} <= set(dtype.to_schema()):
        raise TypeError(
            f"column '{posterior}' must hold posteriors, got {dtype}; make them with "
            "group_by(...).agg(posterior(...)), and do not unnest them"
        )
    return table
