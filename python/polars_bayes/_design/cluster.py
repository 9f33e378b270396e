"""Partitions on a Dask cluster, as the data of a formula."""

from __future__ import annotations

from typing import Any

from polars_bayes._data.cluster import DaskPartitions, listed_partitions
from polars_bayes._design.options import Options
from polars_bayes.formula.syntax import parse


def on_cluster(
    formula: str, partitions: Any, client: Any, keys: tuple[str, ...], options: Options
) -> DaskPartitions:
    """`partitions` as data for any model. `keys` are the key columns that `formula` lacks."""
    for name, value in options.given().items():
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a column name here, got {type(value).__name__}")
    parts = listed_partitions(partitions, "partitions")
    nodes = [node for side in parse(formula) for node in side.walk()]
    kinds = {node.kind for node in nodes}
    mentioned = {node.text for node in nodes if node.kind in ("name", "string")}
    names = None if "dot" in kinds else {*mentioned, *keys, *options.inputs()}
    return DaskPartitions(
        client, parts, by=keys, inputs=options.inputs(), names=names, is_plain="call" not in kinds
    )
