"""Responses that are fitted separately, as one more key: the last, in the formula's order."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.terms import RESPONSE


def with_responses(keys: pl.DataFrame, responses: tuple[str, ...]) -> pl.DataFrame:
    """Each of the `keys` once for each response."""
    count = keys.height if keys.width else 1
    names = _keys.cycled(str(keys.width), responses, count)
    if not keys.width:
        return names.to_frame()
    rows = np.repeat(np.arange(count, dtype=np.uint32), len(responses))
    return _keys.gathered(keys, pl.Series(rows)).with_columns(names)


def stacked_rows(rows: _native.NewRows, responses: int) -> _native.NewRows:
    """All the rows for the first response, then all for the second, and so on."""
    columns = [pl.concat([series] * responses) for series in rows.columns]
    places = rows.spec["responses"]
    if places:
        columns[places[0]] = pl.concat(rows.columns[place].cast(pl.Float64) for place in places)
    groups = np.zeros(rows.height, np.uint32) if rows.groups is None else rows.groups.to_numpy()
    groups = np.add.outer(np.arange(responses, dtype=np.uint32), groups * np.uint32(responses))
    spec = rows.spec | {"responses": places[:1]}
    return _native.NewRows(spec, columns, rows.height * responses, pl.Series(groups.ravel()))


def row_table(columns: _native.Table, responses: tuple[str, ...]) -> pl.DataFrame:
    """Answers for new rows, after the name of each one's response if they were stacked."""
    table = pl.DataFrame(
        [own if own.name == name else own.alias(name) for name, own in columns.items()]
    )
    if not responses:
        return table
    which = np.repeat(np.arange(len(responses), dtype=np.uint32), table.height // len(responses))
    return table.insert_column(0, pl.Series(RESPONSE, responses).gather(which))
