"""Reads a source in batches, and merges what is made of each."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

import polars as pl

from polars_bayes._data.batches import with_progress
from polars_bayes._data.sources import Source, slices

_Part = TypeVar("_Part")


class Reduction(NamedTuple, Generic[_Part]):
    """How rows become one result."""

    call: str
    """The function at work, as a progress bar names it."""
    of: Callable[[pl.DataFrame], _Part]
    merged: Callable[[list[_Part]], _Part]
    """The part of the rows of one or more parts, which come in that order."""
    size: Callable[[_Part], int]
    """What merging a part costs, in any unit."""

    def run(
        self,
        source: Source,
        names: Sequence[str],
        rows: int,
        begun: Iterable[pl.DataFrame] | None = None,
    ) -> _Part:
        """Reads the columns `names`, so many `rows` at a time: anew, or from a pass `begun`."""
        if source.height is not None and source.height <= rows:
            return self.of(source.collect(names))
        if begun is None:
            batches = source.batches(names, rows)
        else:
            batches = (batch for piece in begun for batch in slices(piece, rows))
        with (
            contextlib.closing(batches),
            contextlib.closing(with_progress(batches, source.height, self.call)) as shown,
        ):
            return self._folded(map(self.of, shown))

    def _folded(self, parts: Iterable[_Part]) -> _Part:
        """Merges later parts into the first only once they are together as large as it is.

        So the work is linear even if every batch brings new groups, and the parts that wait are
        never more than a few times the result. After a merge that saved little, more may wait.
        """
        held: list[_Part] = []
        patience = 1
        for part in parts:
            held.append(part)
            first, *later = map(self.size, held)
            if sum(later) >= patience * first:
                held = [self.merged(held)]
                has_shrunk = self.size(held[0]) < 0.9 * (first + sum(later))
                patience = 1 if has_shrunk else 4
        return self.merged(held)
