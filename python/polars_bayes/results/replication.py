"""Data sets simulated one at a time, to set beside the one that was observed."""

from __future__ import annotations

import polars as pl

from polars_bayes import _native
from polars_bayes._base.draws import Seed
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.specification import Specification
from polars_bayes.results.base import BaseFit, solution_of


class Replicator:
    """Reads `data` once, so that it may be a stream, and then simulates it any number of times."""

    def __init__(self, fit: BaseFit, data: IntoFrame) -> None:
        solution = solution_of(fit)
        frame = _read_once(solution.specification, data)
        with_response = fit._prepare(frame, "data", is_noisy=False, has_response=True)
        self.observed = with_response.response().to_numpy()
        self.response_name = solution.specification.formula.response.spelling()
        self._prepared = fit._prepare(frame, "data", is_noisy=True)

    def simulate(self, seed: Seed) -> _native.Floats:
        """One posterior predictive response for each row."""
        return self._prepared.simulate(1, seed).ravel()


def _read_once(specification: Specification, data: IntoFrame) -> pl.DataFrame:
    """Whatever columns of `data` the model may read."""
    source = as_source(data)
    _, rows, _ = specification.only().rows(source)
    names = (*specification.by, *rows.design.columns, *specification.options.inputs())
    names += specification.noise_keys
    return source.collect(name for name in names if name in source.schema)
