"""One pass over a source, which gathers the rows of a model that is already specified."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import polars as pl

from polars_bayes._base.columns import require_columns
from polars_bayes._data.batches import batch_rows
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._data.sources import Partitioned
from polars_bayes._design.footprint import Footprint
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.gathering import Batch, Gathered, Gatherer, Part
from polars_bayes._statistics.reduction import Reduction


def accumulate(
    gatherer: Gatherer[Part],
    specification: Specification,
    data: IntoFrame,
    begun: Iterable[pl.DataFrame] | None = None,
) -> Gathered[Part]:
    """Gathers `data` in batches: from a new pass, or from one already `begun`."""
    source = as_source(data)
    joined = functools.partial(gatherer.joined, specification)
    if isinstance(source, Partitioned):
        return source.reduced(functools.partial(accumulate, gatherer, specification), joined)
    source, rows, options = specification.rows(source)
    require_columns(specification.by, source.schema)
    keys = [*specification.by, *rows.design.keys]
    needed = list(dict.fromkeys([*keys, *rows.design.columns, *options.values()]))

    def gather(frame: pl.DataFrame) -> Gathered[Part]:
        columns = rows.evaluate(frame, options)
        batch = Batch(rows, rows.masked(columns), frame)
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
    reduction: Reduction[Gathered[Part]] = Reduction(
        gatherer.call, gather, joined, lambda own: gatherer.size(own.part)
    )
    return reduction.run(source, needed, size, begun)
