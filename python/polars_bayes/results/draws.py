"""Independent draws of the coefficients and the noise."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.draws import Seed, draw_count, draw_index, seed_value
from polars_bayes._base.optional import optional_module
from polars_bayes._base.terms import SIGMA
from polars_bayes.results.solution import Solution

if TYPE_CHECKING:
    import xarray


def sample(solution: Solution, n: int, seed: Seed, *, index: bool = False) -> pl.DataFrame:
    names = [*solution.terms, SIGMA]
    _keys.require_no_clash(solution.by, names)
    count = draw_count(n, solution.model.groups * (len(names) + 2 * len(solution.by)))
    keys = _keys.for_streams(solution.keys)
    columns = solution.model.sample(names, count, seed_value(seed), keys)
    if index:
        numbers = draw_index(count, solution.model.groups)
        # A term keeps its name, and the index gives way.
        columns = {"(draw)" if numbers.name in columns else numbers.name: numbers, **columns}
    return solution.table(columns, count)


def to_xarray(solution: Solution, n: int, chains: int, seed: Seed) -> xarray.Dataset:
    module = optional_module("xarray", "xarray")
    groups, terms = solution.model.groups, list(solution.terms)
    chain_count = draw_count(chains, 1, "chains")
    chain_length = draw_count(n, 2 * chains * groups * (len(terms) + 1))
    draws = sample(solution, chains * n, seed)

    def by_chain(name: str) -> _native.Floats:
        values = draws.get_column(name).to_numpy().reshape(groups, chain_count, chain_length)
        return np.moveaxis(values, 0, 2) if solution.by else values[0]

    dims = ("chain", "draw", "group") if solution.by else ("chain", "draw")
    coefficients = np.stack([by_chain(term) for term in terms], axis=-1)
    variables = {"coefficients": ((*dims, "term"), coefficients)}
    if SIGMA in draws.columns:
        variables["sigma"] = (dims, by_chain(SIGMA).copy())  # Polars' own memory is read-only.
    coords = {"chain": range(chains), "draw": range(n), "term": terms}
    # ArviZ finds the dimensions by name, so here it is a key that gives way.
    keys = {
        f"({key.name})" if key.name in {*coords, *variables} else key.name: (
            "group",
            key.to_numpy(),
        )
        for key in solution.table({})
    }
    dataset: xarray.Dataset = module.Dataset(variables, coords=coords | keys)
    return dataset
