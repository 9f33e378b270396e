"""Results with their keys in front."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from polars_bayes._keys.numbering import gathered


def require_no_clash(by: Iterable[str], outputs: Iterable[str]) -> None:
    if clash := sorted(set(by) & set(outputs)):
        raise ValueError(f"the key column '{clash[0]}' has the name of a result column; rename it")


def with_keys(
    keys: pl.DataFrame, by: Sequence[str], columns: Mapping[str, pl.Series], repeats: int = 1
) -> pl.DataFrame:
    """`columns` after the keys, under their own names, with each key on `repeats` rows."""
    require_no_clash(by, columns)
    if by and repeats != 1:
        rows = np.repeat(np.arange(keys.height, dtype=np.uint32), repeats)
        keys = gathered(keys, pl.Series(rows))
    named = {**dict(zip(by, keys, strict=True)), **columns}
    # A list is faster, but from one Polars would rename a column whose name is empty.
    return pl.DataFrame(named if "" in named else [own.alias(name) for name, own in named.items()])


def cycled(name: str, values: Sequence[str], times: int) -> pl.Series:
    """`values` over and over, as a String column."""
    series = pl.Series(name, values, dtype=pl.String)
    if times == 1:
        return series
    if len(values) == 1:
        return series.new_from_index(0, times)
    return series.gather(np.tile(np.arange(len(values), dtype=np.uint32), times))
