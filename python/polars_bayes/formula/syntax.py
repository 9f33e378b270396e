"""Parses a formula into a tree, with R's precedence."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

MAX_LENGTH = 50_000
MAX_NESTING = 30

BOOLEANS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
OR, AND = ("|", "||"), ("&", "&&")

#: Binary operators, loosest first. Unary signs and then `^` bind tighter still.
_LEVELS = (OR, AND, COMPARISONS, ("+", "-"), ("*", "/"), ("%in%",), (":",))
_NAME = r"(?:[^\W\d]|\.(?!\d))(?:[\w.]|[^\x00-\x7f\s])*"
_TOKEN = rf"""(?xs)\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>{_NAME})
    | (?P<quoted>`(?:[^`\\]|\\.)*`)
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<operator>\*\*|%in%|[=!<>]=|\|\||&&|[-+*/:^~(),=<>|&!\[\]])
    | (?P<end>\Z)
    | (?P<other>.))"""


class FormulaError(ValueError):
    """A formula that cannot be read, or that does not suit the data."""

    @classmethod
    def at(cls, text: str, position: int, problem: str) -> FormulaError:
        start = max(0, position - 60)
        excerpt = re.sub(r"\s", " ", text[start : position + 30])
        pointer = " " * (position - start) + "^"
        return cls(
            f"{problem}, at position {position + 1} of the formula\n  {excerpt}\n  {pointer}"
        )


@functools.lru_cache(maxsize=4096)
def quoted(name: str) -> str:
    """A column name as a formula must spell it."""
    if name != "." and re.fullmatch(_NAME, name):
        return name
    return "`" + re.sub(r"[`\\]", r"\\\g<0>", name) + "`"


class Node(NamedTuple):
    """`text` is the name, number, string, function, keyword or sign, according to `kind`."""

    kind: Literal["name", "dot", "number", "string", "call", "keyword", "sign", "chain", "group"]
    text: str
    position: int
    children: tuple[Node, ...] = ()
    operators: tuple[str, ...] = ()
    """For a chain, the operator between each pair of children; all have the same precedence."""

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def spelling(self) -> str:
        """The text in R's spacing, which also identifies a variable."""
        parts = [child.spelling() for child in self.children]
        match self.kind:
            case "name":
                return quoted(self.text)
            case "string":
                return f'"{self.text}"'
            case "call" | "group":
                return f"{self.text}({', '.join(parts)})"
            case "keyword":
                return f"{self.text} = {parts[0]}"
            case "chain":
                gaps = [sign if sign in "^/:" else f" {sign} " for sign in self.operators]
                return "".join(gap + part for gap, part in zip(["", *gaps], parts, strict=True))
        return self.text + "".join(parts)


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.depth = 0
        matches = re.finditer(_TOKEN, text)
        kinds = ((match, match.lastgroup or "") for match in matches)
        self.tokens = [_Token(kind, match[kind], match.start(kind)) for match, kind in kinds][::-1]

    def error(self, expected: str) -> FormulaError:
        token = self.tokens[-1]
        found = "the end" if token.kind == "end" else repr(token.text[:30])
        if token.kind == "other" and token.text in "`'\"":
            found = f"a {token.text} that is never closed"
        return FormulaError.at(self.text, token.position, f"expected {expected} but found {found}")

    def accept(self, *operators: str) -> _Token | None:
        token = self.tokens[-1]
        return self.tokens.pop() if token.kind == "operator" and token.text in operators else None

    def expect(self, operator: str) -> None:
        if not self.accept(operator):
            raise self.error(f"an operator or '{operator}'")

    def chain(self, level: int = 0) -> Node:
        if level == len(_LEVELS):
            return self.signed()
        children, operators = [self.chain(level + 1)], []
        while token := self.accept(*_LEVELS[level]):
            operators.append(token.text)
            children.append(self.chain(level + 1))
        if not operators:
            return children[0]
        return Node("chain", "", children[0].position, tuple(children), tuple(operators))

    def signed(self) -> Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            problem = f"the formula is nested more than {MAX_NESTING} deep"
            raise FormulaError.at(self.text, self.tokens[-1].position, problem)
        if sign := self.accept("+", "-"):
            node = Node("sign", sign.text, sign.position, (self.signed(),))
        elif sign := self.accept("!"):
            node = Node("sign", "!", sign.position, (self.chain(_LEVELS.index(COMPARISONS)),))
        else:
            node = self.atom()
            if self.accept("^", "**"):
                node = Node("chain", "", node.position, (node, self.signed()), ("^",))
        self.depth -= 1
        return node

    def atom(self) -> Node:
        if opening := self.accept("("):
            inner = self.chain()
            self.expect(")")
            return Node("group", "", opening.position, (inner,))
        if opening := self.accept("["):
            return Node("call", "c", opening.position, self.arguments("]"))
        kind, text, position = self.tokens[-1]
        if kind not in ("number", "name", "quoted", "string"):
            raise self.error("a name, a number or '('")
        if kind == "number" and math.isinf(float(text)):
            raise self.error("a finite number")
        self.tokens.pop()
        if kind == "number":
            return Node("number", text, position)
        if kind != "name":
            content = re.sub(r"(?s)\\([`'\"\\])", r"\1", text[1:-1])
            return Node("name" if kind == "quoted" else "string", content, position)
        if not self.accept("("):
            return Node("dot" if text == "." else "name", text, position)
        arguments = self.arguments(")")
        if text == "Q" and [node.kind for node in arguments] == ["string"]:
            return Node("name", arguments[0].text, position)
        return Node("call", text, position, arguments)

    def arguments(self, closing: str) -> tuple[Node, ...]:
        if self.accept(closing):
            return ()
        arguments = [self.argument()]
        while self.accept(","):
            arguments.append(self.argument())
        self.expect(closing)
        return tuple(arguments)

    def argument(self) -> Node:
        node = self.chain()
        if node.kind == "name" and self.accept("="):
            return Node("keyword", node.text, node.position, (self.chain(),))
        return node


@functools.lru_cache(maxsize=256)
def parse(text: str) -> tuple[Node, Node]:
    """The two sides of a formula."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    if surrogate := re.search(r"[\ud800-\udfff\x00]", text):
        printable = text.encode(errors="replace").decode()
        raise FormulaError.at(printable, surrogate.start(), "this is not a character")
    parser = _Parser(text.rstrip())
    left = parser.chain()
    parser.expect("~")
    right = parser.chain()
    if parser.tokens[-1].kind != "end":
        raise parser.error("an operator")
    return left, right


def bind(text: str, call: Node, *parameters: str) -> dict[str, Node]:
    """The arguments of a call in the formula `text`, given by position or by keyword."""
    given: dict[str, Node] = {}
    for index, child in enumerate(call.children):
        if child.kind == "keyword":
            name, value = child.text, child.children[0]
        else:
            name, value = parameters[index] if index < len(parameters) else "", child
        if name not in parameters or name in given:
            signature = f"{call.text}({', '.join(parameters)})"
            raise FormulaError.at(
                text, child.position, f"unexpected argument; the call is {signature}"
            )
        given[name] = value
    return given


def operand(text: str, call: Node) -> Node:
    """The first argument of a call in the formula `text`."""
    if not call.children or call.children[0].kind == "keyword":
        raise FormulaError.at(text, call.position, f"{call.text}() must start with a column")
    return call.children[0]


def is_number(node: Node) -> bool:
    """Whether it is a number, with or without a sign."""
    is_signed = node.kind == "sign" and node.text != "!"
    return (node.children[0] if is_signed else node).kind == "number"
