"""Numbers for keys."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from polars_bayes import _core


class Numbering(NamedTuple):
    """A number for each distinct key."""

    ids: pl.Series
    """The number of each row's key."""
    first_rows: pl.Series
    """The first row that has each number."""


def number_keys(columns: list[pl.Series]) -> Numbering:
    """Numbers the keys in order of appearance."""
    return Numbering(**_core.number_keys(columns))


def distinct_keys(columns: list[pl.Series]) -> Numbering:
    """Numbers the keys in ascending order."""
    return Numbering(**_core.distinct_keys(columns))
