"""A multilevel linear model's statistics as the tables of a saved file, and back."""

from __future__ import annotations

import polars as pl

from polars_bayes._design.specification import Specification
from polars_bayes._native.multilevel import Cells, CrossProducts
from polars_bayes.results.linear.storage import from_table, to_table
from polars_bayes.results.multilevel.statistics import Statistics, by_noise, structure_of
from polars_bayes.results.storage import Stored

_SUMS = "sums"


def to_stored(specification: Specification, statistics: Statistics, spread: float) -> Stored:
    tables = {f"levels {key}": levels for key, levels in enumerate(statistics.levels)}
    products = statistics.products.tables()
    for index, (levels, sums) in enumerate(products):
        rows = pl.Series(sums.reshape(len(levels[0]), -1)).arr.to_list()
        keys = {str(place): ids for place, ids in enumerate(levels)}
        tables[f"products {index}"] = pl.DataFrame({**keys, _SUMS: rows})
    details = {"spread": spread, "products": len(products), **statistics.products.totals()}
    return Stored(to_table(by_noise(specification), statistics.fixed), tables, details)


def from_stored(specification: Specification, stored: Stored) -> Statistics:
    table, tables, details = stored

    def cells(own: pl.DataFrame) -> Cells:
        levels = [ids.to_numpy() for ids in own.drop(_SUMS)]
        return Cells(levels, own[_SUMS].list.to_array(len(own[_SUMS][0])).to_numpy().ravel())

    levels = [tables[f"levels {key}"] for key in range(len(details["levels"]))]
    if [own.height for own in levels] != details["levels"]:
        raise ValueError("its tables differ in their number of levels")
    products = [cells(tables[f"products {index}"]) for index in range(details["products"])]
    return Statistics(
        from_table(by_noise(specification), table),
        levels,
        CrossProducts.from_parts(structure_of(specification), dict(details), products),
    )
