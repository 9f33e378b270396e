"""The questions that every kind of fit answers, under the same names and columns."""

from __future__ import annotations

import abc
import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _native
from polars_bayes._base.arguments import number, probability
from polars_bayes._base.draws import Seed
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.agreement import require_same_specification
from polars_bayes._statistics.accumulation import accumulate
from polars_bayes._statistics.gathering import Batch, Gathered, Gatherer
from polars_bayes.priors.base import Prior
from polars_bayes.priors.matching import sigma_column
from polars_bayes.results import coefficients, draws
from polars_bayes.results.files import write_fit
from polars_bayes.results.new_rows import Prepared, evaluated, options_for, placed
from polars_bayes.results.printing import describe
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved, Stored, packed

if TYPE_CHECKING:
    import xarray


class BaseFit(abc.ABC):
    """A fit of any kind. With `by`, every table starts with the keys and is sorted by them."""

    def __init__(
        self, solution: Solution, gatherer: Gatherer[Any], gathered: Gathered[Any]
    ) -> None:
        self._solution = solution
        self._gatherer = gatherer
        self._gathered = gathered

    @property
    def formula(self) -> str:
        return self._solution.specification.formula.text

    @property
    def prior(self) -> Prior:
        return self._solution.prior

    @property
    def terms(self) -> list[str]:
        return list(self._solution.terms)

    @property
    def by(self) -> list[str]:
        return list(self._solution.by)

    @property
    def keys(self) -> pl.DataFrame:
        """The key of each group, in the order of every result."""
        return self._solution.table({})

    @property
    def n(self) -> int:
        """The observations used, over all groups."""
        return round(self._solution.model.n)

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """`term, n, mean, sd, lower, upper` of each coefficient. It is exact, with no draws."""
        return coefficients.summary(self._solution, level)

    def status(self) -> pl.DataFrame:
        """Each group's `status`: "ok", or why some or all of its answers are null or NaN."""
        return self._solution.table({"status": self._solution.model.statuses()})

    def dispersion(self, level: float = 0.95) -> pl.DataFrame:
        """`mean, sd, lower, upper` of the noise variance, sigma²."""
        if (name := sigma_column(self.prior)) is not None:
            raise ValueError(f"sigma is known row by row, from column '{name}'")
        return self._solution.table(self._solution.model.dispersion(probability(level)))

    def vcov(self) -> npt.NDArray[np.float64]:
        """The coefficients' covariance: (p, p), or with `by` (groups, p, p). Null is NaN."""
        width = len(self.terms)
        matrices = self._solution.model.covariance().reshape(-1, width, width)
        return matrices if self.by else matrices[0]

    def criteria(self) -> pl.DataFrame:
        """`dic, pd, log_evidence`. The evidence is null under `Flat`, which is improper."""
        return self._solution.table(self._solution.model.criteria())

    def sample(self, n: int = 1000, *, seed: Seed = None) -> pl.DataFrame:
        """`n` independent draws for each group: a column per term, and `(sigma)` if unknown."""
        return draws.sample(self._solution, n, seed)

    def to_xarray(self, n: int = 1000, *, chains: int = 4, seed: Seed = None) -> xarray.Dataset:
        """`chains` runs of `n` draws, with dims (chain, draw, term), for ArviZ. Needs xarray."""
        return draws.to_xarray(self._solution, n, chains, seed)

    def predict(
        self,
        new: IntoFrame,
        *,
        level: float = 0.95,
        interval: Literal["mean", "observation"] = "mean",
        scale: Literal["response", "link"] = "response",
    ) -> pl.DataFrame:
        """`mean, sd, lower, upper` for each row of `new`, in order, on the scale of the left side.

        A group never seen gets the prior's prediction. A new observation has the weight in the
        fit's weights column if `new` has one, and otherwise 1. `scale="link"` gives the linear
        predictor, which in a linear model is the mean response.
        """
        if interval not in ("mean", "observation"):
            raise ValueError(f"interval must be 'mean' or 'observation', got {interval!r}")
        if scale not in ("response", "link"):
            raise ValueError(f"scale must be 'response' or 'link', got {scale!r}")
        is_noisy = interval == "observation"
        prepared = self._prepare(new, "new", is_noisy=is_noisy)
        columns = self._predicted(prepared, probability(level), is_noisy=is_noisy, scale=scale)
        return pl.DataFrame(list(columns.values()))

    def simulate(
        self, data: IntoFrame, n: int = 1000, *, seed: Seed = None
    ) -> npt.NDArray[np.float64]:
        """An (n, rows) array of posterior predictive responses for the rows of `data`."""
        return self._prepare(data, "data", is_noisy=True).simulate(n, seed)

    def residuals(self, data: IntoFrame) -> pl.Series:
        """The response less its posterior mean, for each row of `data`."""
        prepared = self._prepare(data, "data", is_noisy=False, has_response=True)
        return prepared.model.residuals(prepared.rows)

    def contrast(
        self, weights: coefficients.Contrasts, *, level: float = 0.95, value: float = 0.0
    ) -> pl.DataFrame:
        """Exact `mean, sd, lower, upper` of linear combinations of the coefficients.

        `weights` maps terms to numbers, or names to such mappings, or is an array with a column
        per term. `prob_below` and `prob_above` are the probabilities on each side of `value`.
        """
        return coefficients.contrast(self._solution, weights, level, value)

    def tail_probabilities(
        self, value: float | Sequence[float] | Mapping[str, float] = 0.0
    ) -> pl.DataFrame:
        """Each term's probability on either side of `value`, and its tail at the prior mean."""
        return coefficients.tail_probabilities(self._solution, value)

    def update(self, more: IntoFrame, *, discount: float = 1) -> Self:
        """The fit of all rows so far and `more`, with the same levels and bases.

        The earlier rows count `discount` times as much, as under `counts`. The prior is unchanged.
        """
        if not 0 < number(discount, "discount") <= 1:
            raise ValueError(f"discount must be above 0 and at most 1, got {discount!r}")
        specification, gatherer = self._solution.specification, self._gatherer
        specification.require_row_wise()
        later = accumulate(gatherer, specification, as_source(more, "more"))
        earlier = self._gathered
        if discount < 1:
            part = gatherer.discounted(earlier.part, float(discount))
            earlier = dataclasses.replace(earlier, part=part)
        return self._refitted(gatherer.joined(specification, [earlier, later]))

    def merge(self, other: Self) -> Self:
        """The fit of the rows of both, which must be of the same model and prior."""
        if type(other) is not type(self):
            raise TypeError(
                f"other must be a fit from {self._gatherer.call}(), got {type(other).__name__}"
            )
        specification = self._solution.specification
        require_same_specification(specification, other._solution.specification)
        ours, theirs = ({**fit._settings(), "prior": fit.prior} for fit in (self, other))
        for name, value in ours.items():
            if value != theirs[name]:
                raise ValueError(f"the fits differ in {name}: {value} and {theirs[name]}")
        footprint = self._gathered.footprint.merged_with(other._gathered.footprint)
        gathered = self._gatherer.joined(specification, [self._gathered, other._gathered])
        return self._refitted(dataclasses.replace(gathered, footprint=footprint))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fit as one Parquet file, replacing any old one only once it is complete."""
        write_fit(path, *packed(self._saved()))

    def __repr__(self) -> str:
        return describe(
            self._solution,
            self._gatherer.call,
            self._statuses_to_print(),
            self._printed_lines(),
            self._printed_tables(),
        )

    def _saved(self) -> Saved:
        specification, footprint = self._solution.specification, self._gathered.footprint
        return Saved(self._gatherer.call, specification, self.prior, footprint, self._stored())

    def _prepare(
        self, data: IntoFrame, argument: str, *, is_noisy: bool, has_response: bool = False
    ) -> Prepared:
        """The way in for every question about rows."""
        source, specification = as_source(data, argument), self._solution.specification
        options = options_for(specification, source, is_noisy=is_noisy, has_response=has_response)
        return self._placed(evaluated(specification, source, options, has_response=has_response))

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

    # What a kind of fit may change.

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


def solution_of(fit: BaseFit) -> Solution:
    """What the functions of this layer that take a fit work on."""
    return fit._solution
