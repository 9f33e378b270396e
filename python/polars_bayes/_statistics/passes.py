"""Reads a source of rows into the statistics of a model."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_bayes import _keys
from polars_bayes._base.columns import require_columns
from polars_bayes._data.batches import batch_rows, read_ahead, resumed, with_progress
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._data.queries import Query
from polars_bayes._data.sources import Eager, Partitioned, SecondPassError, Source, Stream, slices
from polars_bayes._design.rows import UnseenLevelError
from polars_bayes._design.specification import Options, Specification
from polars_bayes._design.usable import usable_rows
from polars_bayes._statistics.groups import Groups
from polars_bayes.formula.learning import BASES, Learned

#: How much of a stream is kept in memory, to learn levels and bases without a second pass.
HELD_BYTES = 1 << 27


def summarised(
    formula: str,
    data: IntoFrame,
    by: tuple[str, ...],
    options: Options,
    levels: Mapping[str, Sequence[Any]] | None = None,
    *,
    vet: Callable[[tuple[str, ...]], object],
    inherited: Learned | None = None,
) -> tuple[Specification, Groups]:
    """The model and its statistics. `vet` may refuse the terms before the data is read."""
    source = as_source(data)
    request = _Request(formula, source, by, options, levels, vet, inherited or {})
    if isinstance(source, Stream):
        return _of_stream(request, source)
    if isinstance(source, Partitioned):
        return _in_full_passes(request, source)
    return _of_table(request, source)


class _RowsNeededError(Exception):
    """The model cannot be specified without reading rows."""


@dataclass
class _Request:
    """A model to fit to `source`, whose levels and bases are not yet known."""

    formula: str
    source: Source
    by: tuple[str, ...]
    options: Options
    levels: Mapping[str, Sequence[Any]] | None
    vet: Callable[[tuple[str, ...]], object]
    inherited: Learned

    def columns(self) -> list[str]:
        """The columns that the model reads, once `specify` has been tried."""
        return self.source.columns_for([*self.by, *self.options.given().values()])

    def specify(self, rows: Source | None, *, is_hasty: bool = False) -> Specification:
        """The model, with its levels and bases learned from `rows`."""

        def scan(query: Query) -> pl.DataFrame:
            if rows is None:
                raise _RowsNeededError
            return rows.run(query, self.options.given().values())

        specification = Specification.learn(
            self.formula,
            self.source.schema,
            scan,
            self.by,
            self.options,
            self.levels,
            is_hasty=is_hasty,
            inherited=self.inherited,
            categories=self.source.categories,
        )
        self.vet(specification.terms)
        return specification


def _of_table(request: _Request, table: Source) -> tuple[Specification, Groups]:
    """The first rows usually hold every level, which spares a pass. If not, it is made."""
    hasty = None
    with contextlib.suppress(ValueError):
        hasty = request.specify(table, is_hasty=True)
    if hasty is not None:
        with contextlib.suppress(UnseenLevelError):
            return hasty, accumulate(hasty, table)
    return _in_full_passes(request, table)


def _in_full_passes(request: _Request, source: Source) -> tuple[Specification, Groups]:
    specification = request.specify(source)
    return specification, accumulate(specification, source)


def _of_stream(request: _Request, stream: Source) -> tuple[Specification, Groups]:
    """One pass if at all possible, since the stream may not allow another."""
    try:
        specification = request.specify(None)
    except _RowsNeededError:
        pass
    else:
        return specification, accumulate(specification, stream)

    attached, options = request.options.attach(stream)
    names = list(dict.fromkeys([*request.columns(), *options.values()]))
    batches = attached.batches(names, batch_rows(len(names)))
    with contextlib.closing(batches):
        start, has_ended = read_ahead(batches, HELD_BYTES, pl.DataFrame.estimated_size)
        if has_ended:
            return _of_table(request, Eager(pl.concat(start), stream.argument))
        hasty = refusal = None
        try:
            hasty = request.specify(Eager(pl.concat(start), stream.argument))
        except ValueError as error:
            refusal = str(error)
        whole = resumed(start, batches)
        if hasty is not None and not _has_new_basis(hasty, request.inherited):
            with contextlib.suppress(UnseenLevelError):
                return hasty, accumulate(hasty, stream, whole)
        # The pass is finished, so that the next can be checked against its number of rows.
        for _ in whole:
            pass
    try:
        return _in_full_passes(request, stream)
    except SecondPassError as error:
        if refusal is None:
            raise
        raise ValueError(
            f"{refusal}\nThat is so of the first rows. To judge all, {error}"
        ) from None


def _has_new_basis(specification: Specification, inherited: Learned) -> bool:
    """A later row can disprove the levels learned from the first rows, but not a basis."""
    return any(specification.learned.get(kind, {}) != inherited.get(kind, {}) for kind in BASES)


def accumulate(
    specification: Specification, data: IntoFrame, begun: Iterable[pl.DataFrame] | None = None
) -> Groups:
    """The statistics of `data`, read in batches: from a new pass, or from one already `begun`."""
    source = as_source(data)

    def merged(parts: Sequence[Groups]) -> Groups:
        return Groups.merged(parts, specification.by)

    if isinstance(source, Partitioned):
        return source.reduced(functools.partial(accumulate, specification), merged)
    source, rows, options = specification.rows(source)
    require_columns(specification.by, source.schema)
    needed = list(dict.fromkeys([*specification.by, *rows.design.columns, *options.values()]))
    is_usable = usable_rows(rows.design.columns, options) if rows.design.factors else None

    def summarise(batch: pl.DataFrame) -> Groups:
        keys = _keys.keys_of(batch, specification.by)
        groups = Groups.of(rows.spec, rows.evaluate(batch, is_usable), keys)
        if groups.footprint.readings:
            return groups
        null_columns = (name for name in needed if not batch.get_column(name).count())
        return groups._replace(null_columns=frozenset(null_columns if batch.height else ()))

    loaded = len(needed) if source.height is None else 0
    size = batch_rows(loaded + rows.computed, len(rows.spec["terms"]) + 1)
    if source.height is not None and source.height <= size:
        return summarise(source.collect(needed))
    if begun is None:
        batches = source.batches(needed, size)
    else:
        batches = (batch for piece in begun for batch in slices(piece, size))
    with (
        contextlib.closing(batches),
        contextlib.closing(with_progress(batches, source.height)) as shown,
    ):
        return functools.reduce(lambda total, part: merged([total, part]), map(summarise, shown))
