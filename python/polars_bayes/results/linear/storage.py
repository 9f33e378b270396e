"""A linear model's statistics as the table of a saved file, and back."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.terms import RESPONSE
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.groups import Groups
from polars_bayes.results.responses import with_responses

# The table's columns, after the keys.
_N = "n"
_LOG_WEIGHTS = "(log weights)"
_ORIGIN = "(origin)"
_TRIANGLE = "(factor)"
_LOW = "(factor low)"


def _triangle_size(terms: int) -> int:
    """The values in a packed triangle with a column for each term and one for the response."""
    return (terms + 1) * (terms + 2) // 2


def to_table(specification: Specification, groups: Groups) -> pl.DataFrame:
    parts = groups.stats.parts()
    width = len(specification.terms)
    size = _triangle_size(width)
    records = parts.records.reshape(-1, width + size)
    low_part_of_group = pl.repeat(None, len(records), dtype=pl.UInt32, eager=True)
    low_part_of_group.scatter(parts.precise_groups, np.arange(len(parts.precise_groups)))
    low_parts = pl.Series(_LOW, parts.low_parts.reshape(-1, size))
    arrays = pl.DataFrame({_ORIGIN: records[:, :width], _TRIANGLE: records[:, width:]})
    table = arrays.select(
        pl.Series(_N, parts.n),
        pl.Series(_LOG_WEIGHTS, parts.log_weights),
        pl.all().arr.to_list(),
        pl.lit(low_parts).arr.to_list().gather(low_part_of_group),
    )
    keys, by = groups.keys, specification.by
    if specification.separates_responses:
        keys, by = with_responses(keys, specification.responses), (*by, RESPONSE)
    return _keys.with_keys(keys, by, table.to_dict())


def from_table(specification: Specification, table: pl.DataFrame) -> Groups:
    by, formula = specification.by, specification.formula
    width = len(specification.terms)
    size = _triangle_size(width)

    def matrix(lists: pl.Series, length: int) -> _native.Floats:
        return lists.list.to_array(length).to_numpy().reshape(-1, length)

    records = np.hstack([matrix(table[_ORIGIN], width), matrix(table[_TRIANGLE], size)])
    parts = _native.StatsParts(
        records=records.ravel(),
        n=table[_N].to_numpy(),
        log_weights=table[_LOG_WEIGHTS].to_numpy(),
        precise_groups=table[_LOW].is_not_null().arg_true().to_numpy(),
        low_parts=matrix(table[_LOW].drop_nulls(), size).ravel(),
    )
    stats = _native.Stats.from_parts(parts, terms=width, intercept=formula.intercept)
    keys, responses = _keys.keys_of(table, by), len(specification.responses)
    if responses > 1:
        keys = keys.gather_every(responses)
    if stats.groups != responses * (keys.height if by else 1):
        raise ValueError("a fit has one row for each key and response")
    return Groups(keys, stats)
