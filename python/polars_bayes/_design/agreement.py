"""Whether two fits are of one model, so that they can be merged."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np
import polars as pl

from polars_bayes._base.messages import listed
from polars_bayes._design.options import Options
from polars_bayes._design.specification import Specification
from polars_bayes.formula.algebra import Formula
from polars_bayes.formula.levels import Levels, positions
from polars_bayes.formula.memory import BASES, UNROUNDED, Learned

#: The relative difference between two bases that rounding can explain.
_ROUNDING = 1e-12


def require_same_specification(ours: Specification, theirs: Specification) -> None:
    """Refuses, by name, whatever would make the statistics of two fits incompatible."""
    if _spelled(ours.formula) != _spelled(theirs.formula):
        raise ValueError(
            f"the fits differ in formula: {ours.formula.text!r} and {theirs.formula.text!r}"
        )
    if ours.by != theirs.by:
        raise ValueError(f"the fits differ in by: {ours.by} and {theirs.by}")
    if ours.noise_keys != theirs.noise_keys:
        raise ValueError(f"the fits differ in noise: {ours.noise_keys} and {theirs.noise_keys}")
    for name, own, other in zip(Options._fields, ours.options, theirs.options, strict=True):
        if not _is_same_option(own, other):
            raise ValueError(f"the fits differ in {name}: {own} and {other}")
    ours.require_row_wise()
    _require_same_learned(ours.learned, theirs.learned)
    if ours.coding != theirs.coding:
        raise ValueError(
            f"the fits differ in terms: {listed(ours.terms)} and {listed(theirs.terms)}"
        )


def _spelled(formula: Formula) -> tuple[object, ...]:
    """What a formula means, whatever its spacing."""
    sums = [
        (part.intercept, [[node.spelling() for node in term] for term in part.terms])
        for part in formula.sums
    ]
    groupings = [(term.keys, term.is_correlated) for term in formula.group_terms]
    offsets = [node.spelling() for node in formula.offsets]
    return formula.response.spelling(), sums, groupings, offsets


def _is_same_option(ours: object, theirs: object) -> bool:
    if isinstance(ours, pl.Expr) and isinstance(theirs, pl.Expr):
        return ours.meta.eq(theirs)
    return type(ours) is type(theirs) and ours == theirs


def _require_same_learned(ours: Learned, theirs: Learned) -> None:
    """Refuses two fits of one formula whose columns would not mean the same."""
    for kind in sorted({*ours, *theirs}):
        own, others = ours.get(kind, {}), theirs.get(kind, {})
        for key in {**own, **others}:
            a, b = own.get(key), others.get(key)
            if kind == "precisions" and (UNROUNDED not in (a, b) or None in (a, b)):
                # Each fit has compared its rows in their own precision, as `update` would.
                continue
            if a is None or b is None or (kind not in ("levels", *BASES) and a != b):
                raise ValueError(
                    f"the fits differ in how they read {key}, whose type differs between their "
                    "tables; cast it in one of them, and fit that again"
                )
            if kind == "levels":
                _require_same_levels(key, Levels(**a), Levels(**b))
            elif kind in BASES and not _is_same_basis(kind, a, b):
                raise ValueError(
                    f"the fits learned different bases for {key}; "
                    "use update(), which reuses the first"
                )


def _require_same_levels(key: str, ours: Levels, theirs: Levels) -> None:
    with contextlib.suppress(TypeError):
        found = positions(ours.series(), theirs.series(), key).to_list()
        if found == list(range(len(ours.values))) and ours.sum_to_zero == theirs.sum_to_zero:
            return
    raise ValueError(
        f"the fits differ in the levels of {key}: {ours.names()} and {theirs.names()}; "
        "give both the same levels="
    )


def _is_same_basis(kind: str, ours: Any, theirs: Any) -> bool:
    if kind == "statistics":
        return math.isclose(ours, theirs, rel_tol=1e-15)
    if kind == "quantiles":
        return bool(ours == theirs)
    if kind == "scales":
        (mean, sd), (other_mean, other_sd) = ours, theirs
        is_centred_alike = math.isclose(mean, other_mean, rel_tol=1e-15, abs_tol=_ROUNDING * sd)
        return is_centred_alike and math.isclose(sd, other_sd, rel_tol=_ROUNDING)
    return all(
        np.abs(np.subtract(row, other)).max() <= _ROUNDING * np.abs(row).max()
        for row, other in zip(ours, theirs, strict=True)
    )
