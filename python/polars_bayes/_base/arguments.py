"""Checks on the arguments that many calls share."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TypeAlias

IntoKeys: TypeAlias = str | Sequence[str] | None


def number(value: object, argument: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number, got {value!r}")
    return float(value)


def probability(value: object, argument: str = "level") -> float:
    checked = number(value, argument)
    if not 0 < checked < 1:
        raise ValueError(f"{argument} must be strictly between 0 and 1, got {value!r}")
    return checked


def key_names(by: IntoKeys) -> tuple[str, ...]:
    names = () if by is None else tuple(by) if isinstance(by, list | tuple) else (by,)
    texts = tuple(name for name in names if isinstance(name, str))
    if len(texts) < len(names):
        raise TypeError(f"by must be a column name or a list of them, got {by!r}")
    if len(set(texts)) < len(texts):
        raise ValueError(f"by names a column twice: {by!r}")
    return texts
