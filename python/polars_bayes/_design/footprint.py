"""What a fit remembers of which rows it holds, to refuse comparing or merging the wrong fits."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import polars as pl

_MODULUS = 2**64

#: About so many responses, evenly spaced, stand for the order of a batch.
_ORDER_SAMPLE = 1024


class Checksums(NamedTuple):
    """Sums over the rows that were read. Those of hashes and positions wrap around at 2⁶⁴."""

    rows: int
    responses: int
    """Of a hash of each response that was used."""
    dropped: int
    positions: int
    """Of the positions of the dropped rows."""
    squared_positions: int
    order: int = 0
    """A hash of the order of the responses, where rows were dropped."""
    causes: frozenset[str] = frozenset()
    """The columns that may have dropped rows."""

    def followed_by(self, later: Checksums) -> Checksums:
        start = self.rows
        positions = later.positions + later.dropped * start
        squares = later.squared_positions + 2 * later.positions * start + later.dropped * start**2
        return Checksums(
            self.rows + later.rows,
            (self.responses + later.responses) % _MODULUS,
            self.dropped + later.dropped,
            (self.positions + positions) % _MODULUS,
            (self.squared_positions + squares) % _MODULUS,
            (31 * self.order + later.order) % _MODULUS,
            self.causes | later.causes,
        )

    def dropped_other_rows(self, other: Checksums) -> bool:
        """Whether other columns dropped rows at other places, from rows in the same order.

        Rows with equal responses differ only by their places, which say nothing in another order.
        """
        is_same_size = (self.rows, self.dropped) == (other.rows, other.dropped)
        are_aligned = is_same_size and self.order == other.order
        places, others = ((own.positions, own.squared_positions) for own in (self, other))
        return are_aligned and self.causes != other.causes and places != others


class Footprint(NamedTuple):
    readings: frozenset[str] = frozenset()
    """A random name for each separate reading of rows that the fit started from."""
    checksums: Checksums | None = None
    """None if they are not known, as in a file of format 1."""

    @classmethod
    def of_reading(cls, rows: int, sums: Mapping[str, Any]) -> Footprint:
        checksums = Checksums(rows, **sums)
        has_rows = rows > checksums.dropped
        return cls(frozenset([os.urandom(12).hex()] if has_rows else []), checksums)

    def with_causes(self, causes: Iterable[str], responses: pl.Series) -> Footprint:
        """The footprint of one batch, with why and from what order it dropped its rows."""
        assert self.checksums is not None
        if step := len(responses) // _ORDER_SAMPLE:
            responses = responses.alias("").gather_every(step)
        order = zlib.crc32(responses.cast(pl.Float64).to_numpy().tobytes())
        checksums = self.checksums._replace(order=order, causes=frozenset(causes))
        return self._replace(checksums=checksums)

    def followed_by(self, later: Footprint) -> Footprint:
        """With more rows that were just read. One name is enough to recognise both."""
        ours, theirs = self.checksums, later.checksums
        checksums = None if ours is None or theirs is None else ours.followed_by(theirs)
        return Footprint(self.readings or later.readings, checksums)

    def discounted(self) -> Footprint:
        """The footprint once no row counts in full. The readings still tell that they are held."""
        return self._replace(checksums=Checksums(0, 0, 0, 0, 0))

    def merged_with(self, other: Footprint) -> Footprint:
        if self.readings & other.readings:
            raise ValueError(
                "the fits share rows, which merging would count twice: they are the same fit, or "
                "both were updated or merged from one; fit the new rows alone, or use update()"
            )
        return self.followed_by(other)._replace(readings=self.readings | other.readings)

    def has_other_rows(self, other: Footprint) -> bool:
        """Whether the fits are known to hold different rows, in whatever order they were read."""
        ours, theirs = self.checksums, other.checksums
        if ours is None or theirs is None:
            return False
        return ours.responses != theirs.responses or ours.dropped_other_rows(theirs)

    def to_record(self) -> dict[str, Any]:
        own = self.checksums
        checksums = own and own._asdict() | {"causes": sorted(own.causes)}
        return {"readings": sorted(self.readings), "checksums": checksums}

    @classmethod
    def from_record(cls, value: Mapping[str, Any]) -> Footprint:
        own = value["checksums"]
        checksums = own and Checksums(**own | {"causes": frozenset(own.get("causes", ()))})
        return cls(frozenset(value["readings"]), checksums)
