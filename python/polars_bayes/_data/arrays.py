"""Lists and NumPy arrays as columns, with the values that pandas takes for missing as null."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

#: For each of NumPy's units of time that Polars lacks, the nearest that it has.
_TIME_UNITS = dict.fromkeys(("Y", "M", "W"), "D") | {
    **dict.fromkeys(("h", "m", "s"), "ms"),
    **dict.fromkeys(("ps", "fs", "as"), "ns"),
}


def from_array(values: Any) -> pl.Series:
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        values = _in_known_unit(values)
    series = pl.Series(values, nan_to_null=True)
    if np.ma.is_masked(values):
        return pl.select(pl.when(~pl.Series(values.mask)).then(series)).to_series()
    return series


def _in_known_unit(times: Any) -> Any:
    unit, _ = np.datetime_data(times.dtype)
    unit = _TIME_UNITS.get(unit, unit)
    if times.dtype.kind == "m" and unit == "D":
        unit = "ms"
    # A month or a year is no fixed length of time, which "same_kind" refuses.
    return times.astype(f"{times.dtype.kind}8[{unit}]", casting="same_kind", copy=False)


def from_list(values: Sequence[Any]) -> pl.Series:
    try:
        series = pl.Series(values)
    except (TypeError, pl.exceptions.InvalidOperationError):
        return _from_mixed(values)
    if series.dtype == pl.Object:
        return _from_mixed(values)
    if not series.dtype.is_float():
        return series
    # After a NaN or any other float, Polars reads integers as floats, which may round them.
    is_exact = series.dtype == pl.Float64 and not (np.abs(series.to_numpy()) >= 2**53).any()
    return series.fill_nan(None) if is_exact else _from_mixed(values)


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return type(value).__name__ in ("NAType", "NaTType")


def _from_mixed(values: Sequence[Any]) -> pl.Series:
    """Polars takes the type from the first value, and so misreads [1, 2.5] and ["a", nan]."""
    present: list[Any] = [None if _is_missing(value) else value for value in values]
    kinds = set(map(type, present)) - {type(None)}
    if len(kinds) < 2 or not all(issubclass(kind, Real) for kind in kinds):
        return pl.Series(present)
    integers = {int(value) for value in present if isinstance(value, Integral)}
    if all(abs(value) < 2**53 for value in integers):
        return pl.Series(present, dtype=pl.Float64)
    if all(value is None or float(value).is_integer() for value in present):
        return pl.Series([None if value is None else int(value) for value in present])
    if len(set(map(float, integers))) < len(integers):
        raise TypeError("it mixes fractions with integers that are too large for a float")
    return pl.Series(present, dtype=pl.Float64)
