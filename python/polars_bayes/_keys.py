"""Group keys. Inside the package their columns are named by position, so that any name is safe."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _core

_ROW = "row"


def is_categorical(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def keys_of(frame: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    keys = [frame.get_column(name).alias(str(index)) for index, name in enumerate(by)]
    for name, key in zip(by, keys, strict=True):
        if key.to_physical().dtype == pl.Object:
            raise TypeError(f"column '{name}' cannot be a key: it is {key.dtype}")
    return pl.DataFrame(keys)


def gathered(keys: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    return keys.select(pl.all().gather(rows))


def _is_coded(key: pl.Series) -> bool:
    """Whether it is stored as plain integers. This avoids building the dtype of a large Enum."""
    stored = key.to_physical().dtype
    return stored.is_integer() and stored not in (pl.Int128, pl.UInt128)


def for_core(keys: pl.DataFrame, *, by_value: bool = False) -> list[pl.Series]:
    """The keys in dtypes that the core reads; `by_value`, without the codes of categories."""

    def readable(key: pl.Series) -> pl.Series:
        if not by_value and _is_coded(key):
            return key.to_physical()
        if key.dtype in (pl.Boolean, pl.Null):
            return key.cast(pl.UInt8)
        if key.dtype == pl.Float16:
            return key.cast(pl.Float32)
        if key.dtype.is_nested():
            return key.rank("dense")
        if key.dtype in (pl.Decimal, pl.Int128, pl.UInt128) or (
            by_value and is_categorical(key.dtype)
        ):
            return key.cast(pl.String)
        return key.to_physical()

    return [readable(key) for key in keys.iter_columns()]


def sort_order(keys: pl.DataFrame) -> pl.Series | None:
    """The order that sorts the keys, nulls first; None if they are sorted already."""
    if keys.width == 1 and _is_coded(keys.to_series()) and keys.to_series().is_sorted():
        return None
    if keys.width == 1 and keys.dtypes[0] in (pl.String, pl.Categorical):
        return _core.text_order(keys.to_series().cast(pl.String))
    return keys.with_row_index(_ROW).sort(keys.columns)[_ROW]


def run_ids(keys: pl.DataFrame) -> npt.NDArray[np.uint32]:
    """For sorted keys, each row's position among the distinct ones."""
    ids = keys.select(pl.struct(keys.columns).rle_id().cast(pl.UInt32))
    return ids.to_series().to_numpy()


def run_starts(ids: npt.NDArray[np.uint32]) -> npt.NDArray[np.intp]:
    return np.flatnonzero(np.diff(ids, prepend=-1))


def distinct(keys: pl.DataFrame) -> tuple[pl.DataFrame, npt.NDArray[np.uint32]]:
    """The sorted distinct keys, and each row's position among them."""
    order = sort_order(keys)
    ordered = keys if order is None else gathered(keys, order)
    ids = run_ids(ordered)
    positions = np.empty_like(ids)
    positions[slice(None) if order is None else order.to_numpy()] = ids
    return gathered(ordered, pl.Series(run_starts(ids))), positions


def aligned(
    ours: pl.DataFrame, theirs: pl.DataFrame, by: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both frames in dtypes under which equal keys match."""
    casts: dict[str, pl.DataType] = {}
    for name, a, b in zip(by, ours.iter_columns(), theirs.iter_columns(), strict=True):
        if a.dtype == b.dtype:
            continue
        if is_categorical(a.dtype) and is_categorical(b.dtype):
            fits = not isinstance(a.dtype, pl.Enum) or (
                b.cast(pl.String).cast(a.dtype, strict=False).null_count() == b.null_count()
            )
            casts[a.name] = a.dtype if fits else pl.String()
            theirs = theirs.cast({b.name: pl.String})
        elif pl.Null in (a.dtype, b.dtype) or (a.dtype.is_numeric() and b.dtype.is_numeric()):
            both = pl.concat([a.clear().to_frame(), b.clear().to_frame()], how="vertical_relaxed")
            casts[a.name] = both.dtypes[0]
        elif (
            isinstance(a.dtype, pl.Datetime)
            and isinstance(b.dtype, pl.Datetime)
            and a.dtype.time_zone == b.dtype.time_zone
        ):
            casts[a.name] = max(
                a.dtype, b.dtype, key=lambda own: ["ms", "us", "ns"].index(own.time_unit)
            )
        else:
            raise TypeError(f"the key '{name}' is {a.dtype} in the fit, but {b.dtype} here")
    exprs = [pl.col(name).cast(dtype) for name, dtype in casts.items()]
    return (ours.with_columns(exprs), theirs.with_columns(exprs)) if casts else (ours, theirs)


def positions_in(known: pl.DataFrame, keys: pl.DataFrame, by: Sequence[str]) -> pl.Series:
    """Each row's position among the `known` keys, or null."""
    known, keys = aligned(known, keys, by)
    indexed = known.with_row_index(_ROW)
    joined = keys.join(
        indexed, on=known.columns, how="left", nulls_equal=True, maintain_order="left"
    )
    return joined[_ROW].cast(pl.UInt32)


def require_no_clash(by: Iterable[str], outputs: Iterable[str]) -> None:
    if clash := sorted(set(by) & set(outputs)):
        raise ValueError(f"the key column '{clash[0]}' has the name of a result column; rename it")


def with_keys(
    keys: pl.DataFrame, by: Sequence[str], columns: Sequence[pl.Series], repeats: int = 1
) -> pl.DataFrame:
    """`columns` after the keys, under their own names, with each key on `repeats` rows."""
    require_no_clash(by, (series.name for series in columns))
    if by and repeats != 1:
        rows = np.repeat(np.arange(keys.height, dtype=np.uint32), repeats)
        keys = gathered(keys, pl.Series(rows))
    named = [key.alias(name) for key, name in zip(keys.iter_columns(), by, strict=True)]
    return pl.DataFrame([*named, *columns])


def cycled(name: str, values: Sequence[str], times: int) -> pl.Series:
    """`values` over and over, as a String column."""
    series = pl.Series(name, values, dtype=pl.String)
    if len(values) == 1 or times == 1:
        return series if times == 1 else series.new_from_index(0, times)
    return series.gather(np.tile(np.arange(len(values), dtype=np.uint32), times))
