"""Writes docs/benchmarks.md, and the figures of docs/performance.md, from `run.py --json`."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

import polars as pl

DOCS = Path(__file__).parents[1] / "docs"
START, END = "<!-- benches/report.py writes this table. -->", "<!-- End of the table. -->"

HEAD = """# Every benchmark

`benches/report.py` writes this page. [Performance](performance.md) has the method, and says why
we lose where we do. A ratio is the best peer's time over ours, and **bold** marks a missed target,
or a loss where there is none. A cell of a survey is our time and the ratio."""

#: The rows of the table of targets. A case goes in the first whose pattern is in its "table: name:
#: target", or else in a row of its own.
ROWS = {
    "`posterior_by` of 8 columns": "8 columns",
    "`posterior_by` and `y ~ 1`: dense keys, up to 100,000 groups": "^Grouped.*: 3$",
    "the same, sorted keys": "^Grouped.*sorted",
    "the same, other keys in 1M groups": "^Grouped.*1,000,000",
    "the same, other keys in fewer groups": "^Grouped",
    "`posterior`, known sigma": "known sigma",
    "`posterior`, t intervals": "t intervals",
    "`posterior`, a learned prior": "a learned prior",
    "`posterior`, Beta intervals": "Beta intervals.*groups: ",
    "`posterior`, Beta or Gamma groups that all differ": "all differ",
    "`running_posterior` and `surprise`": "^Running",
    "`lmb`, by group or on 5M rows": "`lmb`, ",
    "`lmb` on 272 rows": "Old Faithful",
    "`coefficients`, 1,000 groups": "`coefficients`.* 1,000 ",
    "`coefficients`, 100,000 groups": "`coefficients`",
    "`rlmb`": "`rlmb`",
    "`glmb`, 1,000 groups": "groups of 2,000 rows",
    "`glmb`, 100,000 groups": "groups of 20 rows",
    "`glmb`, one large model": "`glmb`, ",
    "`glmb` and 10,000 draws": "`glmb` and",
    "`lmerb`, crossed": "InstEval|flights by",
    "`lmerb`, a slope in 100,000 groups": "a slope in",
    "`lmerb`, nested": "nested in",
    "`glmerb`": "glmerb",
    "`learn_prior`": "`learn_prior`",
    "`compare`, against 1,000 draws": "against 1,000",
    "`compare`, against 20,000 draws": "`compare`",
    "`rank`": "`rank`",
}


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
    lines = ["| Work | Peer | Small | Large | Peak MB |", "|---|---|--:|--:|--:|"]
    for name in dict.fromkeys(own["name"] for own in results):
        sizes = [own for own in results if own["name"] == name]
        cells = [f"{duration(own['seconds'])}, {marked(own)}".rstrip(", ") for own in sizes]
        if len(cells) == 1:
            cells.append("")
        peer, peak = sizes[-1]["peer"] or "", sizes[-1]["peak_mb"]
        lines.append(f"| {name} | {peer} | {' | '.join(cells)} | {max(peak, 0):.0f} |")
    return lines


def by_target(results: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """The cases that have a target, by the row that they belong to."""
    rows: dict[str, list[dict[str, Any]]] = {title: [] for title in ROWS}
    for own in filter(lambda own: own["target"], results):
        label = f"{own['table']}: {own['name']}: {own['target']:g}"
        titles = (title for title, pattern in ROWS.items() if re.search(pattern, label))
        rows.setdefault(next(titles, own["name"]), []).append(own)
    return {title: cases for title, cases in rows.items() if cases}


def summary_table(results: list[dict[str, Any]]) -> list[str]:
    lines = ["| Work | Best peer | Ratio | Target | Cases that meet it |", "|---|---|--:|--:|--:|"]
    for title, cases in by_target(results).items():
        ordered = sorted(cases, key=ratio)
        ratios = " to ".join(dict.fromkeys([marked(ordered[0]), marked(ordered[-1])]))
        peers = "; ".join(dict.fromkeys(own["peer"] for own in cases))
        met = sum(ratio(own) >= own["target"] for own in cases)
        lines.append(
            f"| {title} | {peers} | {ratios} | {cases[0]['target']:.3g} | {met} of {len(cases)} |"
        )
    return lines


def chart(results: list[dict[str, Any]]) -> Any:
    import altair as alt

    rows = [
        {"work": title.replace("`", ""), "ratio": ratio(own), "target": own["target"]}
        for title, cases in by_target(results).items()
        for own in cases
    ]
    base = alt.Chart(pl.DataFrame(rows, infer_schema_length=None), width=420, height=alt.Step(16))
    base = base.encode(
        alt.Y("work:N", sort=None, title=None, axis=alt.Axis(labelLimit=400, grid=True))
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
    return base.mark_circle(size=55, opacity=0.7).encode(x, color=colour) + base.mark_tick(
        color="black"
    ).encode(x="target:Q")


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_text())
    lines = [HEAD]
    for table in dict.fromkeys(own["table"] for own in results):
        write = survey_table if table.startswith("Survey") else target_table
        lines += ["", f"## {table}", "", *write([own for own in results if own["table"] == table])]
    (DOCS / "benchmarks.md").write_text("\n".join(lines) + "\n")
    page = DOCS / "performance.md"
    before, after = page.read_text().partition(START)[0], page.read_text().partition(END)[2]
    page.write_text("\n".join([before + START, "", *summary_table(results), "", END + after]))
    chart(results).save(DOCS / "images" / "performance.png", scale_factor=1.3)


if __name__ == "__main__":
    main()
