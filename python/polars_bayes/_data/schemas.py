"""Schemas whose dtypes are found only for the columns that are looked up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import polars as pl

_Value = TypeVar("_Value")


class OnDemand(Mapping[str, _Value]):
    """A value for each column, found when first looked up. Those columns are then `in_use`."""

    def __init__(self, names: Iterable[str], find: Callable[[str], _Value]) -> None:
        self._names = dict.fromkeys(names)
        self._find = find
        self.in_use: dict[str, _Value] = {}

    def __getitem__(self, name: str) -> _Value:
        if name not in self._names:
            raise KeyError(name)
        if name not in self.in_use:
            self.in_use[name] = self._find(name)
        return self.in_use[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def schema_on_demand(frame: pl.DataFrame | pl.LazyFrame) -> OnDemand[pl.DataType]:
    if isinstance(frame, pl.DataFrame):
        # Polars is slow to build the dtype of a large Enum.
        return OnDemand(frame.columns, lambda name: frame.get_column(name).dtype)
    dtypes = frame.collect_schema()
    return OnDemand(dtypes, dtypes.__getitem__)
