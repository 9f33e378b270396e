"""Validates a prior's parameters, and stores them as plain immutable values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_bayes import _core
from polars_bayes._arguments import number

Scalar: TypeAlias = float | str | pl.Expr


def checked_scalar(value: Any, name: str, *, positive: bool) -> Scalar:
    if isinstance(value, str | pl.Expr):
        return value
    checked = number(
        value.item() if isinstance(value, np.ndarray) and value.size == 1 else value, name
    )
    if not math.isfinite(checked) or (positive and checked <= 0):
        kind = "positive and finite" if positive else "finite"
        raise ValueError(f"{name} must be {kind}, got {value}")
    return checked


def checked_per_term(
    value: Any, name: str, *, positive: bool
) -> Scalar | tuple[Scalar, ...] | dict[str, Scalar]:
    def entry(item: Any, place: object) -> Scalar:
        return checked_scalar(item, f"{name}[{place!r}]", positive=positive)

    # A pandas Series labelled by term counts as a mapping.
    if isinstance(value, Mapping) or (
        hasattr(value, "items") and all(isinstance(term, str) for term, _ in value.items())
    ):
        return {str(term): entry(item, term) for term, item in value.items()}
    if isinstance(value, list | tuple) or np.ndim(value if hasattr(value, "__len__") else 0) > 0:
        if len(value) == 0:
            raise ValueError(f"{name} must not be empty")
        return tuple(entry(item, index) for index, item in enumerate(value))
    return checked_scalar(value, name, positive=positive)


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
        _core.RegressionPrior({"kind": "normal_normal", "values": values})
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return tuple(map(tuple, matrix.tolist()))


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
