"""Rewrites the tables and chart of docs/performance.md from the output of `run.py --json`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import polars as pl

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
MARK = "<!-- The rest is written by benches/report.py. -->"


def duration(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def ratio(result: dict[str, Any]) -> float | None:
    return result["peer"] and result["peers"][result["peer"]] / result["seconds"]


def marked(result: dict[str, Any]) -> str:
    value = ratio(result)
    text = "" if value is None else f"{value:.2f}" if value < 10 else f"{value:.0f}"
    return f"**{text}**" if value and value < (result["target"] or 1) else text


def target_table(results: list[dict[str, Any]]) -> list[str]:
    lines = [
        "| Work | Rows | Time | Peak MB | Peers | Ratio | Target |",
        "|---|--:|--:|--:|---|--:|--:|",
    ]
    for own in results:
        rivals = sorted(own["peers"].items(), key=lambda item: (item[0] != own["peer"], item[1]))
        cells = [
            own["name"],
            f"{own['rows']:,}",
            duration(own["seconds"]),
            f"{own['peak_mb']:.0f}",
            "; ".join(f"{name} {duration(seconds)}" for name, seconds in rivals),
            marked(own),
            f"{own['target']:.3g}" if own["target"] else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def survey_table(results: list[dict[str, Any]]) -> list[str]:
    lines = ["| Work | Peer | Small | Medium | Large | Peak MB |", "|---|---|--:|--:|--:|--:|"]
    for name in dict.fromkeys(own["name"] for own in results):
        sizes = [own for own in results if own["name"] == name]
        cells = [f"{duration(own['seconds'])}, {marked(own)}".rstrip(", ") for own in sizes]
        if len(cells) == 1:
            cells = [*cells, "", ""] if sizes[0]["rows"] < 100_000 else ["", *cells, ""]
        peer, peak = sizes[-1]["peer"] or "", sizes[-1]["peak_mb"]
        lines.append(f"| {name} | {peer} | {' | '.join(cells)} | {max(peak, 0):.0f} |")
    return lines


def chart(results: list[dict[str, Any]]) -> Any:
    import altair as alt

    rows = [
        {"work": own["name"].replace("`", ""), "ratio": ratio(own), "target": own["target"]}
        for own in results
        if own["target"]
    ]
    base = alt.Chart(pl.DataFrame(rows, infer_schema_length=None), width=420, height=alt.Step(13))
    base = base.encode(
        alt.Y("work:N", sort=None, title=None, axis=alt.Axis(labelLimit=330, grid=True))
    )
    x = alt.X(
        "ratio:Q",
        scale=alt.Scale(type="log", domain=[0.5, 6000], nice=False),
        axis=alt.Axis(values=[1, 2, 5, 10, 100, 1000]),
        title="times faster than the best peer (tick: target)",
    )
    colour = alt.condition(
        "datum.ratio >= datum.target", alt.value("#007a5e"), alt.value("#d55e00")
    )
    return base.mark_circle(size=55, opacity=1).encode(x, color=colour) + base.mark_tick(
        color="black"
    ).encode(x="target:Q")


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_text())
    lines = [PAGE.read_text().partition(MARK)[0] + MARK]
    for table in dict.fromkeys(own["table"] for own in results):
        write = survey_table if table.startswith("Survey") else target_table
        lines += ["", f"## {table}", "", *write([own for own in results if own["table"] == table])]
    PAGE.write_text("\n".join(lines) + "\n")
    chart(results).save(PAGE.parent / "images" / "performance.png", scale_factor=1.3)


if __name__ == "__main__":
    main()
