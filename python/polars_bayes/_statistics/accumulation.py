"""One pass over a source, which gathers the rows of a model that is already specified."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable

import polars as pl

from polars_bayes._base.columns import require_columns
from polars_bayes._data.batches import batch_rows, with_progress
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._data.sources import Partitioned, slices
from polars_bayes._design.footprint import Footprint
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.gathering import Batch, Gathered, Gatherer, Part


def accumulate(
    gatherer: Gatherer[Part],
    specification: Specification,
    data: IntoFrame,
    begun: Iterable[pl.DataFrame] | None = None,
) -> Gathered[Part]:
    """Gathers `data` in batches: from a new pass, or from one already `begun`."""
    source = as_source(data)
    if isinstance(source, Partitioned):
        return source.reduced(
            functools.partial(accumulate, gatherer, specification),
            functools.partial(gatherer.joined, specification),
        )
    source, rows, options = specification.rows(source)
    require_columns(specification.by, source.schema)
    needed = list(dict.fromkeys([*specification.by, *rows.design.columns, *options.values()]))

    def gather(frame: pl.DataFrame) -> Gathered[Part]:
        columns = rows.evaluate(frame, options)
        batch = Batch(rows, rows.masked(frame, columns), frame)
        part = gatherer.of(specification, batch)
        footprint = Footprint.of_reading(frame.height, gatherer.checksums(part, batch))
        if footprint.checksums and footprint.checksums.dropped:
            holed = (name for name in rows.design.columns if frame.get_column(name).has_nulls())
            response = columns[rows.spec["responses"][0]]
            footprint = footprint.with_causes([*holed, *options.values()], response)
        # The footprint speaks only for the first of several separate responses.
        has_usable_rows = bool(footprint.readings) and not rows.separates_responses
        if has_usable_rows or frame.is_empty():
            return Gathered(part, footprint)
        null_columns = (name for name in needed if not frame.get_column(name).count())
        return Gathered(part, footprint, frozenset(null_columns))

    loaded = len(needed) if source.height is None else 0
    size = batch_rows(loaded + rows.computed, len(rows.spec["terms"]) + 1)
    if source.height is not None and source.height <= size:
        return gather(source.collect(needed))
    if begun is None:
        batches = source.batches(needed, size)
    else:
        batches = (batch for piece in begun for batch in slices(piece, size))
    with (
        contextlib.closing(batches),
        contextlib.closing(with_progress(batches, source.height, gatherer.call)) as shown,
    ):
        return _reduced(gatherer, specification, map(gather, shown))


def _reduced(
    gatherer: Gatherer[Part], specification: Specification, parts: Iterable[Gathered[Part]]
) -> Gathered[Part]:
    """Merges later parts into the first only once they are together as large as it is.

    So the work is linear even if every batch brings new groups, and the parts that wait are never
    much larger than the result.
    """
    held: list[Gathered[Part]] = []
    for gathered in parts:
        held.append(gathered)
        first, *later = (gatherer.size(own.part) for own in held)
        if sum(later) >= first:
            held = [gatherer.joined(specification, held)]
    return gatherer.joined(specification, held)
