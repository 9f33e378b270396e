"""An Arrow RecordBatchReader that is too long to hold, and whose dictionaries may grow."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import polars as pl

from polars_bayes._base.columns import column
from polars_bayes._data.batches import resumed
from polars_bayes._data.foreign import ArrowTable, dictionary_values, holds_pandas_objects
from polars_bayes._data.streams import Passes, Stream


def long_stream(start: list[Any], reader: Any, argument: str) -> Stream:
    """The batches `start` and then the rest of `reader`. Its categories are those seen so far."""
    import pyarrow

    table = ArrowTable(pyarrow.Table.from_batches(start))
    categories: dict[str, Any] = {name: table.categories(name) for name in table.categorical}
    dictionaries = {name: start[-1].column(name).dictionary for name in categories}

    def rest() -> Iterator[Any]:
        for batch in reader:
            for name, last in dictionaries.items():
                if not (own := batch.column(name).dictionary).equals(last):
                    dictionaries[name] = own
                    both = pl.concat([categories[name], dictionary_values(own)])
                    categories[name] = both.drop_nulls().unique(maintain_order=True)
            yield batch

    schema, batches = reader.schema, resumed(start, rest())
    if objects := [name for name, own in dictionaries.items() if holds_pandas_objects(own.type)]:
        schema = _with_labels(start[0], objects).schema
        batches = (_with_labels(batch, objects) for batch in batches)
    whole = pyarrow.RecordBatchReader.from_batches(schema, batches)
    frame = pl.scan_arrow_c_stream(whole).select(map(column, table.positions))
    return Stream(frame, itertools.repeat(frame), Passes(), argument, categories)


def _with_labels(batch: Any, names: list[str]) -> Any:
    """The batch with these dictionaries of intervals or periods as text, which Polars can read."""
    import pyarrow

    for name in names:
        values = batch.column(name)
        labels = dictionary_values(values.dictionary).to_list()
        texts = pyarrow.DictionaryArray.from_arrays(values.indices, pyarrow.array(labels, "string"))
        batch = batch.set_column(batch.schema.get_field_index(name), name, texts)
    return batch
