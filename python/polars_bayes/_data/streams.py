"""Sources that other code hands over batch by batch, and that may be readable only once."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_bayes._base.columns import column
from polars_bayes._data.queries import Batches, Query, batches_of, result_of
from polars_bayes._data.schemas import schema_on_demand
from polars_bayes._data.sources import Categories, Eager, Source, narrowed


def no_rows_left(argument: str) -> ValueError:
    return ValueError(
        f"{argument} is a stream that gave no rows, as one does that has already been read; open "
        "it again, or if it may really be empty, collect it into a DataFrame first"
    )


class SecondPassError(ValueError):
    """A stream did not give the same rows again."""


@dataclass
class Passes:
    """What is known of a stream from reading it."""

    may_be_empty: bool = False
    """Whether no rows can be taken to mean no rows, rather than none left."""
    height: int | None = None
    """The rows of the first pass that reached the end."""


class Stream(Source):
    """Rows that other code hands over, perhaps only once. `scans` gives a frame for each pass."""

    def __init__(
        self,
        template: pl.LazyFrame,
        scans: Iterator[pl.LazyFrame],
        passes: Passes,
        argument: str,
        categories: Categories | None = None,
    ) -> None:
        super().__init__(schema_on_demand(template), argument, categories)
        self._template = template
        self._scans = scans
        self._passes = passes

    def with_columns(self, expr: pl.Expr) -> Source:
        # The expression may rely on the order of a category that it reads.
        read = expr.meta.root_names()
        casts = [column(name).cast(enum) for name, enum in self._enums().items() if name in read]
        scans = (scan.with_columns(casts).with_columns(expr) for scan in self._scans)
        template = self._template.with_columns(casts).with_columns(expr)
        return Stream(template, scans, self._passes, self.argument, self.categories)

    def run(self, query: Query, inputs: Iterable[object] = ()) -> pl.DataFrame:
        heights = []

        def count(batch: pl.DataFrame) -> pl.DataFrame:
            heights.append(batch.height)
            return batch

        counted = next(self._scans).map_batches(
            count,
            streamable=True,
            predicate_pushdown=False,
            slice_pushdown=False,
            projection_pushdown=True,
            validate_output_schema=False,
        )
        result = result_of(query(counted), self.argument)
        # A query may stop early, so only a pass with no rows at all proves anything.
        if not any(heights):
            self._check_pass(0)
        return result

    def batches(self, names: Sequence[str], rows: int) -> Batches:
        height = 0
        query = narrowed(next(self._scans), names)
        # A stream's rows are also held by their producer, and again while they are converted.
        rows = max(rows // 4, 1)
        with contextlib.closing(batches_of(query, rows, self.argument)) as batches:
            for batch in batches:
                height += batch.height
                yield _cast(batch, self._enums())
        self._check_pass(height)

    def _collect(self, names: Sequence[str]) -> pl.DataFrame:
        frame = result_of(narrowed(next(self._scans), names), self.argument)
        self._check_pass(frame.height)
        return _cast(frame, self._enums())

    def held(self, batches: Iterable[pl.DataFrame]) -> Source:
        """Some of its batches as one table."""
        enums = self._enums()
        return Eager(pl.concat(_cast(batch, enums) for batch in batches), self.argument)

    def _enums(self) -> dict[str, pl.Enum]:
        """The dtype of each category of text so far. A query's dtypes could not grow with it."""
        orders = self.categories.items()
        return {name: pl.Enum(order) for name, order in orders if order.dtype == pl.String}

    def _check_pass(self, height: int) -> None:
        if self._passes.height not in (None, height):
            raise SecondPassError(
                f"{self.argument} must be read twice, but is a stream that can be read only once "
                "or that gave other rows the second time. Collect it into a DataFrame, or write it "
                "to a file and scan that. One pass is enough if levels= lists the levels of every "
                "factor, and no term is learned from the data as scale() and poly() are"
            )
        if not height and not self._passes.may_be_empty:
            raise no_rows_left(self.argument)
        self._passes.height = height


def _cast(frame: pl.DataFrame, enums: Mapping[str, pl.Enum]) -> pl.DataFrame:
    cast = {own.name: own.alias("").cast(enums[own.name]) for own in frame if own.name in enums}
    return pl.DataFrame(frame.to_dict() | cast) if cast else frame
