"""What a fit remembers of which rows it holds, to refuse comparing or merging the wrong fits."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

_MODULUS = 2**64


class Checksums(NamedTuple):
    """Sums over the rows that were read. All but the counts wrap around at 2⁶⁴."""

    rows: int
    responses: int
    """Of a hash of each response that was used."""
    dropped: int
    positions: int
    """Of the positions of the dropped rows."""
    squared_positions: int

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
        )


class Footprint(NamedTuple):
    readings: frozenset[str] = frozenset()
    """A random name for each separate reading of rows that the fit started from."""
    checksums: Checksums | None = None
    """None if they are not known, as in a file of format 1."""

    @classmethod
    def of_reading(cls, rows: int, sums: Mapping[str, int]) -> Footprint:
        checksums = Checksums(rows, **sums)
        has_rows = rows > checksums.dropped
        return cls(frozenset([os.urandom(12).hex()] if has_rows else []), checksums)

    def followed_by(self, later: Footprint) -> Footprint:
        """With more rows that were just read. One name is enough to recognise both."""
        ours, theirs = self.checksums, later.checksums
        checksums = None if ours is None or theirs is None else ours.followed_by(theirs)
        return Footprint(self.readings or later.readings, checksums)

    def merged_with(self, other: Footprint) -> Footprint:
        if self.readings & other.readings:
            raise ValueError(
                "the fits share rows, which merging would count twice: they are the same fit, or "
                "both were updated or merged from one; fit the new rows alone, or use update()"
            )
        return self.followed_by(other)._replace(readings=self.readings | other.readings)

    def has_other_rows(self, other: Footprint) -> bool:
        """Whether the responses differ, or other rows were dropped from tables of one length."""
        ours, theirs = self.checksums, other.checksums
        if ours is None or theirs is None:
            return False
        are_alike = (ours.rows, ours.dropped) == (theirs.rows, theirs.dropped)
        return ours != theirs if are_alike else ours.responses != theirs.responses

    def to_record(self) -> dict[str, Any]:
        checksums = self.checksums and self.checksums._asdict()
        return {"readings": sorted(self.readings), "checksums": checksums}

    @classmethod
    def from_record(cls, value: Mapping[str, Any]) -> Footprint:
        checksums = value["checksums"]
        return cls(frozenset(value["readings"]), checksums and Checksums(**checksums))
