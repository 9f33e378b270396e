"""Whole-frame questions about a posterior column: comparing arms, and drawing from it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_bayes import _core, _keys
from polars_bayes._base.arguments import (
    IntoKeys,
    Seed,
    draw_count,
    key_names,
    probability,
    seed_value,
)
from polars_bayes._data.opening import IntoFrame, collected

MAX_ARMS = 1000


def _sorted_by_key(
    frame: IntoFrame, column: str, by: Sequence[str]
) -> tuple[pl.DataFrame, pl.Series]:
    """The keys, which must be distinct, and the posteriors in their order."""
    if not isinstance(column, str):
        raise TypeError(f"column must be a column name, got {type(column).__name__}")
    table = collected(frame, [*by, column], "frame")
    keys, posteriors = _keys.keys_of(table, by), table.get_column(column)
    if not by:
        if table.height > 1:
            raise ValueError(f"by must name the columns that tell the {table.height} rows apart")
        return keys, posteriors
    ids, order = _keys.ranks(keys)
    if len(order) < keys.height:
        key = dict(zip(by, keys.row(ids.is_duplicated().arg_true()[0]), strict=True))
        raise ValueError(f"more than one row has {key}; name every key in by")
    return _keys.gathered(keys, order), posteriors.alias("").gather(order).alias(column)


def sample(
    frame: IntoFrame, column: str, n: int, *, by: IntoKeys = None, seed: Seed = None
) -> pl.DataFrame:
    """`n` draws from each posterior in `column`, beside its keys and sorted by them.

    A group's draws depend on the seed and its own key, and not on the other rows or their order.
    """
    names = key_names(by)
    keys, posteriors = _sorted_by_key(frame, column, names)
    count = draw_count(n, len(posteriors) * (1 + 2 * len(names)))
    draws = _core.sample_column(posteriors, count, seed_value(seed), _keys.for_streams(keys))
    return _keys.with_keys(keys, names, [draws.alias(column)], count)


def _is_control(arms: pl.Series, control: object, name: str) -> list[bool]:
    """Which rows are the control, which is matched to the arms as a new key is to a fit's."""
    values, ids = _keys.distinct(arms.to_frame("0"))
    try:
        place = _keys.positions_in(values, pl.Series("0", [control]).to_frame(), [name]).item()
    except TypeError:
        place = None
    if place is None and len(arms):
        known = ", ".join(map(repr, values.to_series().head(12)))
        raise ValueError(f"control is {control!r}, but column '{name}' has only {known}")
    is_control: list[bool] = (ids == place).tolist()
    return is_control


def compare(
    frame: IntoFrame,
    column: str,
    *,
    arm: str,
    by: IntoKeys = None,
    control: object = None,
    lower_is_better: bool = False,
    level: float = 0.95,
) -> pl.DataFrame:
    """Compares the posteriors in `column` across the values of `arm`, within each segment of `by`.

    Each arm gets `prob_best` and `expected_loss`. Given a `control` arm, each other one also gets
    `prob_beats_control` and the `mean, lower, upper` of itself minus the control. All are found by
    quadrature, so there is no Monte Carlo noise.
    """
    names = key_names([*key_names(by), arm])
    keys, posteriors = _sorted_by_key(frame, column, names)
    arms, segment_keys = keys.to_series(-1), keys.drop(keys.columns[-1])
    starts = _keys.ranks(segment_keys)[1].to_list() if len(names) > 1 else [0][: keys.height]
    bounds = [*starts, keys.height]
    if (most := np.diff(bounds).max(initial=0)) > MAX_ARMS:
        raise ValueError(f"a segment has {most:,} values of arm '{arm}'; the limit is {MAX_ARMS:,}")
    is_control = [False] * keys.height if control is None else _is_control(arms, control, arm)
    results = _core.compare(
        posteriors, bounds, is_control, bool(lower_is_better), probability(level)
    )
    return _keys.with_keys(keys, names, results[: 2 if control is None else None])
