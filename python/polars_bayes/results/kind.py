"""What a kind of fit supplies, or may change, for the questions that all fits share."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, Self

import polars as pl

from polars_bayes import _native
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.options import Options
from polars_bayes._statistics.gathering import Batch, Gathered, Gatherer
from polars_bayes.results import scoring
from polars_bayes.results.new_rows import (
    Prepared,
    evaluated,
    holds_trials,
    options_for,
    placed,
)
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved, Stored


class FitKind(abc.ABC):
    """A solved model with the rows that it gathered, and the way in for new rows."""

    def __init__(
        self, solution: Solution, gatherer: Gatherer[Any], gathered: Gathered[Any]
    ) -> None:
        self._solution = solution
        self._gatherer = gatherer
        self._gathered = gathered

    def _prepare(
        self,
        data: IntoFrame,
        argument: str,
        *,
        is_noisy: bool,
        has_response: bool = False,
        has_counts: bool = False,
    ) -> Prepared:
        """New rows, with what a question needs of them."""
        source, specification = as_source(data, argument), self._solution.specification
        has_response = has_response or (is_noisy and holds_trials(specification, source))
        options = options_for(
            specification,
            source,
            is_noisy=is_noisy,
            has_response=has_response,
            has_counts=has_counts,
        )
        return self._placed(evaluated(specification, source, options, has_response=has_response))

    def _fitted_rows(self, data: IntoFrame) -> Prepared:
        """Rows of the fit, read just as they were for it."""
        specification = self._solution.specification
        batch = evaluated(specification, as_source(data), Options._fields, has_response=True)
        scoring.require_fitted_rows(self._gathered.footprint, batch)
        return self._placed(batch)

    # What each kind of fit must supply.

    @abc.abstractmethod
    def _refitted(self, gathered: Gathered[Any]) -> Self:
        """The same model and prior, for other rows."""

    @abc.abstractmethod
    def _stored(self) -> Stored:
        """What a file must hold beside the specification, the prior and the footprint."""

    @classmethod
    @abc.abstractmethod
    def _restored(cls, saved: Saved) -> Self:
        """The fit that was saved."""

    @abc.abstractmethod
    def _log_densities(self, prepared: Prepared) -> pl.Series:
        """The log posterior predictive density, or mass, of each row's response."""

    @abc.abstractmethod
    def _left_out(self, prepared: Prepared, level: float) -> _native.Table:
        """The columns of `loo`. Of a row with a count c, min(c, 1) is left out."""

    @abc.abstractmethod
    def _averaged(self, at: Prepared, control: Prepared | None, level: float) -> _native.Table:
        """`mean, sd, lower, upper` for each group of `at`.

        They are of the mean response averaged over its rows, each as often as it counts, less the
        same average over `control`.
        """

    # What a kind of fit may change.

    def _observed(self, prepared: Prepared) -> pl.Series:
        """Each row's response, on the scale on which a new observation is predicted."""
        return prepared.response()

    def _settings(self) -> Mapping[str, object]:
        """The arguments of its own on which fits must agree to be merged."""
        return {}

    def _placed(self, batch: Batch) -> Prepared:
        """New rows with the part of the model that they need."""
        return placed(self._solution, batch)

    def _predicted(
        self, prepared: Prepared, level: float, *, is_noisy: bool, scale: str
    ) -> _native.Table:
        return prepared.model.predict(prepared.rows, level, is_noisy=is_noisy)

    def _printed_lines(self) -> list[str]:
        """More lines for the head of the printout."""
        return []

    def _printed_tables(self) -> Mapping[str, pl.DataFrame]:
        """Tables to print below the summary, by title."""
        return {}

    def _statuses_to_print(self) -> pl.Series:
        return self._solution.model.statuses()
