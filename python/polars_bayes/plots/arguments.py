"""Checks that a chart was given the kind of result that it draws."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import polars as pl

from polars_bayes._base.terms import require_terms
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes.results.base import BaseFit


def require_fit(fit: object) -> None:
    if not isinstance(fit, BaseFit):
        raise TypeError(
            f"fit must be a result of lmb(), glmb(), lmerb() or glmerb(), got "
            f"{type(fit).__name__}. For a table of posteriors, use plot_caterpillar, "
            "plot_shrinkage or plot_arms"
        )


def require_ungrouped(fit: BaseFit) -> None:
    require_fit(fit)
    if fit.by:
        raise ValueError("this chart is for a fit without by; use plot_groups, or fit one group")


def groupings_of(fit: BaseFit) -> list[str]:
    """The names of the groupings of a multilevel fit. Any other has none."""
    return list(getattr(fit, "groupings", ()))


def split_results(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The keys of a fit's `summary` or `effects`, and its results under their usual names."""
    # A key that has the name of a result column puts that one in parentheses, so go by position.
    names = ("term", "n", "mean", "sd", "lower", "upper")
    columns = table.get_columns()
    keys = pl.DataFrame({key.name: key for key in columns[: -len(names)]})
    return keys, pl.DataFrame(dict(zip(names, columns[-len(names) :], strict=True)))


def require_names(**arguments: Sequence[object]) -> None:
    for argument, names in arguments.items():
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"{argument} must be a column name, got {type(name).__name__}")


def chosen_terms(fit: BaseFit, terms: str | Sequence[str]) -> list[str]:
    names = list(terms) if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"terms must name one or more terms, got {terms!r}")
    require_terms(names, fit.terms, "terms")
    return list(dict.fromkeys(names))


def posterior_table(frame: IntoFrame, posterior: str, **others: Sequence[str]) -> pl.DataFrame:
    """The column `posterior` of `frame`, and those that `others` lists by argument."""
    if isinstance(frame, BaseFit):
        raise TypeError(
            "frame must be a table with a column from posterior(), got a fit; "
            "for a fit, use plot_groups or plot_coefficients"
        )
    require_names(posterior=[posterior], **others)
    names = [posterior, *(name for listed in others.values() for name in listed)]
    table = as_source(frame, "frame").collect(names)
    dtype = table.get_column(posterior).dtype
    if not isinstance(dtype, pl.Struct) or not {"n", "mean", "sd"} <= set(dtype.to_schema()):
        raise TypeError(
            f"column '{posterior}' must hold posteriors, got {dtype}; make them with "
            "group_by(...).agg(posterior(...)), and do not unnest them"
        )
    return table
