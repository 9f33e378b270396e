"""A fitted linear model: its sufficient statistics and prior, and every answer they give."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _core, _keys
from polars_bayes._base.arguments import Seed, draw_count, optional_module, probability, seed_value
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.groups import Groups
from polars_bayes._statistics.passes import accumulate
from polars_bayes.priors.kinds import IndependentNormalGamma, Normal, Prior
from polars_bayes.priors.matching import core_prior, sigma_column
from polars_bayes.results import new_rows
from polars_bayes.results.linear import checks, storage
from polars_bayes.results.printing import as_text

if TYPE_CHECKING:
    import xarray

SUMMARY_COLUMNS = ("term", "n", "mean", "sd", "lower", "upper")
SIGMA = "(sigma)"
_PRINTED_GROUPS = 5
_INTEGRATED_GROUPS = 10_000


class Fit:
    """What `lmb` returns. It holds no rows and never changes: `update` and `merge` give a new one.

    With `by`, every table starts with the keys and is sorted by them.
    """

    def __init__(self, specification: Specification, prior: Prior, groups: Groups) -> None:
        self._specification = specification
        self._prior = prior
        self._groups = groups
        self._model = _core.Model(groups.stats, core_prior(prior, specification.terms))
        if not specification.by:
            checks.require_posterior(self)

    @property
    def formula(self) -> str:
        return self._specification.formula.text

    @property
    def prior(self) -> Prior:
        return self._prior

    @property
    def terms(self) -> list[str]:
        return list(self._specification.terms)

    @property
    def by(self) -> list[str]:
        return list(self._specification.by)

    @property
    def keys(self) -> pl.DataFrame:
        """The key of each group, in the order of every result."""
        return self._table([])

    @property
    def n(self) -> int:
        """The observations used, over all groups."""
        return round(self._groups.stats.n)

    def _table(self, columns: Sequence[pl.Series], repeats: int = 1) -> pl.DataFrame:
        return _keys.with_keys(self._groups.keys, self.by, columns, repeats)

    def _term_table(self, columns: Sequence[pl.Series], names: Sequence[str]) -> pl.DataFrame:
        terms = _keys.cycled("term", names, self._groups.stats.groups)
        return self._table([terms, *columns], len(names))

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """`term, n, mean, sd, lower, upper` of each coefficient. It is exact, with no draws."""
        return self._term_table(self._model.summary(probability(level)), self.terms)

    def status(self) -> pl.DataFrame:
        """Each group's `status`: "ok", or why some or all of its answers are null or NaN."""
        return self._table([self._model.statuses()])

    def dispersion(self, level: float = 0.95) -> pl.DataFrame:
        """`mean, sd, lower, upper` of the noise variance, sigma²."""
        if (name := sigma_column(self.prior)) is not None:
            raise ValueError(f"sigma is known row by row, from column '{name}'")
        return self._table(self._model.dispersion(probability(level)))

    def vcov(self) -> npt.NDArray[np.float64]:
        """The coefficients' covariance: (p, p), or with `by` (groups, p, p). Null is NaN."""
        width = len(self.terms)
        matrices = self._model.covariance().reshape(-1, width, width)
        return matrices if self.by else matrices[0]

    def criteria(self) -> pl.DataFrame:
        """`dic, pd, log_evidence`. The evidence is null under `Flat`, which is improper."""
        return self._table(self._model.criteria())

    def sample(self, n: int = 1000, *, seed: Seed = None) -> pl.DataFrame:
        """`n` independent draws for each group: a column per term, and `(sigma)` if unknown."""
        names = [*self.terms, SIGMA]
        _keys.require_no_clash(self.by, names)
        count = draw_count(n, self._groups.stats.groups * (len(names) + 2 * len(self.by)))
        keys = _keys.for_streams(self._groups.keys)
        draws = self._model.sample(count, seed_value(seed), keys)
        return self._table(
            [column.alias(name) for column, name in zip(draws, names, strict=False)], count
        )

    def to_xarray(self, n: int = 1000, *, chains: int = 4, seed: Seed = None) -> xarray.Dataset:
        """`chains` runs of `n` draws, with dims (chain, draw, term), for ArviZ. Needs xarray."""
        module = optional_module("xarray", "xarray")
        groups, width = self._groups.stats.groups, len(self.terms)
        shape = (
            groups,
            draw_count(chains, 1, "chains"),
            draw_count(n, 2 * chains * groups * (width + 1)),
        )
        draws = self.sample(chains * n, seed=seed).get_columns()[len(self.by) :]
        values = np.stack([column.to_numpy().reshape(shape) for column in draws], axis=-1)
        values = np.moveaxis(values, 0, 2) if self.by else values[0]
        dims = ("chain", "draw", "group") if self.by else ("chain", "draw")
        variables = {"coefficients": ((*dims, "term"), values[..., :width])}
        if len(draws) > width:
            variables["sigma"] = (dims, values[..., width])
        coords = {"chain": range(chains), "draw": range(n), "term": self.terms}
        _keys.require_no_clash(self.by, [*coords, *variables])
        keys = {key.name: ("group", key.to_numpy()) for key in self.keys.iter_columns()}
        dataset: xarray.Dataset = module.Dataset(variables, coords=coords | keys)
        return dataset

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
        rows = new_rows.prepare(self, new, "new", is_noisy=is_noisy)
        return pl.DataFrame(rows.model.predict(rows.arguments, probability(level), is_noisy))

    def simulate(
        self, data: IntoFrame, n: int = 1000, *, seed: Seed = None
    ) -> npt.NDArray[np.float64]:
        """An (n, rows) array of posterior predictive responses for the rows of `data`."""
        return new_rows.simulate(self, new_rows.prepare(self, data, "data", is_noisy=True), n, seed)

    def residuals(self, data: IntoFrame) -> pl.Series:
        """The response less its posterior mean, for each row of `data`."""
        return new_rows.residuals(self, data)

    def influence(self, data: IntoFrame) -> pl.DataFrame:
        """`fitted, residual, std_residual, leverage, cooks_distance` for the fitted rows."""
        return new_rows.influence(self, data)

    def contrast(
        self, weights: checks.Contrasts, *, level: float = 0.95, value: float = 0.0
    ) -> pl.DataFrame:
        """Exact `mean, sd, lower, upper` of linear combinations of the coefficients.

        `weights` maps terms to numbers, or names to such mappings, or is an array with a column
        per term. `prob_below` and `prob_above` are the probabilities on each side of `value`.
        """
        return checks.contrast(self, weights, level, value)

    def tail_probabilities(
        self, value: float | Sequence[float] | Mapping[str, float] = 0.0
    ) -> pl.DataFrame:
        """Each term's probability on either side of `value`, and its tail at the prior mean."""
        return checks.tail_probabilities(self, value)

    def prior_check(self, level: float = 0.95) -> pl.DataFrame:
        """Whether each term's prior interval misses the one that the data give on their own."""
        return checks.prior_check(self, level)

    def update(self, more: IntoFrame) -> Fit:
        """The fit of all rows so far and `more`, with the same levels and bases."""
        self._specification.require_row_wise()
        groups = accumulate(self._specification, as_source(more, "more"))
        return Fit(self._specification, self.prior, Groups.merged([self._groups, groups], self.by))

    def merge(self, other: Fit) -> Fit:
        """The fit of the rows of both, which must be of the same model and prior."""
        if not isinstance(other, Fit):
            raise TypeError(f"other must be a fit, got {type(other).__name__}")
        self._specification.require_same(other._specification)
        if self.prior != other.prior:
            raise ValueError(f"the fits differ in prior: {self.prior} and {other.prior}")
        footprint = self._groups.footprint.merged_with(other._groups.footprint)
        groups = Groups.merged([self._groups, other._groups], self.by)
        return Fit(self._specification, self.prior, groups._replace(footprint=footprint))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fit as one Parquet file, replacing any old one only once it is complete."""
        storage.save(self._specification, self.prior, self._groups, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._specification, self.prior, self._groups)

    def __repr__(self) -> str:
        groups, shown = self._groups.stats.groups, self
        size = f"{self.n:,} observations"
        if self.by:
            size += f" in {groups:,} groups by {', '.join(self.by)}"
        if groups > _PRINTED_GROUPS:
            size += f"; the first {_PRINTED_GROUPS} follow"
            first = self._groups.stats.take(pl.Series(range(_PRINTED_GROUPS), dtype=pl.UInt32))
            shown = Fit(
                self._specification,
                self.prior,
                Groups(self._groups.keys.head(_PRINTED_GROUPS), first),
            )
        lines = [f"lmb: {self.formula}", f"prior: {self.prior}", f"{size}; 95% intervals"]
        if baselines := self._specification.baselines():
            lines.append(f"baselines: {', '.join(f'{k} = {v}' for k, v in baselines.items())}")
        return "\n".join([*lines, *self._status_lines(), as_text(shown.summary())])

    def _status_lines(self) -> list[str]:
        """A line that counts the groups that lack some answer, if there are any."""
        statuses = self._statuses_to_print()
        failed = statuses.filter(statuses != "ok").value_counts().sort("status")
        if failed.is_empty():
            return []
        if not self.by:
            return [f"status: {failed['status'].item()}, so some answers are null"]
        counts = ", ".join(f"{count:,} {status}" for status, count in failed.rows())
        total = failed["count"].sum()
        return [f"{total:,} of {len(statuses):,} groups lack some answers ({counts}); see status()"]

    def _statuses_to_print(self) -> pl.Series:
        stats = self._groups.stats
        if isinstance(self.prior, IndependentNormalGamma) and stats.groups > _INTEGRATED_GROUPS:
            # Any proper prior finds the groups with NaN, without an integral for each.
            quick = core_prior(Normal(0, 1, sigma=1), self._specification.terms)
            return _core.Model(stats, quick).statuses()
        return self._model.statuses()


def load(path: str | os.PathLike[str]) -> Fit:
    """Reads a fit written by `Fit.save`."""
    return Fit(*storage.load(path))
