"""Compares the arms of an experiment."""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from polars_bayes import _keys
from polars_bayes._base.arguments import IntoKeys, key_names, number, probability
from polars_bayes._data.opening import IntoFrame
from polars_bayes._native import decisions
from polars_bayes.decisions.tables import sorted_by_key

MAX_ARMS = 1000


def _is_control(arms: pl.Series, control: object, name: str) -> list[bool]:
    """Which rows are the control, which is matched to the arms as a new key is to a fit's."""
    try:
        first = _keys.positions_among(arms, pl.Series([control]), f"the key '{name}'").item()
    except TypeError:
        first = None
    if first is not None:
        return arms.eq_missing(arms.slice(first, 1)).to_list()
    if arms.is_empty():
        return []
    values, _ = _keys.distinct(arms.to_frame("0"))
    known = ", ".join(map(repr, values.to_series().head(12)))
    raise ValueError(f"control is {control!r}, but column '{name}' has only {known}")


def _segment_starts(sorted_keys: pl.DataFrame, height: int) -> list[int]:
    """The first row of each segment. With no key columns, all `height` rows are one segment."""
    if sorted_keys.width:
        return _keys.ranks(sorted_keys).first_rows.to_list()
    return [0] if height else []


def checked_margin(margin: float | None) -> float | None:
    if margin is not None and not 0 < number(margin, "margin") < math.inf:
        raise ValueError(f"margin must be positive and finite, got {margin!r}")
    return None if margin is None else float(margin)


def compare(
    frame: IntoFrame,
    column: str,
    *,
    arm: str,
    by: IntoKeys = None,
    control: object = None,
    lower_is_better: bool = False,
    level: float = 0.95,
    relative: bool = False,
    margin: float | None = None,
) -> pl.DataFrame:
    """Compares the posteriors in `column` across the values of `arm`, within each segment of `by`.

    Each arm gets `prob_best` and `expected_loss`. Given a `control` arm, each other one also gets
    `prob_beats_control` and the `mean, lower, upper` of itself minus the control.

    `relative` adds `lift, lift_lower, lift_upper`, the median and interval of arm / control - 1.
    They are null where the control's own interval holds zero. `margin` adds `prob_equivalent`, the
    probability that the difference, or with `relative` the lift, is within plus or minus `margin`.

    The arms are taken to be independent. All is found by quadrature, with no Monte Carlo noise.
    """
    options = decisions.CompareOptions(
        bool(lower_is_better), probability(level), bool(relative), checked_margin(margin)
    )
    if control is None and (relative or margin is not None):
        argument = "relative" if relative else "margin"
        raise ValueError(f"{argument} needs control, the arm to measure the others against")
    names = key_names([*key_names(by), arm])
    keys, posteriors = sorted_by_key(frame, column, names)
    arms, segment_keys = keys.to_series(-1), keys.drop(keys.columns[-1])
    bounds = [*_segment_starts(segment_keys, keys.height), keys.height]
    if (most := np.diff(bounds).max(initial=0)) > MAX_ARMS:
        raise ValueError(f"a segment has {most:,} values of arm '{arm}'; the limit is {MAX_ARMS:,}")
    is_control = [False] * keys.height if control is None else _is_control(arms, control, arm)
    results = decisions.compare(posteriors, bounds, is_control, options)
    if control is None:
        results = {name: results[name] for name in ("prob_best", "expected_loss")}
    return _keys.with_keys(keys, names, results)
