"""A specification as plain values, for a saved fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from polars_bayes._design.options import Options
from polars_bayes._design.specification import Specification
from polars_bayes.formula.design import Varying
from polars_bayes.formula.record import from_record, to_record


def specification_to_record(specification: Specification) -> dict[str, Any]:
    options = specification.options.given()
    for name, value in options.items():
        if not isinstance(value, str):
            raise ValueError(
                f"a fit with an expression for {name} cannot be saved, because expressions have no "
                f"lasting format; add it as a column and pass the column's name"
            )
    return {
        **to_record(specification.formula, specification.coding),
        "terms": specification.terms,
        "varying": specification.varying,
        "by": specification.by,
        "noise_keys": specification.noise_keys,
        "separates_responses": specification.separates_responses,
        "options": options,
        "learned": specification.learned,
    }


def specification_from_record(record: Mapping[str, Any]) -> Specification:
    formula, coding = from_record(record)
    varying = tuple(
        Varying(group, tuple(keys), tuple(terms), intercept)
        for group, keys, terms, intercept in record["varying"]
    )
    return Specification(
        formula,
        coding,
        tuple(record["terms"]),
        record["learned"],
        tuple(record["by"]),
        Options(**record["options"]),
        varying=varying,
        noise_keys=tuple(record["noise_keys"]),
        separates_responses=record["separates_responses"],
    )
