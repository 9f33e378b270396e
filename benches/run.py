"""Runs the benchmarks, the large ones in fresh processes, and prints tables of ratios."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

import harness
import survey  # noqa: F401 (importing it registers every case)
from harness import CASES, QUICK_ROWS
from report import target_table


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
        print(json.dumps(harness.run(case.build(case.rows), 0.5)))
        return

    table, results = None, []
    for index, case in enumerate(CASES):
        if not re.search(arguments.pattern, f"{case.table}: {case.name}: {case.rows}"):
            continue
        rows = case.rows
        if arguments.quick:
            if case.table.startswith("Survey") and rows > QUICK_ROWS:
                continue
            rows = min(rows, case.quick_rows)
            result = harness.run(case.build(rows), 0.03)
        elif case.table.startswith("Survey") and rows <= QUICK_ROWS:
            result = harness.run(case.build(rows), 0.15)
        else:
            command = [sys.executable, __file__, "--case", str(index)]
            result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        results.append(
            {"table": case.table, "name": case.name, "rows": rows, "target": case.target, **result}
        )
        lines = target_table(results[-1:])
        print(
            *(lines[-1:] if case.table == table else ["", f"## {case.table}", "", *lines]),
            sep="\n",
            flush=True,
        )
        table = case.table
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
