"""The questions that every kind of fit answers, under the same names and columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes._base.arguments import probability
from polars_bayes._base.draws import Seed
from polars_bayes._data.opening import IntoFrame
from polars_bayes.priors.base import Prior
from polars_bayes.priors.matching import sigma_column
from polars_bayes.results import coefficients, draws
from polars_bayes.results.new_rows import prepare
from polars_bayes.results.printing import describe
from polars_bayes.results.solution import Solution

if TYPE_CHECKING:
    import xarray


class BaseFit:
    """A fit of any kind. With `by`, every table starts with the keys and is sorted by them."""

    #: The function that makes fits of this kind, as printing names it.
    _call: ClassVar[str]

    def __init__(self, solution: Solution) -> None:
        self._solution = solution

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
    ) -> pl.DataFrame:
        """`mean, sd, lower, upper` for each row of `new`, in order, on the scale of the left side.

        A group never seen gets the prior's prediction. A new observation has the weight in the
        fit's weights column if `new` has one, and otherwise 1.
        """
        if interval not in ("mean", "observation"):
            raise ValueError(f"interval must be 'mean' or 'observation', got {interval!r}")
        is_noisy = interval == "observation"
        prepared = prepare(self._solution, new, "new", is_noisy=is_noisy)
        columns = prepared.model.predict(prepared.rows, probability(level), is_noisy=is_noisy)
        return pl.DataFrame(list(columns.values()))

    def simulate(
        self, data: IntoFrame, n: int = 1000, *, seed: Seed = None
    ) -> npt.NDArray[np.float64]:
        """An (n, rows) array of posterior predictive responses for the rows of `data`."""
        return prepare(self._solution, data, "data", is_noisy=True).simulate(n, seed)

    def residuals(self, data: IntoFrame) -> pl.Series:
        """The response less its posterior mean, for each row of `data`."""
        prepared = prepare(self._solution, data, "data", is_noisy=False, has_response=True)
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

    def __repr__(self) -> str:
        return describe(self._solution, self._call, self._statuses_to_print())

    def _statuses_to_print(self) -> pl.Series:
        return self._solution.model.statuses()


def solution_of(fit: BaseFit) -> Solution:
    """What the functions of this layer that take a fit work on."""
    return fit._solution
