"""A fit as plain text. Polars' own printing is set by global options, which we leave alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from polars_bayes.results.coefficients import summary
from polars_bayes.results.solution import Solution

_MOST_GROUPS = 5
_MOST_ROWS = 30


def describe(
    solution: Solution,
    call: str,
    statuses: pl.Series,
    more_lines: Sequence[str],
    more_tables: Mapping[str, pl.DataFrame],
) -> str:
    """What was fitted by `call`, how many groups lack answers, and the first groups' summary."""
    specification, groups = solution.specification, solution.model.groups
    size = f"{round(solution.model.n):,} observations"
    if solution.by:
        size += f" in {groups:,} groups by {', '.join(solution.by)}"
    shown = solution
    if groups > _MOST_GROUPS:
        size += f"; the first {_MOST_GROUPS} follow"
        shown = solution.first_groups(_MOST_GROUPS)
    lines = [
        f"{call}: {specification.formula.text}",
        f"prior: {solution.prior}",
        f"{size}; 95% intervals",
    ]
    if baselines := specification.baselines():
        pairs = (f"{factor} = {level}" for factor, level in baselines.items())
        lines.append(f"baselines: {', '.join(pairs)}")
    lines += more_lines
    lines += _status_lines(statuses, is_grouped=bool(solution.by))
    lines.append(_as_text(summary(shown, 0.95)))
    for title, table in more_tables.items():
        lines += [f"{title}:", _as_text(table)]
    return "\n".join(lines)


def _status_lines(statuses: pl.Series, *, is_grouped: bool) -> list[str]:
    """A line that counts the groups that lack some answer, if there are any."""
    failed = statuses.filter(statuses != "ok").value_counts().sort("status")
    if failed.is_empty():
        return []
    if not is_grouped:
        return [f"status: {failed['status'].item()}, so some answers are null"]
    counts = ", ".join(f"{count:,} {status}" for status, count in failed.rows())
    total = failed["count"].sum()
    return [f"{total:,} of {len(statuses):,} groups lack some answers ({counts}); see status()"]


def _cell(value: object) -> str:
    if value is None:
        return "null"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _as_text(table: pl.DataFrame) -> str:
    """The table in aligned columns, with the middle of a long one left out."""
    is_long, half = table.height > _MOST_ROWS, _MOST_ROWS // 2
    if is_long:
        table = pl.concat([table.head(half), table.tail(half)])
    columns = []
    for series in table:
        cells = [series.name, *map(_cell, series.to_list())]
        if is_long:
            cells.insert(1 + half, "...")
        pad = str.rjust if series.dtype.is_numeric() else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row) for row in zip(*columns, strict=True))
