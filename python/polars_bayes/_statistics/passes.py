"""Specifies a model and gathers its statistics, in as few passes as the kind of source allows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import polars as pl

from polars_bayes._data.batches import batch_rows, read_ahead, resumed
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._data.queries import Query
from polars_bayes._data.sources import Partitioned, Source
from polars_bayes._data.streams import SecondPassError, Stream
from polars_bayes._design.options import Options
from polars_bayes._design.rows import UnseenLevelError
from polars_bayes._design.specification import Specification
from polars_bayes._design.specifying import specify
from polars_bayes._statistics.accumulation import accumulate
from polars_bayes._statistics.gathering import Gathered, Gatherer, Part
from polars_bayes.formula import FormulaError
from polars_bayes.formula.memory import BASES, Learned

#: How much of a stream is kept in memory, to learn levels and bases without a second pass.
HELD_BYTES = 1 << 27


def summarised(
    gatherer: Gatherer[Part],
    formula: str,
    data: IntoFrame,
    by: tuple[str, ...],
    options: Options,
    levels: Mapping[str, Sequence[Any]] | None = None,
    *,
    check: Callable[[Specification], object],
    inherited: Learned | None = None,
    noise_keys: tuple[str, ...] = (),
) -> tuple[Specification, Gathered[Part]]:
    """The model and its gathered rows. `check` may refuse the model before they are read."""
    source = as_source(data)
    request = _Request(
        gatherer, formula, source, by, options, levels, check, inherited or {}, noise_keys
    )
    if isinstance(source, Stream):
        specification, gathered = _of_stream(request, source)
    elif isinstance(source, Partitioned):
        specification, gathered = _in_full_passes(request, source)
    else:
        specification, gathered = _of_table(request, source)
    return specification.settled(), gathered


class _RowsNeededError(Exception):
    """The model cannot be specified without reading rows."""


@dataclass
class _Request(Generic[Part]):
    """A model to fit to `source`, whose levels and bases are not yet known."""

    gatherer: Gatherer[Part]
    formula: str
    source: Source
    by: tuple[str, ...]
    options: Options
    levels: Mapping[str, Sequence[Any]] | None
    check: Callable[[Specification], object]
    inherited: Learned
    noise_keys: tuple[str, ...]

    def columns(self) -> list[str]:
        """The columns that the model reads, once `specify` has been tried."""
        return self.source.columns_for([*self.by, *self.options.given().values()])

    def specify(self, rows: Source | None, *, trusts_first_rows: bool = False) -> Specification:
        """The model, with its levels and bases learned from `rows`."""

        def scan(query: Query) -> pl.DataFrame:
            if rows is None:
                raise _RowsNeededError
            return rows.run(query, self.options.given().values())

        specification = specify(
            self.formula,
            self.source.schema,
            scan,
            self.by,
            self.options,
            self.levels,
            noise_keys=self.noise_keys,
            takes_group_terms=self.gatherer.takes_group_terms,
            takes_cbind=self.gatherer.takes_cbind,
            separates_responses=self.gatherer.separates_responses,
            trusts_first_rows=trusts_first_rows,
            inherited=self.inherited,
            categories=self.source.categories,
        )
        self.check(specification)
        return specification


def _of_table(request: _Request[Part], table: Source) -> tuple[Specification, Gathered[Part]]:
    """The first rows usually hold every level, which spares a pass. If not, it is made."""
    provisional = None
    with contextlib.suppress(ValueError):
        provisional = request.specify(table, trusts_first_rows=True)
    if provisional is not None:
        with contextlib.suppress(UnseenLevelError, FormulaError):
            return provisional, accumulate(request.gatherer, provisional, table)
    return _in_full_passes(request, table)


def _in_full_passes(
    request: _Request[Part], source: Source
) -> tuple[Specification, Gathered[Part]]:
    specification = request.specify(source)
    return specification, accumulate(request.gatherer, specification, source)


def _of_stream(request: _Request[Part], stream: Stream) -> tuple[Specification, Gathered[Part]]:
    """One pass if at all possible, since the stream may not allow another."""
    try:
        specification = request.specify(None)
    except _RowsNeededError:
        pass
    else:
        return specification, accumulate(request.gatherer, specification, stream)

    attached, options = request.options.attach(stream)
    names = list(dict.fromkeys([*request.columns(), *options.values()]))
    batches = attached.batches(names, batch_rows(len(names)))
    with contextlib.closing(batches):
        start, has_ended = read_ahead(batches, HELD_BYTES, pl.DataFrame.estimated_size)
        if has_ended:
            return _of_table(request, stream.held(start))
        provisional = refusal = None
        try:
            provisional = request.specify(stream.held(start))
        except ValueError as error:
            refusal = str(error)
        whole = resumed(start, batches)
        if provisional is not None and not _has_new_basis(provisional, request.inherited):
            with contextlib.suppress(UnseenLevelError):
                return provisional, accumulate(request.gatherer, provisional, stream, whole)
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
