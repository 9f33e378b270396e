"""A posterior that is updated row by row and may forget, and the surprise of each new row."""

from __future__ import annotations

import datetime
import math
import re
from numbers import Real
from typing import TypeAlias

import numpy as np
import polars as pl
from polars.plugins import register_plugin_function

from polars_bayes import _native
from polars_bayes._base.arguments import IntoKeys, key_names, probability
from polars_bayes._base.columns import IntoColumn, IntoValue, column, expression, label
from polars_bayes.expressions.model import Model
from polars_bayes.priors.base import Prior

HalfLife: TypeAlias = float | str | datetime.timedelta | np.timedelta64

#: The units of Polars' durations that have one length.
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = rf"(\d+(?:\.\d+)?)({'|'.join(_SECONDS)})"


def running_posterior(
    y: IntoColumn,
    prior: Prior | None = None,
    *,
    by: IntoKeys = None,
    half_life: HalfLife | None = None,
    time: IntoColumn | None = None,
    level: float = 0.95,
    weights: IntoValue | None = None,
    counts: IntoValue | None = None,
    trials: IntoValue | None = None,
    exposure: IntoValue | None = None,
    per: IntoValue | None = None,
) -> pl.Expr:
    """For each row, `posterior` of it and the rows before it in its group. It is named after `y`.

    With `half_life`, a row of age a has `counts` 0.5^(a / half_life); the prior is never forgotten.
    Age is in rows of the group, or in `time`, which must not run backwards there. For dates and
    times, `half_life` is a duration such as "2h". A row with a null changes nothing.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"up": [True, True, False]})
    >>> df.select(pb.running_posterior("up", half_life=1).struct["beta"])["beta"].to_list()
    [0.5, 0.5, 1.5]
    """
    options = {"weights": weights, "counts": counts, "trials": trials, "exposure": exposure}
    return _running(Model.of(y, prior, options, per), by, half_life, time, probability(level))


def surprise(
    y: IntoColumn,
    prior: Prior | None = None,
    *,
    by: IntoKeys = None,
    half_life: HalfLife | None = None,
    time: IntoColumn | None = None,
    weights: IntoValue | None = None,
    counts: IntoValue | None = None,
    trials: IntoValue | None = None,
    exposure: IntoValue | None = None,
    per: IntoValue | None = None,
) -> pl.Expr:
    """Twice the smaller predictive tail of each row, given the rows before it, and at most 1.

    A small value is a surprise: where the model holds, at most 1% of rows are below 0.01. The
    arguments are those of `running_posterior`, and ages are counted from the row that is judged.
    It is null for a row that is dropped, and until there is a posterior.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"y": [10.1, 9.9, 10.0, 10.2, 14.0]})
    >>> df.select(pb.surprise("y") < 0.01)["y"].to_list()
    [None, None, False, False, True]
    """
    options = {"weights": weights, "counts": counts, "trials": trials, "exposure": exposure}
    return _running(Model.of(y, prior, options, per), by, half_life, time, None)


def _running(
    model: Model,
    by: IntoKeys,
    half_life: HalfLife | None,
    time: IntoColumn | None,
    level: float | None,
) -> pl.Expr:
    """The posteriors with intervals of this `level`; or with none, the surprises."""
    keys = [column(name) for name in key_names(by)]
    inputs = list(model.guarded_rows().values())
    prior = model.described(inputs, per_group=False)
    values = [item.expr for item in inputs]
    if time is not None:
        values.append(expression(time, "time"))
    return register_plugin_function(
        plugin_path=_native.LIBRARY,
        function_name="running",
        args=[*(_within(value, keys) for value in values), *map(_stored, keys)],
        kwargs={
            "prior": prior,
            "level": level,
            "inputs": [item.described() for item in inputs],
            "options": list(model.rows)[1:],
            "others": model.others,
            "time": None if time is None else label(time, "time"),
            "half_life": _half_life(half_life, has_time=time is not None),
        },
        use_abs_path=True,
    )


def _stored(key: pl.Expr) -> pl.Expr:
    """A key's physical values. A struct refuses Objects, whose addresses would pass for keys."""
    return pl.struct(key.alias("key")).struct[0].to_physical()


def _within(value: pl.Expr, keys: list[pl.Expr]) -> pl.Expr:
    """`value` as it is in each group, so that `diff` or `first` never reaches into another."""
    is_plain = value.meta.is_column_selection() or value.meta.is_literal()
    return value if is_plain or not keys else value.over(keys)


def _half_life(value: HalfLife | None, *, has_time: bool) -> dict[str, float] | None:
    """The half-life, under the name of its unit."""
    if value is None:
        return None
    unit, amount = "seconds", 0.0
    if isinstance(value, str):
        amount = _seconds(value)
    elif isinstance(value, datetime.timedelta):
        amount = value / datetime.timedelta(seconds=1)
    elif isinstance(value, np.timedelta64):
        amount = value / np.timedelta64(1, "s")
    elif isinstance(value, Real) and not isinstance(value, bool):
        unit, amount = "number", float(value)
    else:
        raise TypeError(f'half_life must be a number or a duration such as "2h", got {value!r}')
    if not amount > 0:
        raise ValueError(f"half_life must be positive, got {value!r}")
    if unit == "seconds" and not has_time:
        raise ValueError(f"half_life={value!r} is a duration, so it needs time=, a column of times")
    return None if amount == math.inf else {unit: float(amount)}


def _seconds(duration: str) -> float:
    if not re.fullmatch(f"(?:{_AMOUNT})+", duration):
        raise ValueError(
            f'half_life must be a duration such as "2h" or "1d12h", in the units '
            f"{', '.join(_SECONDS)}, got {duration!r}; give months and years in days"
        )
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, duration))
