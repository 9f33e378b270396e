"""Runs the benchmarks, each in a fresh process, and prints Markdown tables of ratios."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import harness
import survey  # noqa: F401
from harness import CASES, Case

QUICK_ROWS = 200_000


def duration(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def line(case: Case, rows: int, result: dict[str, Any]) -> str:
    ours, best = result["seconds"], result["peer"]
    ratio = result["peers"][best] / ours if best else None
    is_missed = ratio is not None and ratio < (case.target or 1)
    times = sorted(result["peers"].items(), key=lambda item: (item[0] != best, item[1]))
    cells = [
        case.name,
        f"{rows:,}",
        duration(ours),
        f"{result['peak_mb']:.0f}",
        "; ".join(f"{name} {duration(seconds)}" for name, seconds in times),
        "" if ratio is None else f"**{ratio:.2f}**" if is_missed else f"{ratio:.2f}",
        f"{case.target:.3g}" if case.target else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for 'table: name: rows'")
    parser.add_argument(
        "--quick", action="store_true", help=f"at most {QUICK_ROWS:,} rows, in one process"
    )
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--case", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case is not None:
        case = CASES[arguments.case]
        print(json.dumps(harness.run(case.build(case.rows), 0.3)))
        return

    table, results = None, []
    for index, case in enumerate(CASES):
        if not re.search(arguments.pattern, f"{case.table}: {case.name}: {case.rows}"):
            continue
        rows = case.rows
        if arguments.quick:
            if case.table.startswith("Survey") and rows > QUICK_ROWS:
                continue
            rows = rows // 50 if case.table.startswith("Draws") else min(rows, QUICK_ROWS)
            result = harness.run(case.build(rows), 0.03)
        else:
            command = [sys.executable, __file__, "--case", str(index)]
            result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        if case.table != table:
            table = case.table
            print(f"\n### {table}\n\n| Work | Rows | Time | Peak MB | Peers | Ratio | Target |")
            print("|---|--:|--:|--:|---|--:|--:|")
        print(line(case, rows, result), flush=True)
        results.append(
            {"table": table, "name": case.name, "rows": rows, "target": case.target, **result}
        )
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
