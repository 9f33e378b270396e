"""What a kind of model makes of its rows. All the passes need to know of it."""

from __future__ import annotations

import abc
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, NamedTuple, TypeVar

import polars as pl

from polars_bayes import _native
from polars_bayes._design.footprint import Footprint
from polars_bayes._design.rows import SIZES, Rows, design_places, matrix_spec, only_where
from polars_bayes._design.specification import Specification
from polars_bayes._design.usable import MULTIPLIERS

Part = TypeVar("Part")


class Batch(NamedTuple):
    """Some rows, unusable ones included."""

    rows: Rows
    columns: list[pl.Series]
    """The values of `rows.inputs`."""
    frame: pl.DataFrame
    """The data's own columns, keys among them."""

    def checksums(self) -> dict[str, int]:
        """The sums that tell which rows are usable, and what their first response is."""
        spec, columns = self.rows.spec, self.columns
        sizes = {name: columns[spec[name][1]] for name in SIZES if spec[name]}
        offset = [] if spec["offset"] is None else [spec["offset"]]
        responses = spec["responses"][:1] if self.rows.separates_responses else spec["responses"]
        places = [*responses, *design_places(spec), *offset]
        others = [*(columns[at] for at in places), *sizes.values()]
        multipliers = [sizes[name] for name in MULTIPLIERS if name in sizes]
        response = columns[responses[0]]
        if multipliers or any(series.has_nulls() for series in others):
            response = only_where(response, _native.usable_rows(others, multipliers))
        constant = matrix_spec(1, True, []) | {"responses": [0]}
        inputs = [response]
        if "counts" in sizes:
            constant["counts"] = (spec["counts"][0], 1)
            inputs.append(sizes["counts"])
        return _native.Stats.of(constant, inputs, []).stats.checksums()


@dataclass(frozen=True)
class Gathered(Generic[Part]):
    """What a gatherer made of some rows, and which rows they were."""

    part: Part
    footprint: Footprint = field(default_factory=Footprint)
    null_columns: frozenset[str] = frozenset()
    """Where no row may be usable, the data's columns that are all null, for the error to name."""


class Gatherer(abc.ABC, Generic[Part]):
    """Reduces batches to parts that merge. On a cluster, it and its parts are pickled."""

    #: The function that fits the model, as a progress bar names it.
    call: ClassVar[str]
    takes_group_terms: ClassVar[bool] = False
    takes_cbind: ClassVar[bool] = False
    #: Whether each response of a `cbind` has a model, and usable rows, of its own.
    separates_responses: ClassVar[bool] = False

    @abc.abstractmethod
    def of(self, specification: Specification, batch: Batch) -> Part:
        """The part of one batch, which may have no usable rows."""

    @abc.abstractmethod
    def merged(self, specification: Specification, parts: Sequence[Part]) -> Part:
        """The part of the rows of all `parts`, which come in that order."""

    @abc.abstractmethod
    def size(self, part: Part) -> int:
        """What merging it costs, in any unit, such as its number of groups."""

    @abc.abstractmethod
    def discounted(self, part: Part, discount: float) -> Part:
        """The part that its rows would give if their counts were multiplied by `discount`."""

    def checksums(self, part: Part, batch: Batch) -> dict[str, int]:
        """The sums of the batch's footprint. A part that already has them can spare this pass."""
        return batch.checksums()

    def joined(
        self, specification: Specification, gathered: Sequence[Gathered[Part]]
    ) -> Gathered[Part]:
        """`merged`, with the footprints."""
        if len(gathered) == 1:
            return gathered[0]
        return Gathered(
            self.merged(specification, [own.part for own in gathered]),
            functools.reduce(Footprint.followed_by, (own.footprint for own in gathered)),
            frozenset.intersection(*(own.null_columns for own in gathered)),
        )
