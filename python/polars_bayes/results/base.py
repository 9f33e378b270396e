"""The questions that every kind of fit answers, under the same names and columns."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes._base.arguments import number, probability
from polars_bayes._base.draws import Seed
from polars_bayes._base.terms import require_terms
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.agreement import require_same_specification
from polars_bayes._statistics.accumulation import accumulate
from polars_bayes._statistics.gathering import Gathered
from polars_bayes.priors.base import Prior
from polars_bayes.priors.matching import sigma_column
from polars_bayes.results import coefficients, draws, scoring
from polars_bayes.results.back_transform import MEDIAN_LEVEL, back_transformed, inverses
from polars_bayes.results.files import write_fit
from polars_bayes.results.kind import FitKind
from polars_bayes.results.marginal_means import marginal_means
from polars_bayes.results.new_rows import (
    read_once,
)
from polars_bayes.results.printing import Printout, describe
from polars_bayes.results.responses import row_table
from polars_bayes.results.solution import Solution
from polars_bayes.results.storage import Saved, packed

if TYPE_CHECKING:
    import xarray


class BaseFit(FitKind):
    """A fit of any kind. With `by`, every table starts with the keys and is sorted by them."""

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

    def posterior(
        self, term: str, *, group: str | None = None, level: float = 0.95
    ) -> pl.DataFrame:
        """One coefficient as a column `posterior`, for `quantile`, `compare` and the rest."""
        self._require_no_group(group)
        terms = self._solution.terms
        if not isinstance(term, str):
            raise TypeError(f"term must be the name of one term, got {term!r}")
        require_terms([term], terms, "term")
        column = self._solution.model.term_posterior(terms.index(term), probability(level))
        return self._solution.table({"posterior": column})

    def sample(
        self, n: int = 1000, *, group: str | None = None, seed: Seed = None, index: bool = False
    ) -> pl.DataFrame:
        """`n` independent draws for each group: a column per term, and `(sigma)` if unknown.

        `index` adds a column `draw`, which numbers them from zero in each group.
        """
        self._require_no_group(group)
        return draws.sample(self._solution, n, seed, index=index)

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
        back_transform: bool = False,
    ) -> pl.DataFrame:
        """`mean, sd, lower, upper` for each row of `new`, in order, on the scale of the left side.

        A group never seen gets the prior's prediction. A new observation has the weight in the
        fit's weights column if `new` has one, and otherwise 1. `scale="link"` gives the linear
        predictor, which in a linear model is the mean response. For a left side such as `log(y)`,
        `back_transform` gives `median, lower, upper` in the units of y.
        """
        if interval not in ("mean", "observation"):
            raise ValueError(f"interval must be 'mean' or 'observation', got {interval!r}")
        if scale not in ("response", "link"):
            raise ValueError(f"scale must be 'response' or 'link', got {scale!r}")
        is_noisy = interval == "observation"
        if back_transform and scale == "link":
            raise ValueError(
                "back_transform gives the units of the response; leave out scale='link'"
            )
        undo = inverses(self._solution.specification.formula) if back_transform else None
        prepared = self._prepare(new, "new", is_noisy=is_noisy)
        columns = self._predicted(prepared, probability(level), is_noisy=is_noisy, scale=scale)
        if undo is not None:
            centre = self._predicted(prepared, MEDIAN_LEVEL, is_noisy=is_noisy, scale=scale)
            columns = back_transformed(undo, centre, columns)
        return row_table(columns, self._solution.responses)

    def simulate(
        self, data: IntoFrame, n: int = 1000, *, seed: Seed = None
    ) -> npt.NDArray[np.float64]:
        """An (n, rows) array of posterior predictive responses for the rows of `data`."""
        return self._prepare(data, "data", is_noisy=True).simulate(n, seed)

    def residuals(self, data: IntoFrame) -> pl.Series | pl.DataFrame:
        """The response less its posterior mean, for each row of `data`.

        It is a Series; or for several responses, a table of `response, residual`.
        """
        prepared = self._prepare(data, "data", is_noisy=False, has_response=True)
        residuals, responses = prepared.model.residuals(prepared.rows), self._solution.responses
        return row_table({"residual": residuals}, responses) if responses else residuals

    def score(self, data: IntoFrame, *, level: float = 0.95) -> pl.DataFrame:
        """`n, rmse, coverage, log_score` of the predictions for `data`, usually a holdout.

        `coverage` is that of the intervals for new observations, and `log_score` is the mean log
        predictive density. `n` counts the rows that have a response and a prediction.
        """
        prepared = self._prepare(data, "data", is_noisy=True, has_response=True, has_counts=True)
        predicted = self._predicted(prepared, probability(level), is_noisy=True, scale="response")
        observed, log_densities = self._observed(prepared), self._log_densities(prepared)
        return scoring.score(self._solution, prepared, observed, predicted, log_densities)

    def loo(self, data: IntoFrame, *, level: float = 0.95) -> pl.DataFrame:
        """`mean, lower, upper, log_density` of each fitted row in `data`, predicted without it.

        A row with `counts` loses one of its observations. One that cannot be predicted gets nulls.
        """
        columns = self._left_out(self._fitted_rows(data), probability(level))
        ordered = {name: columns[name] for name in scoring.LOO_COLUMNS}
        return row_table(ordered, self._solution.responses)

    def marginal_means(
        self, data: IntoFrame, factor: str, *, control: object = None, level: float = 0.95
    ) -> pl.DataFrame:
        """`mean, sd, lower, upper` of the mean response over `data`, with `factor` at each level.

        With a `control` level, they are of the difference from it.
        """
        level = probability(level)
        return marginal_means(
            self._solution,
            read_once([self._solution.specification], data),
            factor,
            control,
            lambda rows: self._prepare(rows, "data", is_noisy=False, has_counts=True),
            lambda at, baseline: self._averaged(at, baseline, level),
        )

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
            earlier = Gathered(part, earlier.footprint.discounted(), earlier.null_columns)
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
        return self._printout().text()

    def _repr_html_(self) -> str:
        return self._printout().html()

    def _printout(self) -> Printout:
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

    def _require_no_group(self, group: str | None) -> None:
        if group is not None:
            raise ValueError(
                f"group is for a multilevel fit, but this is from {self._gatherer.call}(); "
                "leave it out"
            )


def solution_of(fit: BaseFit) -> Solution:
    """What the functions of this layer that take a fit work on."""
    return fit._solution
