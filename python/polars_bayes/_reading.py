"""Reads a source of rows into the statistics of a model."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_bayes import _keys
from polars_bayes._arguments import (
    require_columns,
)
from polars_bayes._data import Frame, batches, schema_of
from polars_bayes._groups import Groups
from polars_bayes._model import Options, Specification, usable_rows
from polars_bayes._rows import UnseenLevelError
from polars_bayes.formula.learning import Learned, Query


def summarised(
    formula: str,
    frame: Frame,
    by: tuple[str, ...],
    options: Options,
    levels: Mapping[str, Sequence[Any]] | None = None,
    *,
    vet: Callable[[tuple[str, ...]], object],
    inherited: Learned | None = None,
) -> tuple[Specification, Groups]:
    """The model and its statistics. `vet` may refuse the terms before the data is read.

    The first rows usually hold every level, which spares a pass. If they prove not to, it is made.
    """

    def scan(query: Query) -> pl.DataFrame:
        return query(frame.lazy()).collect(engine="streaming")

    def specify(*, is_hasty: bool) -> Specification:
        specification = Specification.learn(
            formula,
            schema_of(frame),
            scan,
            by,
            options,
            levels,
            is_hasty=is_hasty,
            inherited=inherited,
        )
        vet(specification.terms)
        return specification

    hasty = None
    with contextlib.suppress(ValueError):
        hasty = specify(is_hasty=True)
    if hasty is not None:
        with contextlib.suppress(UnseenLevelError):
            return hasty, accumulate(hasty, frame)
    specification = specify(is_hasty=False)
    return specification, accumulate(specification, frame)


def accumulate(specification: Specification, frame: Frame) -> Groups:
    """The statistics of `frame`, read in batches."""
    frame, rows, options = specification.rows(frame)
    if specification.by:
        require_columns(specification.by, schema_of(frame))
    needed = list(dict.fromkeys([*specification.by, *rows.design.columns, *options.values()]))
    is_usable = usable_rows(rows.design.columns, options) if rows.design.factors else None

    def summarise(batch: pl.DataFrame) -> Groups:
        keys = _keys.keys_of(batch, specification.by)
        return Groups.of(rows.spec, rows.evaluate(batch, is_usable), keys)

    parts = map(summarise, batches(frame, needed, rows.computed, len(rows.spec["terms"]) + 1))
    return functools.reduce(
        lambda total, part: Groups.merged([total, part], specification.by), parts
    )
