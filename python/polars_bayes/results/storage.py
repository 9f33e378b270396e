"""A fit of any kind as the model and the table of a saved file, and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from polars_bayes._design.footprint import Footprint
from polars_bayes._design.record import specification_from_record, specification_to_record
from polars_bayes._design.specification import Specification
from polars_bayes.priors.base import Prior
from polars_bayes.priors.record import prior_from_record, prior_to_record


class Stored(NamedTuple):
    """What one kind of fit saves of its own."""

    table: pl.DataFrame
    other_tables: Mapping[str, pl.DataFrame] = {}
    """By name, with any heights and dtypes."""
    details: Mapping[str, Any] = {}
    """Anything that JSON can hold."""


class Saved(NamedTuple):
    """All that a file holds."""

    kind: str
    specification: Specification
    prior: Prior
    footprint: Footprint
    stored: Stored


def packed(saved: Saved) -> tuple[dict[str, Any], pl.DataFrame]:
    """Several tables stand side by side, with nulls below the shorter ones."""
    table, others, details = saved.stored
    tables = {"": table, **others} if others else {}
    model = {
        "kind": saved.kind,
        **specification_to_record(saved.specification),
        "prior": prior_to_record(saved.prior),
        "footprint": saved.footprint.to_record(),
        "details": dict(details),
        "tables": {
            name: {"rows": own.height, "columns": own.columns} for name, own in tables.items()
        },
    }
    if not tables:
        return model, table
    height = max(own.height for own in tables.values())
    columns = {
        _stored_name(name, series.name): series.alias("").extend_constant(None, height - own.height)
        for name, own in tables.items()
        for series in own
    }
    return model, pl.DataFrame(columns)


def unpacked(model: Mapping[str, Any], table: pl.DataFrame) -> Saved:
    def part(name: str, rows: int, columns: list[str]) -> pl.DataFrame:
        found = {own: table.get_column(_stored_name(name, own)) for own in columns}
        return pl.DataFrame(found).head(rows)

    tables = {name: part(name, **shape) for name, shape in model["tables"].items()}
    return Saved(
        model["kind"],
        specification_from_record(model),
        prior_from_record(model["prior"]),
        Footprint.from_record(model["footprint"]),
        Stored(tables.pop("", table), tables, model["details"]),
    )


def _stored_name(table: str, column: str) -> str:
    return f"({table}) {column}" if table else column
