"""What `factor()`, `C()` and `relevel()` ask for: the levels, the baseline and the contrasts."""

from __future__ import annotations

import contextlib

import polars as pl

from polars_bayes.formula.algebra import MAX_TERMS
from polars_bayes.formula.levels import Level, Levels, conformed, positions
from polars_bayes.formula.syntax import BOOLEANS, FormulaError, Node, bind, is_number, operand

_PARAMETERS = {
    "C": ("x", "contrast", "levels", "base", "ref"),
    "as.factor": ("x", "ref"),
    "factor": ("x", "ref", "levels"),
    "relevel": ("x", "ref"),
}
FACTOR_FUNCTIONS = tuple(_PARAMETERS)

_TREATMENT = ("Treatment", "contr.treatment", "treatment")
_SUM = ("Sum", "contr.sum", "sum")
_OTHER_CONTRASTS = ("Diff", "Helmert", "Poly", "contr.SAS", "contr.helmert", "contr.poly")


class FactorCall:
    """A factor as the formula `text` writes it. Only a new fit reads its arguments."""

    def __init__(self, text: str, node: Node) -> None:
        self.text = text
        self.key = node.spelling()
        self.calls: list[Node] = []
        """From the innermost out; empty for a bare column or comparison."""
        while node.kind == "call" and node.text in _PARAMETERS:
            self.calls.insert(0, node)
            node = operand(text, node)
        self.source = node
        self.column = node.text if node.kind == "name" else None

    def error(self, node: Node, problem: str) -> FormulaError:
        return FormulaError.at(self.text, node.position, problem)

    def arguments(self, call: Node) -> dict[str, Node]:
        given = bind(self.text, call, *_PARAMETERS[call.text])
        if call.text == "factor" and "ref" in given and _is_list(given["ref"]):
            # The second argument of R's factor() is its levels.
            return bind(self.text, call, "x", "levels", "ref")
        return given

    def listed_levels(self) -> list[Level] | None:
        lists = [own["levels"] for own in map(self.arguments, self.calls) if "levels" in own]
        if not lists:
            return None
        if not _is_list(node := lists[-1]):
            raise self.error(node, 'levels must be a list, such as c("a", "b")')
        values = list(map(self.literal, node.children))
        if node.kind == "call":
            return values
        first, last = values
        if not (isinstance(first, int) and isinstance(last, int) and abs(last - first) < MAX_TERMS):
            raise self.error(node, f"expected a range of up to {MAX_TERMS:,} whole numbers")
        step = 1 if first <= last else -1
        return list(range(first, last + step, step))

    def literal(self, node: Node) -> Level:
        if node.kind == "string":
            return node.text
        if node.kind == "name" and node.text in BOOLEANS:
            return BOOLEANS[node.text]
        if not is_number(node):
            raise self.error(node, "expected a number, or text in quotes")
        text = node.spelling()
        return int(text) if text.lstrip("+-").isdigit() and len(text) < 38 else float(text)

    def arranged(self, levels: Levels) -> Levels:
        """`levels` with the baseline and the contrasts that the calls ask for."""
        for call in self.calls:
            given = self.arguments(call)
            if (choice := given.get("contrast")) is not None:
                levels = self.contrasted(levels, choice)
            if (choice := given.get("ref")) is not None:
                if call.text == "relevel" and is_number(choice):
                    raise self.ambiguous(levels, choice)
                levels = (
                    self.contrasted(levels, choice)
                    if choice.kind == "call"
                    else self.rebased(levels, choice)
                )
            if (choice := given.get("base")) is not None:
                levels = levels.starting_with(self.index(levels, choice))
        return levels

    def contrasted(self, levels: Levels, choice: Node) -> Levels:
        """`choice` names contrasts, or else a baseline."""
        is_level = choice.kind == "string" and choice.text in levels.names()
        if is_level or (
            choice.kind != "call" and choice.text not in (*_TREATMENT, *_SUM, *_OTHER_CONTRASTS)
        ):
            return self.rebased(levels, choice)
        if choice.text not in (*_TREATMENT, *_SUM):
            raise self.error(choice, "the contrasts must be contr.treatment or contr.sum")
        parameters = {
            "Treatment": ["reference"],
            "contr.treatment": ["n", "base"],
            "contr.sum": ["n"],
        }
        given = bind(self.text, choice, *parameters.get(choice.text, []))
        if "n" in given and self.literal(given["n"]) != len(levels.values):
            raise self.error(given["n"], f"the factor has {len(levels.values)} levels")
        if "reference" in given:
            levels = self.rebased(levels, given["reference"])
        if "base" in given:
            levels = levels.starting_with(self.index(levels, given["base"]))
        return levels._replace(sum_to_zero=choice.text in _SUM)

    def index(self, levels: Levels, node: Node) -> int:
        position = self.literal(node)
        if position not in range(1, len(levels.values) + 1):
            raise self.error(node, f"base is a position, from 1 to {len(levels.values)}")
        return int(position) - 1

    def rebased(self, levels: Levels, node: Node) -> Levels:
        """`levels`, starting with the one that `node` names or equals."""
        names = levels.names()
        if node.kind in ("string", "name") and node.text in names:
            return levels.starting_with(names.index(node.text))
        value = (
            node.text if node.kind == "name" and node.text not in BOOLEANS else self.literal(node)
        )
        known, index = levels.series(), None
        with contextlib.suppress(TypeError):
            index = positions(known, conformed(pl.Series([value]), known.dtype), self.key).item()
        if index is None:
            raise self.error(
                node, f"the baseline must be one of the levels: {', '.join(names[:12])}"
            )
        return levels.starting_with(index)

    def ambiguous(self, levels: Levels, node: Node) -> FormulaError:
        number, names = self.literal(node), levels.names()
        is_position = number in range(1, len(names) + 1)
        other = names[int(number) - 1] if is_position else "its name"
        return self.error(
            node,
            f'a bare number is ambiguous in relevel(): write ref="{number}" for the level named '
            f'{number}, or ref="{other}" for the level in position {number}, which is what R means',
        )


def _is_list(node: Node) -> bool:
    return (node.kind == "call" and node.text == "c") or node.operators == (":",)
