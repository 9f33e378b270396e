"""Reads a whole formula: its responses, its fixed terms and lme4's group terms."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

from polars_bayes.formula.algebra import (
    Expansion,
    Formula,
    GroupTerm,
    Term,
    is_bar,
    names_on_right,
    outside_calls,
)
from polars_bayes.formula.syntax import FormulaError, Node, parse

#: The calls that may wrap a grouping column, and change nothing there.
_AS_FACTOR = ("factor", "as.factor", "C")


class Reading:
    """One formula, where `.` may stand for the columns of `dot`."""

    def __init__(self, text: str, dot: tuple[str, ...]) -> None:
        self.text = text
        self.all_dot = dot
        self.left, self.right = parse(text)
        sides = [self.left, *(bar.children[-1] for bar in _bars(self.right))]
        taken = {node.text for side in sides for node in side.walk() if node.kind == "name"}
        self.dot = [name for name in dot if name not in taken]
        self.idle_powers: list[Node] = []
        self.groupings: dict[frozenset[str], tuple[str, ...]] = {}
        """The order in which each grouping's keys were first written."""

    def error(self, node: Node, problem: str) -> FormulaError:
        return FormulaError.at(self.text, node.position, problem)

    def sum(self, side: Node) -> tuple[Expansion, tuple[Term, ...]]:
        expansion = Expansion(self.text, self.dot)
        terms = expansion.expanded(side)
        self.idle_powers += expansion.idle_powers
        return expansion, terms

    def formula(self) -> Formula:
        fixed, terms = self.sum(self.right)
        group_terms = tuple(term for bar in fixed.bars for term in self.group_terms(bar))
        if not (terms or fixed.intercept or group_terms):
            raise self.error(self.right, "the model has no terms")
        offsets = tuple(fixed.offsets.values())
        formula = Formula(
            self.text, self.all_dot, self.left, fixed.intercept, terms, offsets, group_terms
        )
        self.check_responses(formula)
        return formula

    def check_responses(self, formula: Formula) -> None:
        if formula.has_cbind and not 0 < len(formula.responses) == len(self.left.children):
            raise self.error(self.left, "cbind() needs responses that differ in name")
        responses = {node.spelling() for node in formula.responses.values()}
        for part in formula.sums:
            for first, *others in part.terms:
                if not others and first.spelling() in responses:
                    raise self.error(first, "the response cannot be a term as well")

    def group_terms(self, bar: Node) -> Iterator[GroupTerm]:
        if len(bar.children) > 2:
            raise self.error(bar.children[2], "a group term has one bar, as in (1 + x | g)")
        effects, grouping = bar.children
        varying, terms = self.sum(effects)
        for node in (*varying.bars, *varying.offsets.values()):
            raise self.error(node, "an offset or a group term cannot be inside a group term")
        if not (terms or varying.intercept):
            raise self.error(effects, "nothing varies in this group term")
        _, groupings = self.sum(self.plain_keys(grouping))
        if not groupings:
            raise self.error(grouping, "this leaves no column to group by")
        for nodes in groupings:
            written = tuple(node.text for node in nodes)
            keys = self.groupings.setdefault(frozenset(written), written)
            yield GroupTerm(keys, varying.intercept, terms, bar.operators == ("|",), bar.position)

    def plain_keys(self, node: Node) -> Node:
        """The right of a bar with `factor(g)` as `g`, once it is known to hold only columns."""
        if node.kind == "call" and node.text in _AS_FACTOR and len(node.children) == 1:
            return self.plain_keys(node.children[0])
        if node.kind not in ("name", "chain", "group") or is_bar(node):
            raise self.error(
                node,
                "groups are given by columns, as in (1 | g), (1 | a:b) or (1 | a/b); "
                "add this to the data as a column",
            )
        if node.kind == "name" and node.spelling() == self.left.spelling():
            raise self.error(node, "the response cannot be a grouping as well")
        return node._replace(children=tuple(map(self.plain_keys, node.children)))


def _bars(side: Node) -> Iterator[Node]:
    return filter(is_bar, outside_calls(side))


@functools.lru_cache(maxsize=256)
def _expand(text: str, dot: tuple[str, ...]) -> Formula:
    reading = Reading(text, dot)
    formula = reading.formula()
    for power in reading.idle_powers:
        raise reading.error(
            power,
            f"for a power write I({power.spelling()}); outside I(), ^ crosses terms, and one term "
            "crossed with itself is unchanged",
        )
    return formula


def expand(
    text: str,
    dot: Iterable[str] = (),
    *,
    takes_group_terms: bool = False,
    takes_cbind: bool = False,
) -> Formula:
    """The formula's terms. `.` stands for the columns of `dot` but responses and groupings."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be a string such as 'y ~ x', got {type(text).__name__}")
    has_dot = any(node.kind == "dot" for node in names_on_right(text))
    formula = _expand(text, tuple(dot) if has_dot else ())
    if formula.group_terms and not takes_group_terms:
        bar = next(_bars(parse(text)[1]))
        raise FormulaError.at(
            text,
            bar.position,
            f"a group term such as ({bar.spelling()}) needs lmerb(), or glmerb() for a binary or "
            "count response. For a logical 'or', wrap it in I()",
        )
    if formula.has_cbind and not takes_cbind:
        raise FormulaError.at(
            text, formula.response.position, "this call takes one response; make a call for each"
        )
    return formula
