"""Expands the right side of a formula into terms, in R's order."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from polars_bayes.formula.syntax import OR, FormulaError, Node, parse

MAX_TERMS = 1000
_MAX_PRODUCTS = 2_000_000

#: An ordered set of terms, each a bit mask of its variables.
_Terms: TypeAlias = dict[int, None]


class Formula(NamedTuple):
    text: str
    dot: tuple[str, ...]
    """The columns that `.` may stand for; empty if it is not used."""
    response: Node
    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]


def too_many_terms(culprit: str) -> FormulaError:
    return FormulaError(f"{culprit} expands past the limit of {MAX_TERMS:,} terms")


class Expansion:
    """The terms of one formula, by the algebra alone."""

    def __init__(self, text: str, dot: tuple[str, ...]) -> None:
        self.text = text
        self.all_dot = dot
        self.response, self.right = parse(text)
        on_left = {node.text for node in self.response.walk() if node.kind == "name"}
        self.dot = [name for name in dot if name not in on_left]
        self.variables: dict[str, tuple[int, Node]] = {}
        self.offsets: dict[str, Node] = {}
        self.intercept = True
        self.products = 0
        self.idle_powers: list[Node] = []
        """Each `^` that crosses one term with itself, and so does nothing."""

    def formula(self) -> Formula:
        masks = self.terms(self.right, 1)
        if (own := self.variables.get(self.response.spelling())) and own[0] in masks:
            raise self.error(own[1], "the response cannot be a term as well")
        nodes = [node for _, node in self.variables.values()]
        terms = tuple(
            tuple(nodes[bit] for bit, digit in enumerate(f"{mask:b}"[::-1]) if digit == "1")
            for mask in sorted(masks, key=int.bit_count)
        )
        if not terms and not self.intercept:
            raise self.error(self.right, "the model has no terms")
        offsets = tuple(self.offsets.values())
        return Formula(self.text, self.all_dot, self.response, self.intercept, terms, offsets)

    def error(self, node: Node, problem: str) -> FormulaError:
        return FormulaError.at(self.text, node.position, problem)

    def variable(self, node: Node) -> int:
        return self.variables.setdefault(node.spelling(), (1 << len(self.variables), node))[0]

    def collect(self, terms: Iterable[int], work: int) -> _Terms:
        self.products += work
        found = dict.fromkeys(terms) if self.products <= _MAX_PRODUCTS else None
        if found is None or len(found) > MAX_TERMS:
            raise too_many_terms("the formula")
        return found

    def cross(self, left: _Terms, right: _Terms) -> _Terms:
        return self.collect((a | b for a in left for b in right), len(left) * len(right))

    def union(self, *parts: _Terms) -> _Terms:
        return self.collect((term for part in parts for term in part), sum(map(len, parts)))

    def terms(self, node: Node, sign: int) -> _Terms:
        """`sign` is 1 where terms are added, -1 where removed, and 0 inside an interaction."""
        match node.kind:
            case "number" if float(node.text) in (0, 1):
                self.intercept = (float(node.text) == 1) != (sign < 0)
                return {}
            case "call" if node.text == "offset":
                if sign != 1 or len(node.children) != 1:
                    raise self.error(node, "offset() takes one argument, and can only be added")
                self.offsets[node.spelling()] = node.children[0]
                return {}
            case "name" | "call":
                return {self.variable(node): None}
            case "dot":
                nodes = (Node("name", name, node.position) for name in self.dot[: MAX_TERMS + 1])
                return self.collect(map(self.variable, nodes), 10 * len(self.dot))
            case "group":
                return self.terms(node.children[0], sign)
            case "sign" if node.text == "+":
                return self.terms(node.children[0], sign)
            case "sign" if node.text == "-":
                self.terms(node.children[0], -sign or -1)
                return {}
            case "chain" if node.operators == ("^",):
                return self.power(node)
            case "chain" if node.operators[0] in ("+", "-", "*", "/", ":", "%in%"):
                return self.chain(node, sign)
            case "chain" if node.operators[0] in OR:
                group = node.children[-1].spelling()
                raise self.error(
                    node,
                    f"random effects such as ({node.spelling()}) are not supported; to pool over "
                    f"{group}, leave that out and give by= to both learn_prior() and lmb(). "
                    "For a logical 'or', wrap it in I()",
                )
        raise self.error(node, "this is not a term; wrap arithmetic and logic in I()")

    def power(self, node: Node) -> _Terms:
        base, exponent = node.children
        if exponent.kind != "number" or not exponent.text.isdigit() or float(exponent.text) < 1:
            raise self.error(
                exponent, "^ crosses terms, and needs a whole number; for a power write I(x^2)"
            )
        terms = crossed = self.terms(base, 0)
        if len(terms) <= 1 and all(part.kind != "dot" for part in base.walk()):
            self.idle_powers.append(node)
        for _ in range(int(min(float(exponent.text), len(terms))) - 1):
            crossed = self.cross(terms, crossed)
        return crossed

    def chain(self, node: Node, sign: int) -> _Terms:
        sign = sign if node.operators[0] in "+-" else 0
        left = self.terms(node.children[0], sign)
        for operator, child in zip(node.operators, node.children[1:], strict=True):
            right = self.terms(child, (-sign or -1) if operator == "-" else sign)
            if operator not in "+-" and not (left and right):
                raise self.error(
                    child, f"'{operator}' needs a term on each side; wrap arithmetic in I()"
                )
            match operator:
                case "+":
                    left = self.union(left, right)
                case "-":
                    left = self.collect((term for term in left if term not in right), len(left))
                case ":":
                    left = self.cross(left, right)
                case "*":
                    left = self.union(left, right, self.cross(left, right))
                case "/":
                    left = self.union(left, self.cross(_joined(left), right))
                case _:
                    left = self.cross(left, _joined(right))
        return left


def _joined(terms: _Terms) -> _Terms:
    return {functools.reduce(int.__or__, terms): None}


@functools.lru_cache(maxsize=256)
def _expand(text: str, dot: tuple[str, ...]) -> Formula:
    expansion = Expansion(text, dot)
    formula = expansion.formula()
    for power in expansion.idle_powers:
        raise expansion.error(
            power,
            f"for a power write I({power.spelling()}); outside I(), ^ crosses terms, and one term "
            "crossed with itself is unchanged",
        )
    return formula


@functools.lru_cache(maxsize=256)
def names_on_right(text: str) -> tuple[Node, ...]:
    """The names and dots outside any call, including those of terms that are removed."""

    def bare(node: Node) -> Iterable[Node]:
        if node.kind in ("name", "dot"):
            return [node]
        if node.kind == "call":
            return []
        return [leaf for child in node.children for leaf in bare(child)]

    return tuple(bare(parse(text)[1]))


def expand(text: str, dot: Iterable[str] = ()) -> Formula:
    """The formula's terms, where `.` stands for the columns of `dot` that are not on the left."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be a string such as 'y ~ x', got {type(text).__name__}")
    has_dot = any(node.kind == "dot" for node in names_on_right(text))
    return _expand(text, tuple(dot) if has_dot else ())
