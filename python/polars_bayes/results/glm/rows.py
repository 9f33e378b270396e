"""The distinct rows of each group, as a fit gathers and saves them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._design.specification import Specification
from polars_bayes._native.glm import Family, KeptRows
from polars_bayes._statistics.gathering import Batch, Gatherer
from polars_bayes._statistics.groups import merged_keys
from polars_bayes.results.storage import Stored

_SIZE = "(rows)"
_OTHER_COLUMNS = ("response", "trials", "offset", "counts")


class GroupedRows(NamedTuple):
    """The keys are distinct and sorted. With no key columns there is one group."""

    keys: pl.DataFrame
    kept: KeptRows


def response_names(specification: Specification) -> list[str]:
    """What errors call the responses."""
    return [f"the response '{name}'" for name in specification.responses]


class GlmGatherer(Gatherer[GroupedRows]):
    call = "glmb"
    takes_cbind = True

    def __init__(self, family: Family) -> None:
        self.family = family

    def of(self, specification: Specification, batch: Batch) -> GroupedRows:
        keys, groups = _keys.keys_of(batch.frame, specification.by), None
        if specification.by:
            keys, ids = _keys.numbered(keys)
            ranks = _keys.ranks(keys)
            keys, groups = _keys.gathered(keys, ranks.first_rows), (ids, ranks.ids)
        names = response_names(specification)
        return GroupedRows(
            keys, KeptRows.of(batch.rows.spec, batch.columns, groups, self.family, names)
        )

    def merged(self, specification: Specification, parts: Sequence[GroupedRows]) -> GroupedRows:
        keys, targets = merged_keys([part.keys for part in parts], specification.by)
        count = keys.height if specification.by else 1
        return GroupedRows(keys, KeptRows.joined([part.kept for part in parts], targets, count))

    def size(self, part: GroupedRows) -> int:
        return part.kept.rows + part.keys.height

    def discounted(self, part: GroupedRows, discount: float) -> GroupedRows:
        return GroupedRows(part.keys, part.kept.discounted(discount))


def to_stored(rows: GroupedRows, details: Mapping[str, Any]) -> Stored:
    """A table of the groups' sizes, one of their keys, and one of their rows in turn."""
    parts = rows.kept.parts()
    columns = {f"predictor {index}": own for index, own in enumerate(parts["predictors"])}
    columns |= {name: parts[name] for name in _OTHER_COLUMNS if parts[name] is not None}
    tables = {"keys": rows.keys, "rows": pl.DataFrame(columns)}
    return Stored(
        pl.DataFrame({_SIZE: parts["sizes"]}), tables, {**details, "entries": parts["entries"]}
    )


def from_stored(specification: Specification, stored: Stored) -> GroupedRows:
    columns: _native.Table = stored.other_tables["rows"].to_dict()
    parts = {
        "width": len(specification.terms),
        "intercept": specification.formula.intercept,
        "entries": list(map(tuple, stored.details["entries"])),
        **{name: columns.pop(name, None) for name in _OTHER_COLUMNS},
        "predictors": list(columns.values()),
        "sizes": stored.table[_SIZE],
    }
    keys = stored.other_tables["keys"]
    if stored.table.height != (keys.height if specification.by else 1):
        raise ValueError("its keys do not match its groups")
    return GroupedRows(keys, KeptRows(parts))
