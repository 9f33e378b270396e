"""Tables in memory that are not Polars', converted a column at a time."""

from __future__ import annotations

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_bayes._base.labels import PANDAS_TYPES, label
from polars_bayes._data.arrays import from_array, from_list


def is_from(library: str, class_name: str, value: object) -> bool:
    """Whether `value` is of this class of a library that need not be installed."""
    kind: type = type(value)
    return (library, class_name) in _ancestry(kind)


@functools.lru_cache(maxsize=256)
def _ancestry(kind: type) -> set[tuple[str, str]]:
    return {(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__}


#: A column's values, and its categories in order if it has any.
_Column: TypeAlias = tuple[pl.Series, pl.Series | None]


class ForeignTable(ABC):
    """A `categorical` column of text becomes an Enum. Any other keeps the dtype of its values."""

    def __init__(
        self, labels: Sequence[object], height: int, are_categories: Iterable[bool]
    ) -> None:
        names = list(map(str, labels))
        self.positions = {name: position for position, name in enumerate(names)}
        self.categorical = list(itertools.compress(names, are_categories))
        self.height = height
        self._names = names
        self._converted: dict[str, _Column] = {}

    @abstractmethod
    def convert(self, position: int) -> _Column: ...

    def column(self, name: str) -> pl.Series:
        return self._column(name)[0]

    def categories(self, name: str) -> pl.Series | None:
        return self._column(name)[1]

    def _column(self, name: str) -> _Column:
        if name in self._converted:
            return self._converted[name]
        if self._names.count(name) > 1:
            raise ValueError(f"the data has more than one column '{name}'; rename the others")
        try:
            values, categories = self.convert(self.positions[name])
        except (
            TypeError,
            ValueError,
            OverflowError,
            NotImplementedError,
            pl.exceptions.PolarsError,
        ) as error:
            reason = str(error).partition("\n")[0][:200]
            raise TypeError(
                f"column '{name}' does not hold one type that Polars can read; convert it to "
                f"numbers or to text ({reason})"
            ) from error
        if categories is not None and categories.dtype == pl.String:
            values = values.cast(pl.Enum(categories))
        self._converted[name] = values.alias(name), categories
        return self._converted[name]


class PandasTable(ForeignTable):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame.columns, len(frame), map(_is_pandas_category, frame.dtypes))
        self.columns = frame.iloc

    def convert(self, position: int) -> _Column:
        return _from_pandas(self.columns[:, position])


def _is_pandas_category(dtype: object) -> bool:
    arrow_type = getattr(dtype, "pyarrow_dtype", None)
    return type(dtype).__name__ == "CategoricalDtype" or getattr(arrow_type, "ordered", False)


def _from_pandas(values: Any) -> _Column:
    if is_from("pandas", "SparseDtype", values.dtype):
        values = values.sparse.to_dense()
    if is_from("pandas", "IntervalDtype", values.dtype):
        values = values.astype("category")
    if not _is_pandas_category(values.dtype):
        return pl.Series(values), None
    if is_from("pandas", "ArrowDtype", values.dtype):
        return _from_dictionary(values.array.__arrow_array__())
    labels = values.array.categories
    # Intervals, periods and mixtures are known by how they print.
    if labels.inferred_type in ("interval", "period", "mixed", "mixed-integer", "empty"):
        categories = pl.Series(list(map(label, labels)), dtype=pl.String)
    else:
        categories = pl.Series(labels)
    choices = categories.cast(pl.Enum(categories)) if categories.dtype == pl.String else categories
    # The code of a missing value is -1, which picks the null at the end.
    return choices.extend_constant(None, 1).gather(values.array.codes), categories


class ArrowTable(ForeignTable):
    """A dictionary is a category if it is ordered or from pandas, and else just an encoding."""

    def __init__(self, table: Any) -> None:
        described = table.schema.pandas_metadata or {}
        columns = described.get("columns", ())
        self.pandas_categories = {
            column.get("field_name") for column in columns if column["pandas_type"] == "categorical"
        }
        index = [name for name in described.get("index_columns", ()) if isinstance(name, str)]
        unnamed = [name for name in index if name.startswith("__index_level_")]
        self.table = table.drop_columns([name for name in unnamed if name in table.column_names])
        super().__init__(
            self.table.column_names, table.num_rows, map(self._is_category, self.table.schema)
        )

    def _is_category(self, field: Any) -> bool:
        return is_from("pyarrow", "DictionaryType", field.type) and (
            field.type.ordered or field.name in self.pandas_categories
        )

    def convert(self, position: int) -> _Column:
        values = self.table.column(position)
        if not self._is_category(self.table.field(position)):
            return pl.Series(values), None
        return _from_dictionary(values)


def _from_dictionary(values: Any) -> _Column:
    chunks = values.chunks or [values.combine_chunks()]
    listed = [dictionary_values(chunk.dictionary) for chunk in chunks]
    categories = pl.concat(listed).drop_nulls().unique(maintain_order=True)
    if categories.dtype == pl.String:
        listed = [own.cast(pl.Enum(categories)) for own in listed]
    codes = [pl.Series(chunk.indices) for chunk in chunks]
    return pl.concat(map(pl.Series.gather, listed, codes), rechunk=True), categories


def dictionary_values(dictionary: Any) -> pl.Series:
    if holds_pandas_objects(dictionary.type):
        return pl.Series(list(map(label, dictionary.to_pandas())), dtype=pl.String)
    return pl.Series(dictionary)


def holds_pandas_objects(arrow_type: object) -> bool:
    return getattr(arrow_type, "extension_name", None) in PANDAS_TYPES


class MappingTable(ForeignTable):
    """Columns by name, read as pandas reads them: NaN is missing, and a scalar fills its column."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self.columns = [list(x) if isinstance(x, Iterator) else x for x in columns.values()]
        lengths = {
            len(values): label
            for label, values in zip(columns, self.columns, strict=True)
            if _is_column(values)
        }
        if len(lengths) > 1:
            (length, label), (other_length, other_label), *_ = lengths.items()
            raise ValueError(
                f"the columns differ in length: '{label}' has {length:,} values and "
                f"'{other_label}' has {other_length:,}"
            )
        height = next(iter(lengths), 1 if columns else 0)
        dtypes = [getattr(values, "dtype", None) for values in self.columns]
        super().__init__(list(columns), height, map(_is_pandas_category, dtypes))

    def convert(self, position: int) -> _Column:
        values = self.columns[position]
        if isinstance(values, pl.Series):
            return values, None
        if is_from("pandas", "Series", values):
            return _from_pandas(values)
        if _needs_pandas(values):
            import pandas

            return _from_pandas(pandas.Series(values))
        if not _is_column(values):
            scalar = values[()] if isinstance(values, np.ndarray) else values
            return from_list([scalar]).new_from_index(0, self.height), None
        if isinstance(values, np.ndarray) and values.dtype == object:
            values = values.tolist()
        if isinstance(values, list | tuple):
            return from_list(values), None
        return from_array(values), None


def _needs_pandas(values: object) -> bool:
    if isinstance(values, list | tuple):
        first = values[0] if values else None
        return is_from("pandas", "Interval", first) or is_from("pandas", "Period", first)
    return is_from("pandas", "Index", values) or is_from("pandas", "ExtensionArray", values)


def _is_column(values: object) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim > 0
    return isinstance(values, Sized) and not isinstance(values, str | bytes | Mapping)
