"""Solves many groups in parts, so that a slow fit can show its progress."""

from __future__ import annotations

import time

import polars as pl

from polars_bayes._data.progress import PROGRESS_DELAY, progress
from polars_bayes._native.glm import GlmModel

_PARTS = 64

#: A part of fewer groups would leave threads idle.
_SMALLEST_PART = 32


def solve_with_progress(model: GlmModel) -> None:
    """If the first part shows that all will be quick, the rest is left to the next question."""
    groups = model.groups
    size = max(groups // _PARTS, _SMALLEST_PART)
    if groups < 2 * size:
        return
    started = time.monotonic()
    with progress("groups", groups, name="glmb") as advance:
        for start in range(0, groups, size):
            part = pl.int_range(start, min(start + size, groups), dtype=pl.UInt32, eager=True)
            model.take(part).statuses()
            if start == 0 and (time.monotonic() - started) * groups / size < PROGRESS_DELAY:
                return
            advance(len(part))
