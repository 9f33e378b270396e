"""What a formula means, and the algebra that expands a sum into terms, in R's order."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from polars_bayes.formula.syntax import OR, FormulaError, Node, parse

MAX_TERMS = 1000
_MAX_PRODUCTS = 2_000_000

#: An ordered set of terms, each a bit mask of its variables.
_Terms: TypeAlias = dict[int, None]


Term: TypeAlias = tuple[Node, ...]


class GroupTerm(NamedTuple):
    """lme4's `(1 + x | g)`, for one grouping: `(1 | a/b)` makes two."""

    keys: tuple[str, ...]
    intercept: bool
    terms: tuple[Term, ...]
    is_correlated: bool
    """False for `||`."""
    position: int


class Formula(NamedTuple):
    text: str
    dot: tuple[str, ...]
    """The columns that `.` may stand for; empty if it is not used."""
    response: Node
    """The whole left side."""
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    group_terms: tuple[GroupTerm, ...] = ()

    @property
    def sums(self) -> list[Formula | GroupTerm]:
        """All that have an intercept or not, and terms: the fixed part, then each group term."""
        return [self, *self.group_terms]

    @property
    def has_cbind(self) -> bool:
        return self.response.kind == "call" and self.response.text == "cbind"

    @property
    def responses(self) -> dict[str, Node]:
        """Each response by its name, which `cbind(name = y)` may choose."""
        return dict(map(_named, self.response.children if self.has_cbind else [self.response]))

    def predictors(self) -> list[str]:
        """The names in the terms, and the keys of the groupings."""
        variables = (node for part in self.sums for term in part.terms for node in term)
        names = [own.text for node in variables for own in node.walk() if own.kind == "name"]
        keys = [key for term in self.group_terms for key in term.keys]
        return list(dict.fromkeys([*names, *keys]))


def _named(node: Node) -> tuple[str, Node]:
    if node.kind == "keyword":
        return node.text, node.children[0]
    return node.text if node.kind == "name" else node.spelling(), node


def too_many_terms(culprit: str) -> FormulaError:
    return FormulaError(f"{culprit} expands past the limit of {MAX_TERMS:,} terms")


class Expansion:
    """The terms of one sum, by the algebra alone. `.` stands for the columns of `dot`."""

    def __init__(self, text: str, dot: Sequence[str]) -> None:
        self.text = text
        self.dot = dot
        self.variables: dict[str, tuple[int, Node]] = {}
        self.offsets: dict[str, Node] = {}
        self.intercept = True
        self.products = 0
        self.bars: list[Node] = []
        """The group terms, not yet expanded."""
        self.idle_powers: list[Node] = []
        """Each `^` that crosses one term with itself, and so does nothing."""

    def expanded(self, side: Node) -> tuple[Term, ...]:
        masks = self.terms(side, 1)
        nodes = [node for _, node in self.variables.values()]
        return tuple(
            tuple(nodes[bit] for bit, digit in enumerate(f"{mask:b}"[::-1]) if digit == "1")
            for mask in sorted(masks, key=int.bit_count)
        )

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
            case "group" if is_bar(node.children[0]):
                if sign != 1:
                    raise self.error(
                        node, "a group term can only be added; for a logical 'or', wrap it in I()"
                    )
                self.bars.append(node.children[0])
                return {}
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
            case "chain" if is_bar(node):
                raise self.error(
                    node,
                    "a group term needs its own parentheses, as in y ~ x + (1 | g); "
                    "for a logical 'or', wrap it in I()",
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


def is_bar(node: Node) -> bool:
    return node.kind == "chain" and node.operators[0] in OR


def outside_calls(node: Node) -> Iterator[Node]:
    yield node
    if node.kind != "call":
        for child in node.children:
            yield from outside_calls(child)


@functools.lru_cache(maxsize=256)
def names_on_right(text: str) -> tuple[Node, ...]:
    """The names and dots outside any call, including those of terms that are removed."""
    return tuple(node for node in outside_calls(parse(text)[1]) if node.kind in ("name", "dot"))
