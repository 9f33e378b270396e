"""Runs the code blocks of the manual, and rewrites the outputs and charts shown after them."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"```python\n(?P<code>.*?)```\n(?:```text\n(?P<output>.*?)```\n)?(?:\n!\[[^\n]*\]\((?P<image>[^)]*)\))?",
    re.DOTALL,
)
STYLE: dict[str, Any] = {
    "float_precision": 3,
    "tbl_hide_dataframe_shape": True,
    "tbl_hide_column_data_types": True,
    "tbl_cols": 12,
    "tbl_width_chars": 120,
}


class Result(NamedTuple):
    block: re.Match[str]
    output: str
    chart: Any


def run(page: Path) -> Iterator[Result]:
    """Each block in turn, in one namespace, from the root of the repository."""
    namespace: dict[str, Any] = {}
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        with (
            contextlib.chdir(ROOT),
            pl.Config(**STYLE),
            contextlib.redirect_stdout(io.StringIO()) as output,
        ):
            exec(compile(block["code"], str(page), "exec"), namespace)
        yield Result(block, output.getvalue(), namespace.pop("chart", None))


def main() -> None:
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for block, output, chart in reversed(list(run(page))):
            if block["output"] is not None:
                text = text[: block.start("output")] + output + text[block.end("output") :]
            if block["image"] and chart is not None:
                chart.save(page.parent / block["image"], scale_factor=1.3)
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
