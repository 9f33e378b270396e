"""Validates a prior's parameters, and stores them as plain immutable values."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes._base.arguments import number
from polars_bayes._base.terms import per_term

Scalar: TypeAlias = float | str | pl.Expr


class ByTerm(dict[str, Scalar]):
    """A value for each term. Unlike `MappingProxyType`, it goes wherever a dict does."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a prior cannot be changed; build a new one from a copy, dict(...)")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ByTerm, (dict(self),)


def checked_scalar(value: Any, name: str, *, positive: bool) -> Scalar:
    if isinstance(value, str | pl.Expr):
        return value
    is_wrapped = isinstance(value, np.ndarray) and value.size == 1
    checked = number(value.item() if is_wrapped else value, name)
    if not math.isfinite(checked) or (positive and checked <= 0):
        kind = "positive and finite" if positive else "finite"
        raise ValueError(f"{name} must be {kind}, got {value}")
    return checked


def checked_number(value: Any, name: str, *, positive: bool) -> float:
    """The same where a column will not do."""
    return number(checked_scalar(value, name, positive=positive), name)


def require_within(value: object, name: str, most: float = math.inf) -> None:
    """Refuses a number outside 0 to `most`. A column's values are checked when it is read."""
    if isinstance(value, float) and not 0 <= value <= most:
        bounds = "at least 0" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be {bounds}, got {value}")


def checked_per_term(
    value: Any, name: str, *, positive: bool
) -> Scalar | tuple[Scalar, ...] | dict[str, Scalar]:
    def checked_item(item: Any, place: object) -> Scalar:
        return checked_scalar(item, f"{name}[{place!r}]", positive=positive)

    # A pandas Series labelled by term counts as a mapping.
    if isinstance(value, Mapping) or (
        hasattr(value, "items") and all(isinstance(term, str) for term, _ in value.items())
    ):
        return ByTerm({str(term): checked_item(item, term) for term, item in value.items()})
    if isinstance(value, list | tuple) or (hasattr(value, "__len__") and np.ndim(value) > 0):
        if len(value) == 0:
            raise ValueError(f"{name} must not be empty")
        return tuple(checked_item(item, index) for index, item in enumerate(value))
    return checked_scalar(value, name, positive=positive)


def numbers_per_term(
    value: Any, terms: tuple[str, ...], name: str, *, positive: bool
) -> list[float]:
    """A finite number for each of the `terms`, in their order."""
    checked = checked_per_term(value, name, positive=positive)
    return [number(item, name) for item in per_term(checked, terms, name)]


def checked_matrix(value: Any, name: str) -> tuple[tuple[float, ...], ...]:
    try:
        matrix = np.atleast_2d(np.asarray(value, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a square matrix of numbers, got {value!r}") from error
    if matrix.shape != (len(matrix), len(matrix)):
        raise ValueError(f"{name} must be a square matrix, got shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite, got {matrix[~np.isfinite(matrix)][0]}")
    scale = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(scale, scale)).any():
        raise ValueError(f"{name} must be symmetric and positive definite, and is not symmetric")
    matrix = matrix / 2 + matrix.T / 2
    values = {"mean": [0.0] * len(matrix), "cov": matrix.ravel().tolist(), "sigma": [1.0]}
    try:
        # The core refuses a matrix that is not positive definite.
        _native.regression_prior("normal_normal", values)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return tuple(map(tuple, matrix.tolist()))


class _Expression:
    """Equal to another if the two expressions are written alike."""

    def __init__(self, expr: pl.Expr) -> None:
        self.expr = expr

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Expression) and self.expr.meta.eq(other.expr)

    def __hash__(self) -> int:
        return hash(tuple(self.expr.meta.root_names()))


def hashable(value: Any, *, is_ordered: bool = False) -> Hashable:
    """A parameter in a form that `==` and `hash` accept, as they do not an expression or a dict."""
    if isinstance(value, pl.Expr):
        return _Expression(value)
    if isinstance(value, dict):
        pairs = ((term, hashable(item)) for term, item in value.items())
        return tuple(pairs) if is_ordered else frozenset(pairs)
    if isinstance(value, tuple) and not isinstance(value[0], tuple):
        return tuple(map(hashable, value))
    return value  # type: ignore[no-any-return]


def shown(value: Any) -> str:
    """A parameter in a few digits, and a large one by its size."""
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, tuple) and isinstance(value[0], tuple) and len(value) > 3:
        return f"<{len(value)} by {len(value)}>"
    if isinstance(value, tuple | dict) and len(value) > 8:
        return f"<{len(value)} values>"
    if isinstance(value, tuple):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{term!r}: {shown(item)}" for term, item in value.items()) + "}"
    return repr(value) if isinstance(value, str) else str(value)
