"""Rows put to a fit after the event: to predict, simulate or diagnose."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.draws import Seed, draw_count, seed_value
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.options import Options
from polars_bayes.results.solution import Solution


class Prepared(NamedTuple):
    """New rows, with the part of a model that they need."""

    rows: _native.NewRows
    model: _native.Model
    """With just the groups of these rows; one never seen has no data."""
    keys: pl.DataFrame
    """Those of the model's groups."""

    def response(self) -> pl.Series:
        (place,) = self.rows.spec["responses"]
        values: pl.Series = self.rows.columns[place]
        return values.cast(pl.Float64)

    def simulate(self, n: int, seed: Seed) -> _native.Floats:
        parameters = max(self.keys.height, 1) * (self.rows.spec["width"] + 1)
        count = draw_count(n, self.rows.height + parameters)
        return self.model.simulate(self.rows, count, seed_value(seed), _keys.for_streams(self.keys))


def prepare(
    solution: Solution,
    data: IntoFrame,
    argument: str,
    *,
    is_noisy: bool,
    has_response: bool = False,
) -> Prepared:
    """Weights matter only to noise; they are optional unless the response is needed too."""
    source, by = as_source(data, argument), solution.by
    weights = Options(weights=solution.specification.options.weights)
    has_weights = has_response or set(weights.inputs()) <= set(source.schema)
    kept = ["offset"]
    if is_noisy:
        kept += ["sigma", "weights"] if has_weights else ["sigma"]
    specification = solution.specification.only(*kept)
    source, rows, options = specification.rows(source, has_response=has_response, for_fitting=False)
    frame = source.collect([*by, *rows.design.columns, *options.values()])
    columns = rows.evaluate(frame, options if has_response else None)

    model = solution.model
    keys = _keys.keys_of(frame, by)
    groups = None
    if by:
        keys, groups = _keys.numbered(keys)
        model = model.take(_keys.positions_in(solution.keys, keys, by))
    return Prepared(_native.NewRows(rows.spec, columns, frame.height, groups), model, keys)
