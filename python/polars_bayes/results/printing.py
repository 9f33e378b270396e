"""Tables as plain text. Polars' own printing is set by global options, which we leave alone."""

from __future__ import annotations

import polars as pl

_MOST_ROWS = 30


def _cell(value: object) -> str:
    if value is None:
        return "null"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def as_text(table: pl.DataFrame) -> str:
    """The table in aligned columns, with the middle of a long one left out."""
    is_long, half = table.height > _MOST_ROWS, _MOST_ROWS // 2
    columns = []
    for series in pl.concat([table.head(half), table.tail(half)]) if is_long else table:
        cells = [_cell(value) for value in series.to_list()]
        cells = [series.name, *cells[:half], *(["..."] if is_long else []), *cells[half:]]
        pad = str.rjust if series.dtype.is_numeric() else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row) for row in zip(*columns, strict=True))
