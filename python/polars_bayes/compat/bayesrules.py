"""Teaching tables of a prior beside its posterior, as in the R package bayesrules."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from polars_bayes.expressions.posteriors import posterior_from_stats
from polars_bayes.expressions.queries import mode
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import Beta, Gamma, Normal
from polars_bayes.priors.parameters import checked_number


class Update(NamedTuple):
    """One conjugate update. With `n` of None there is a prior and no data."""

    prior: Prior
    n: float | None
    mean: float
    vague: Prior
    """The prior under which the posterior is the likelihood, scaled to area one."""
    parameter: str

    def posteriors(self, prior: Prior | None = None) -> pl.DataFrame:
        """`model` and `posterior`: a row for the prior, and with data one for the posterior."""
        sizes = {"prior": 0.0}
        if self.n is not None:
            sizes["posterior"] = self.n
        rows = pl.DataFrame({"model": list(sizes), "n": list(sizes.values())})
        return rows.select(
            "model", posterior_from_stats(prior or self.prior, n="n", mean=self.mean)
        )

    def table(self) -> pl.DataFrame:
        rows = self.posteriors().with_columns(mode=mode("posterior")).unnest("posterior")
        own = [name for name in self.prior.parameters if name not in ("mean", "sd", "sigma")]
        return rows.select("model", *own, "mean", "mode", (pl.col("sd") ** 2).alias("var"), "sd")


def _data(
    value: float | None, argument: str, n: float | None, *, is_total: bool
) -> tuple[float | None, float]:
    """The size and the mean of the data."""
    if value is None and n is None:
        return None, 0.0
    if value is None or n is None:
        raise ValueError(f"give both {argument} and n, or neither")
    value = checked_number(value, argument, positive=False)
    size = checked_number(n, "n", positive=False)
    if size < 0:
        raise ValueError(f"n must be zero or more, got {n}")
    if is_total and (value < 0 or (value > 0 and size == 0)):
        raise ValueError(f"{argument} must be zero or more, and zero if n is, got {value:g}")
    return size, value / size if is_total and size else value


def normal_normal(
    mean: float, sd: float, sigma: float | None, y_bar: float | None, n: float | None
) -> Update:
    size, average = _data(y_bar, "y_bar", n, is_total=False)
    if size is not None and sigma is None:
        raise ValueError("sigma is needed with y_bar and n")
    prior = Normal(mean, sd, sigma=1 if sigma is None else sigma)
    return Update(prior, size, average, Normal(average, 1e300, sigma=prior.sigma), "mean")


def beta_binomial(alpha: float, beta: float, y: float | None, n: float | None) -> Update:
    size, share = _data(y, "y", n, is_total=True)
    if share > 1:
        raise ValueError(f"y must be at most n ({n}), got {y}")
    return Update(Beta(alpha, beta), size, share, Beta(1, 1), "proportion")


def gamma_poisson(shape: float, rate: float, sum_y: float | None, n: float | None) -> Update:
    prior = Gamma(shape, rate)
    size, average = _data(sum_y, "sum_y", n, is_total=True)
    return Update(prior, size, average, Gamma(1, 1e-300), "rate")


def summarize_normal_normal(
    mean: float,
    sd: float,
    sigma: float | None = None,
    y_bar: float | None = None,
    n: float | None = None,
) -> pl.DataFrame:
    """`model, mean, mode, var, sd` of a N(mean, sd²) prior, and after `n` values averaging `y_bar`.

    >>> summarize_normal_normal(7, 1.5, 1.8, 6.1, 22)["mean"].round(5).to_list()
    [7.0, 6.15529]
    """
    return normal_normal(mean, sd, sigma, y_bar, n).table()


def summarize_beta_binomial(
    alpha: float, beta: float, y: float | None = None, n: float | None = None
) -> pl.DataFrame:
    """The same table for a Beta prior, and after `y` successes in `n` trials."""
    return beta_binomial(alpha, beta, y, n).table()


def summarize_gamma_poisson(
    shape: float, rate: float, sum_y: float | None = None, n: float | None = None
) -> pl.DataFrame:
    """The same table for a Gamma prior, and after `sum_y` events in an exposure of `n`."""
    return gamma_poisson(shape, rate, sum_y, n).table()
