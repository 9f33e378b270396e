"""A formula's group terms, gathered by the keys that they vary by."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_bayes import _keys
from polars_bayes._design.rows import design_places
from polars_bayes._design.specification import Specification
from polars_bayes._native.multilevel import NO_LEVEL, Placement
from polars_bayes._statistics.gathering import Batch
from polars_bayes.formula.design import Varying
from polars_bayes.results import lookup


class Grouping(NamedTuple):
    name: str
    keys: tuple[str, ...]
    terms: tuple[Varying, ...]
    """Effects are correlated within a term, and independent between terms."""
    places: tuple[int, ...]
    """Of those terms among the formula's."""

    @property
    def columns(self) -> list[str]:
        return [column for term in self.terms for column in term.terms]

    @property
    def layouts(self) -> list[tuple[int, bool]]:
        return [(len(term.terms), term.intercept) for term in self.terms]

    def spreads(self) -> Iterator[tuple[str, str | None]]:
        """The column of each sd, or the two of each correlation, in the order of the core."""
        for term in self.terms:
            yield from ((column, None) for column in term.terms)
            for place, later in enumerate(term.terms):
                yield from ((column, later) for column in term.terms[:place])


def groupings_of(specification: Specification) -> list[Grouping]:
    """In the order of the formula."""
    varying = specification.varying
    groupings = []
    for name in dict.fromkeys(term.group for term in varying):
        places = tuple(place for place, term in enumerate(varying) if term.group == name)
        terms = tuple(varying[place] for place in places)
        groupings.append(Grouping(name, terms[0].keys, terms, places))
    return groupings


def varying_specs(groupings: Sequence[Grouping], batch: Batch) -> list[list[dict[str, Any]]]:
    """The design of each term of each grouping."""
    return [[batch.rows.varying[place] for place in own.places] for own in groupings]


def placement(batch: Batch, names: Sequence[str], levels: pl.DataFrame) -> Placement:
    """Finds the rows' keys, which have these `names`, among a fit's `levels`.

    A row has no level if it has a null in a varying column.
    """
    values, ids = _keys.numbered(_keys.keys_of(batch.frame, names))
    varying = (batch.columns[at] for spec in batch.rows.varying for at in design_places(spec))
    if holes := [own.is_null() for own in varying if own.has_nulls()]:
        ids = ids.set(functools.reduce(operator.or_, holes), NO_LEVEL)
    found = lookup.positions(levels, values, names, len(names)).fill_null(NO_LEVEL)
    return Placement(ids.to_numpy(), found.to_numpy())
