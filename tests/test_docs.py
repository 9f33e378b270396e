"""The manual's code runs, prints what it shows, and covers the public names."""

import doctest
import re
import runpy

import polars_bayes as pb
import pytest
from support import ROOT

render = runpy.run_path(str(ROOT / "docs" / "render.py"))
each_page = pytest.mark.parametrize("page", render["PAGES"], ids=lambda page: page.name)


@each_page
def test_code_blocks_print_what_is_shown(page):
    results = list(render["run"](page))
    assert len(results) == page.read_text(encoding="utf-8").count("```python")
    for block, output, chart in results:
        assert output == (block["output"] or "")
        assert chart is None or chart.to_dict()


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = [name for name in (*pb.__all__, *dir(pb.Fit)) if not name.startswith("_")]
    assert [name for name in names if f"`{name}" not in reference] == []


@pytest.mark.parametrize(
    "module", [pb.expressions.posteriors, pb.models.linear, pb.compat.bayesrules]
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0
