"""`lmb` and `lmerb` on a Dask cluster: partitions are summarised where they are, and merged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from polars_bayes._base.arguments import IntoKeys, key_names
from polars_bayes._design.cluster import on_cluster
from polars_bayes._design.options import Options
from polars_bayes.models.linear import lmb
from polars_bayes.models.multilevel import grouping_keys, lmerb, noise_keys
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import Flat
from polars_bayes.priors.matching import require_regression, sigma_column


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
    spread: float = 1,
    noise: IntoKeys = None,
) -> Any:
    """The fit that `lmb` would give for all `partitions` together, computed by a Dask `client`.

    `partitions` is a Dask DataFrame, or a list of Parquet paths, frames, or futures or delayed
    objects that give frames. Dtypes, levels and bases are agreed across all of them first.

    A formula with group terms gives the fit of `lmerb`, which takes `spread` and `noise`.
    """
    require_regression(prior)
    keys = key_names(by)
    options = Options(weights, counts, offset, sigma_column(prior))
    shared: dict[str, Any] = {
        "weights": weights,
        "counts": counts,
        "offset": offset,
        "levels": levels,
    }
    if not grouping_keys(formula):
        if noise is not None or spread != 1:
            raise ValueError("spread and noise need a formula with a group term, such as (1 | g)")
        return lmb(
            formula,
            on_cluster(formula, partitions, client, keys, options),
            prior,
            by=keys,
            **shared,
        )
    if keys:
        raise ValueError("a formula with group terms is one model of all the rows, and takes no by")
    source = on_cluster(formula, partitions, client, noise_keys(formula, noise), options)
    return lmerb(formula, source, prior, spread=spread, noise=noise, **shared)
