"""The mean response at each level of a factor, with all else as it is in some rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.columns import require_columns
from polars_bayes._base.dtypes import is_categorical
from polars_bayes._base.labels import label
from polars_bayes._base.messages import listed, suggestion
from polars_bayes._data.foreign import is_from
from polars_bayes._design.specification import Specification
from polars_bayes.formula import MAX_TERMS
from polars_bayes.formula.levels import conformed, positions
from polars_bayes.results.new_rows import Prepared
from polars_bayes.results.solution import Solution

_COLUMNS = ("mean", "sd", "lower", "upper")


def marginal_means(
    solution: Solution,
    frame: pl.DataFrame,
    factor: str,
    control: object,
    prepare: Callable[[pl.DataFrame], Prepared],
    average: Callable[[Prepared, Prepared | None], _native.Table],
) -> pl.DataFrame:
    levels = _levels(solution.specification, frame, factor)
    _keys.require_no_clash([factor], (*_COLUMNS, *solution.by))

    # The codes of an Enum are read as they are, where text would be looked up row by row.
    coded = levels.cast(pl.Enum(levels)) if levels.dtype == pl.String else levels

    def set_to(index: int) -> Prepared:
        values = coded.new_from_index(index, frame.height)
        return prepare(pl.DataFrame(frame.to_dict() | {factor: values}))

    control_index = None if control is None else _position(levels, control, factor)
    baseline = None if control_index is None else set_to(control_index)
    tables = []
    for index in range(len(levels)):
        if baseline is not None and index == control_index:
            prepared, groups = baseline, baseline.keys.height if solution.by else 1
            tables.append(dict.fromkeys(_COLUMNS, pl.zeros(groups, eager=True)))
        else:
            prepared = set_to(index)
            tables.append(average(prepared, baseline))

    # The answers came level by level, and go group by group.
    places = np.arange(len(levels) * len(tables[0]["mean"]), dtype=np.uint32)
    order = places.reshape(len(levels), -1).T.ravel()
    columns = {factor: _as_in(frame, factor, levels).gather(places % len(levels))}
    for name in _COLUMNS:
        columns[name] = pl.concat(table[name] for table in tables).gather(order)
    return solution.table_for(prepared.keys, columns, len(levels))


def _levels(specification: Specification, frame: pl.DataFrame, factor: str) -> pl.Series:
    """Those of the fit; or for a numeric predictor or a grouping, the values in `frame`."""
    if not isinstance(factor, str):
        raise TypeError(f"factor must be a column name, got {type(factor).__name__}")
    if factor in specification.by:
        raise ValueError(
            f"factor '{factor}' is a key, and each of its groups has a model of its own; "
            "put it in the formula in place of by="
        )
    predictors = specification.formula.predictors()
    if factor not in predictors:
        raise ValueError(
            f"factor names '{factor}', which is not among the predictors ({listed(predictors)})"
            f"{suggestion(factor, predictors)}"
        )
    if (levels := specification.levels_of(factor)) is not None:
        return levels
    require_columns([factor], frame.columns)
    levels = frame.get_column(factor).alias("").drop_nulls().unique().sort()
    if not 0 < len(levels) <= MAX_TERMS:
        raise ValueError(
            f"factor '{factor}' has {len(levels):,} different values in data, and needs from 1 to "
            f"{MAX_TERMS:,}; give it just the values to compare"
        )
    return levels


def _position(levels: pl.Series, control: object, factor: str) -> int:
    index: int | None = None
    if is_from("pandas", "Interval", control) or is_from("pandas", "Period", control):
        control = label(control)
    with contextlib.suppress(TypeError):
        index = positions(levels, conformed(pl.Series([control]), levels.dtype), factor).item()
    if index is None:
        names = [str(level) for level in levels]
        raise ValueError(
            f"control is {control!r}, but the levels of '{factor}' are {listed(names)}"
        )
    return index


def _as_in(frame: pl.DataFrame, factor: str, levels: pl.Series) -> pl.Series:
    """Levels of text in the dtype that the data has for them, if it can hold them all."""
    if factor not in frame.columns or levels.dtype != pl.String:
        return levels
    dtype = frame.get_column(factor).dtype
    cast = levels.cast(dtype, strict=False) if is_categorical(dtype) else levels
    return levels if cast.has_nulls() else cast
