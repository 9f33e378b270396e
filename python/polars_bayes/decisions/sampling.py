"""Draws from a column of posteriors."""

from __future__ import annotations

import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._base.draws import Seed, draw_count, draw_index, seed_value
from polars_bayes._data.opening import IntoFrame
from polars_bayes.decisions.tables import sorted_by_key


def sample(
    frame: IntoFrame,
    column: str,
    n: int,
    *,
    by: IntoKeys = None,
    seed: Seed = None,
    index: bool = False,
) -> pl.DataFrame:
    """`n` draws from each posterior in `column`, beside its keys and sorted by them.

    A group's draws depend on the seed and its own key, and not on the other rows or their order.
    With `index`, a column `draw` numbers them within each group, so that they can be pivoted.
    """
    names = key_names(by)
    keys, posteriors = sorted_by_key(frame, column, names)
    count = draw_count(n, len(posteriors) * (1 + bool(index) + 2 * len(names)))
    draws = _native.sample_column(posteriors, count, seed_value(seed), _keys.for_streams(keys))
    columns = {column: draws}
    if index:
        if column == "draw":
            raise ValueError("index=True adds a column 'draw'; rename the column of posteriors")
        columns = {"draw": draw_index(count, len(posteriors)), **columns}
    return _keys.with_keys(keys, names, columns, count)
