"""One pass over a source, which gives the statistics of a model that is already specified."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Sequence

import polars as pl

from polars_bayes import _keys
from polars_bayes._base.columns import require_columns
from polars_bayes._data.batches import batch_rows, with_progress
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._data.sources import Partitioned, slices
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.groups import Groups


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

    def summarise(batch: pl.DataFrame) -> Groups:
        keys = _keys.keys_of(batch, specification.by)
        columns = rows.evaluate(batch, options)
        groups = Groups.of(rows.spec, columns, keys)
        if (checksums := groups.footprint.checksums) and checksums.dropped:
            holed = (name for name in rows.design.columns if batch.get_column(name).has_nulls())
            causes = [*holed, *options.values()]
            (response,) = rows.spec["responses"]
            footprint = groups.footprint.with_causes(causes, columns[response])
            groups = groups._replace(footprint=footprint)
        has_usable_rows = bool(groups.footprint.readings)
        if has_usable_rows or batch.is_empty():
            return groups
        null_columns = (name for name in needed if not batch.get_column(name).count())
        return groups._replace(null_columns=frozenset(null_columns))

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
