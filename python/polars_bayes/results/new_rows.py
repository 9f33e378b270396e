"""Rows put to a fit after the event: to predict, simulate or diagnose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.draws import Seed, draw_count, seed_value
from polars_bayes._data.sources import Source
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.gathering import Batch
from polars_bayes.results.solution import Solution


class Prepared(NamedTuple):
    """New rows, with the part of a model that they need."""

    rows: _native.NewRows
    model: _native.Model
    """With just the groups of these rows; one never seen has no data."""
    keys: pl.DataFrame
    """Those of the model's groups."""

    def response(self) -> pl.Series:
        values: pl.Series = self.rows.columns[self.rows.spec["responses"][0]]
        return values.cast(pl.Float64)

    def simulate(self, n: int, seed: Seed) -> _native.Floats:
        parameters = max(self.keys.height, 1) * (self.rows.spec["width"] + 1)
        count = draw_count(n, self.rows.height + parameters)
        return self.model.simulate(self.rows, count, seed_value(seed), _keys.for_streams(self.keys))


def evaluated(
    specification: Specification, source: Source, options: Sequence[str], *, has_response: bool
) -> Batch:
    """The rows of `source` as the model sees them, with no options but these."""
    specification = specification.only(*options)
    source, rows, names = specification.rows(source, has_response=has_response, for_fitting=False)
    frame = source.collect([*specification.by, *rows.design.columns, *names.values()])
    columns = rows.evaluate(frame, names if has_response else None)
    return Batch(rows, rows.masked(frame, columns), frame)


def options_for(
    specification: Specification, source: Source, *, is_noisy: bool, has_response: bool
) -> list[str]:
    """Weights and trials do not change a mean, and are optional unless there is a response."""

    def is_at_hand(option: str) -> bool:
        inputs = specification.only(option).options.inputs()
        return has_response or all(name in source.schema for name in inputs)

    sizes = ["trials", "weights"] if is_noisy else ["trials"] if has_response else []
    given = specification.options.given()
    kept = [option for option in sizes if option in given and is_at_hand(option)]
    return ["offset", "exposure", *kept, *(["sigma"] if is_noisy else [])]


def placed(solution: Solution, batch: Batch) -> Prepared:
    """Finds each row's group."""
    model, by = solution.model, solution.by
    keys = _keys.keys_of(batch.frame, by)
    groups = None
    if by:
        keys, groups = _keys.numbered(keys)
        model = model.take(_keys.positions_in(solution.keys, keys, by))
    rows = _native.NewRows(batch.rows.spec, batch.columns, batch.frame.height, groups)
    return Prepared(rows, model, keys)
