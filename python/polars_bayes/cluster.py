"""`lmb` on a Dask cluster: partitions are summarised where they are, and the results merged."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_bayes import _keys
from polars_bayes._arguments import IntoKeys, key_names, optional_module
from polars_bayes._data import Frame, as_frame
from polars_bayes._groups import Groups
from polars_bayes._matching import core_prior, require_regression, sigma_column
from polars_bayes._model import Options, Specification
from polars_bayes._reading import accumulate
from polars_bayes.fit import SUMMARY_COLUMNS, Fit
from polars_bayes.formula.learning import Query
from polars_bayes.priors import Flat, Prior

#: The results that one task merges.
_FAN_IN = 8


def _opened(partition: Any) -> Frame:
    if isinstance(partition, str | os.PathLike):
        return pl.scan_parquet(os.fspath(partition))
    return as_frame(partition, "each partition")


def _schema(partition: Any) -> pl.Schema:
    return _opened(partition).collect_schema()


def _run(partition: Any, query: Query) -> pl.DataFrame:
    return query(_opened(partition).lazy()).collect(engine="streaming")


def _summarise(partition: Any, specification: Specification) -> Groups:
    return accumulate(specification, _opened(partition))


def lmb_dask(
    formula: str,
    partitions: Any,
    prior: Prior = Flat(),
    *,
    client: Any = None,
    by: IntoKeys = None,
    weights: str | None = None,
    counts: str | None = None,
    offset: str | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> Fit:
    """The fit that `lmb` would give for all `partitions` together, computed by a Dask `client`.

    `partitions` is a Dask DataFrame, or a list of Parquet paths, frames, or futures or delayed
    objects that give frames. Levels and bases are agreed across all of them first.
    """
    client = client or optional_module("distributed", "dask").get_client()
    require_regression(prior)
    keys, options = key_names(by), Options(weights, counts, offset, sigma_column(prior))
    _keys.require_no_clash(keys, SUMMARY_COLUMNS)
    for name, value in options.given().items():
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a column name here, got {type(value).__name__}")
    parts = partitions.to_delayed() if hasattr(partitions, "to_delayed") else partitions
    if not isinstance(parts, list | tuple) or not parts:
        raise TypeError("partitions must be a Dask DataFrame, or a list that is not empty")
    delayed = optional_module("dask", "dask").delayed
    parts = [delayed(part, traverse=False, pure=False) for part in parts]

    def scan(query: Query) -> pl.DataFrame:
        results: list[pl.DataFrame] = client.compute(
            [delayed(_run)(part, query) for part in parts], sync=True
        )
        return pl.concat(results, how="vertical_relaxed")

    schema = client.compute(delayed(_schema)(parts[0]), sync=True)
    specification = Specification.learn(formula, schema, scan, keys, options, levels)
    core_prior(prior, specification.terms)
    shared = delayed(specification, traverse=False)
    tree = [delayed(_summarise)(part, shared) for part in parts]
    while len(tree) > 1:
        starts = range(0, len(tree), _FAN_IN)
        tree = [delayed(Groups.merged)(tree[start : start + _FAN_IN], keys) for start in starts]
    return Fit(specification, prior, client.compute(tree[0], sync=True))
