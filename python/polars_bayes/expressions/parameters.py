"""Parameters of a prior that come from columns, as inputs of a call into the plugin."""

from __future__ import annotations

from typing import Any

from polars_bayes._base.columns import IntoValue
from polars_bayes._base.plugin import Input


def add_parameter(
    inputs: list[Input],
    name: str,
    index: int,
    value: IntoValue,
    *,
    per_group: bool,
    argument: str | None = None,
) -> dict[str, Any]:
    """Appends a prior parameter that comes from columns to `inputs`, and describes where it is."""
    source = Input.of(value, argument or f"the prior's {name}")
    first = len(inputs)
    # A group's smallest and largest value let the plugin check that it has only one.
    ends = [source.expr.nan_min(), source.expr.nan_max()] if per_group else [source.expr]
    inputs.extend(Input(end, source.label, is_measure=True) for end in ends)
    return {"name": name, "index": index, "label": source.label, "inputs": (first, len(inputs) - 1)}
