"""A fit as text or HTML. Polars' own printing is set by global options, which we leave alone."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_bayes.results.coefficients import summary
from polars_bayes.results.solution import Solution

_MOST_GROUPS = 5
_MOST_ROWS = 30


class Printout(NamedTuple):
    lines: list[str]
    tables: dict[str, pl.DataFrame]
    """By title. The summary has none."""

    def text(self) -> str:
        parts = list(self.lines)
        for title, table in self.tables.items():
            parts += [f"{title}:", _as_text(table)] if title else [_as_text(table)]
        return "\n".join(parts)

    def html(self) -> str:
        head = "<br>".join(map(html.escape, self.lines))
        tables = "".join(_as_html(table, title) for title, table in self.tables.items())
        # The classes keep a notebook from reading the dollar signs in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{head}</p>{tables}</div>'


def describe(
    solution: Solution,
    call: str,
    statuses: pl.Series,
    more_lines: Sequence[str],
    more_tables: Mapping[str, pl.DataFrame],
) -> Printout:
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
    return Printout(lines, {"": summary(shown, 0.95), **more_tables})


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


def _cells(series: pl.Series) -> list[str]:
    """A column's name and values, with the middle of a long one left out."""
    if len(series) <= _MOST_ROWS:
        return [series.name, *map(_cell, series.to_list())]
    half = _MOST_ROWS // 2
    first, last = series.head(half).to_list(), series.tail(half).to_list()
    return [series.name, *map(_cell, first), "...", *map(_cell, last)]


def _as_text(table: pl.DataFrame) -> str:
    columns = []
    for series in table:
        cells = _cells(series)
        pad = str.rjust if series.dtype.is_numeric() else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row) for row in zip(*columns, strict=True))


def _as_html(table: pl.DataFrame, title: str) -> str:
    sides = ["right" if dtype.is_numeric() else "left" for dtype in table.dtypes]

    def row(tag: str, cells: Sequence[str]) -> str:
        tagged = (
            f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    names, *rows = zip(*map(_cells, table), strict=True)
    caption = f"<caption>{html.escape(title)}</caption>" if title else ""
    body = "".join(row("td", cells) for cells in rows)
    return f"<table>{caption}<thead>{row('th', names)}</thead><tbody>{body}</tbody></table>"
