"""Data sets simulated one at a time, to set beside the one that was observed."""

from __future__ import annotations

from polars_bayes import _native
from polars_bayes._base.draws import Seed
from polars_bayes._data.opening import IntoFrame
from polars_bayes.results.base import BaseFit, solution_of
from polars_bayes.results.new_rows import read_once


class Replicator:
    """Reads `data` once, so that it may be a stream, and then simulates it any number of times."""

    def __init__(self, fit: BaseFit, data: IntoFrame) -> None:
        solution = solution_of(fit)
        if len(solution.responses) > 1:
            raise ValueError("a predictive check is of one response; fit that one alone")
        frame = read_once([solution.specification], data)
        with_response = fit._prepare(frame, "data", is_noisy=False, has_response=True)
        self.observed = fit._observed(with_response).to_numpy()
        self.response_name = solution.specification.formula.response.spelling()
        self._prepared = fit._prepare(frame, "data", is_noisy=True)

    def simulate(self, seed: Seed) -> _native.Floats:
        """One posterior predictive response for each row."""
        return self._prepared.simulate(1, seed).ravel()
