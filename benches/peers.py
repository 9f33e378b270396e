"""The best ways to get the same answers without polars-bayes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import special

Z = 1.959963984540054
Y = pl.col("y").cast(pl.Float64)


def t_quantile(df: np.ndarray) -> np.ndarray:
    """The 97.5% point, from a table when the degrees of freedom are small whole numbers."""
    if df.dtype.kind in "iu" and 0 < df.max(initial=0) < len(df):
        return special.stdtrit(np.arange(df.max() + 1), 0.975)[df.clip(0)]
    return special.stdtrit(df, 0.975)


def known_sigma(
    y: pl.Expr, mean: float, sd: float, sigma: float
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """The aggregations, and the columns to compute from them."""
    precision = 1 / sd**2 + pl.col("n") / sigma**2
    centre, spread = (mean / sd**2 + pl.col("total") / sigma**2) / precision, 1 / precision.sqrt()
    columns = {
        "mean": centre,
        "sd": spread,
        "lower": centre - Z * spread,
        "upper": centre + Z * spread,
    }
    return [y.count().alias("n"), y.sum().alias("total")], [
        x.alias(name) for name, x in columns.items()
    ]


def moments(y: str = "y") -> list[pl.Expr]:
    column = pl.col(y).cast(pl.Float64)
    return [column.count().alias("n"), column.mean().alias("mean"), column.var().alias("var")]


def with_t_intervals(table: pl.DataFrame) -> pl.DataFrame:
    """From `n, mean, var`, and `weight` if there is one."""
    n, mean = pl.col("n").cast(pl.Int64), pl.col("mean")
    error = (pl.col("var") / pl.col("weight" if "weight" in table else "n")).sqrt()
    half = error * pl.Series(t_quantile(table["n"].cast(pl.Int64).to_numpy() - 1))
    return table.with_columns(
        sd=error * ((n - 1) / (n - 3)).sqrt(), lower=mean - half, upper=mean + half
    )


def with_beta_intervals(table: pl.DataFrame) -> pl.DataFrame:
    a, b = table["alpha"].to_numpy(), table["beta"].to_numpy()
    mean = pl.col("alpha") / (pl.col("alpha") + pl.col("beta"))
    sd = (mean * (1 - mean) / (pl.col("alpha") + pl.col("beta") + 1)).sqrt()
    return table.with_columns(
        mean=mean,
        sd=sd,
        lower=special.betaincinv(a, b, 0.025),
        upper=special.betaincinv(a, b, 0.975),
    )


def with_gamma_intervals(table: pl.DataFrame) -> pl.DataFrame:
    shape, rate = table["shape"].to_numpy(), table["rate"].to_numpy()
    lower, upper = (special.gammaincinv(shape, p) / rate for p in (0.025, 0.975))
    return table.with_columns(mean=shape / rate, sd=np.sqrt(shape) / rate, lower=lower, upper=upper)


def bare_means(
    frame: pl.DataFrame, keys: Sequence[str], columns: Sequence[str]
) -> dict[str, Callable[[], pl.DataFrame]]:
    """Each group's count and the mean of each column, in no order and with no interval."""
    import duckdb

    grouped = frame.lazy().group_by(keys).agg(pl.len().alias("n"), pl.col(columns).mean())
    connection = duckdb.connect()
    connection.register("rows", frame.to_arrow())
    means = ", ".join(f"avg({name}::DOUBLE) {name}" for name in columns)
    query = f"SELECT {', '.join(keys)}, count(*) n, {means} FROM rows GROUP BY ALL"
    return {
        "Polars": lambda: grouped.collect(engine="streaming"),
        "DuckDB": lambda: connection.sql(query).pl(),
    }


def exponential_moments(frame: pl.DataFrame, half_life: float) -> pl.DataFrame:
    """For each row, the `n, mean, var` of the rows up to it in its group, with the older fading."""
    decay, seen = 0.5 ** (1 / half_life), pl.int_range(1, pl.len() + 1).over("g")
    n = pl.col("n")
    moments = frame.lazy().with_columns(
        n=(1 - (seen * np.log(decay)).exp()) / (1 - decay),
        mean=Y.ewm_mean(half_life=half_life).over("g"),
        var=Y.ewm_var(half_life=half_life, bias=True).over("g"),
    )
    return moments.with_columns(var=pl.col("var") * n / (n - 1)).collect()


def running_intervals(frame: pl.DataFrame, half_life: float) -> pl.DataFrame:
    table = exponential_moments(frame, half_life)
    n, mean, variance = (table[name].to_numpy() for name in ("n", "mean", "var"))
    half = special.stdtrit(n - 1, 0.975) * np.sqrt(variance / n)
    return pl.DataFrame({"lower": mean - half, "upper": mean + half})


def running_tails(frame: pl.DataFrame, half_life: float) -> pl.DataFrame:
    """Twice the smaller tail of each row under the t distribution that the earlier ones predict."""
    decay = 0.5 ** (1 / half_life)
    past = exponential_moments(frame, half_life).select(
        "y", pl.col("n", "mean", "var").shift().over("g")
    )
    y, earlier, mean, variance = (series.to_numpy() for series in past)
    n = decay * earlier
    with np.errstate(all="ignore"):
        scale = np.sqrt(decay * variance * (earlier - 1) / (n - 1) * (1 + 1 / n))
    return pl.DataFrame({"y": 2 * special.stdtr(n - 1, -np.abs(y - mean) / scale)})


def least_squares(gram: np.ndarray, n: np.ndarray) -> dict[str, np.ndarray]:
    """From stacked cross-products of the terms and then the response."""
    p = gram.shape[-1] - 1
    inverse = np.linalg.inv(gram[:, :p, :p])
    mean = np.einsum("gij,gj->gi", inverse, gram[:, :p, p])
    variance = (gram[:, p, p] - np.einsum("gi,gi->g", mean, gram[:, :p, p])) / (n - p)
    half = t_quantile(n - p)[:, None] * np.sqrt(variance[:, None] * np.einsum("gii->gi", inverse))
    return {
        "mean": mean,
        "lower": mean - half,
        "upper": mean + half,
        "inverse": inverse,
        "variance": variance,
    }


def product_sums(
    frame: pl.LazyFrame, keys: Sequence[str], terms: Sequence[str], weights: str | None = None
) -> pl.LazyFrame:
    """Each group's rows, and the upper triangle of its cross-products."""
    columns = [pl.col(name).cast(pl.Float64) for name in (*terms, "y")]
    left = [pl.col(weights) * x for x in columns] if weights else columns
    sums = [
        pl.col(weights).sum() if weights else pl.len().cast(pl.Float64),
        *(x.sum() for x in left),
    ]
    sums += [(a * b).sum() for index, a in enumerate(left) for b in columns[index:]]
    named = {f"s{index}": expr for index, expr in enumerate(sums)}
    return frame.drop_nulls([*terms, "y"]).group_by(keys).agg(n=pl.len(), **named)


def from_cross_products(sums: pl.LazyFrame, keys: Sequence[str], terms: int) -> dict[str, Any]:
    """Regressions by NumPy's batched inverse; thin groups are dropped."""
    table = sums.filter(pl.col("n") > terms + 2).sort(keys).collect()
    gram, (rows, others) = (
        np.empty((table.height, terms + 2, terms + 2)),
        np.triu_indices(terms + 2),
    )
    gram[:, rows, others] = gram[:, others, rows] = table.drop(*keys, "n").to_numpy()
    return least_squares(gram, table["n"].cast(pl.Int64).to_numpy()) | {"keys": table.select(keys)}


def cross_products(
    frame: pl.DataFrame, keys: Sequence[str], terms: Sequence[str], weights: str | None = None
) -> dict[str, Any]:
    return from_cross_products(product_sums(frame.lazy(), keys, terms, weights), keys, len(terms))


def flat_dic(n: np.ndarray, terms: int, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """DIC and pD under the flat prior."""
    df = n - terms
    rate, digamma = variance * df / 2, special.digamma(df / 2)
    pd = n * (np.log(df / 2 - 1) - digamma) + terms + 2
    return n * (np.log(2 * np.pi * rate) - digamma) + n + pd, pd


def numpy_gram(frame: pl.DataFrame, terms: Sequence[str]) -> dict[str, np.ndarray]:
    matrix = frame.select(*terms, "y").to_numpy()
    gram = np.empty((len(terms) + 2,) * 2)
    gram[1:, 1:] = matrix.T @ matrix
    gram[0] = gram[:, 0] = [frame.height, *frame.select(*terms, "y").sum().row(0)]
    return least_squares(gram[None], np.array([frame.height]))


def numpy_draws(x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Under the prior N(0, 10²) with sigma = 1."""
    cov = np.linalg.inv(np.eye(x.shape[1]) / 100 + x.T @ x)
    return rng.multivariate_normal(cov @ (x.T @ y), cov, count, method="cholesky")


def monte_carlo_compare(draws: np.ndarray) -> np.ndarray:
    """From (segments, arms, draws), the columns of `compare`, with arm 0 as the control."""
    best = draws.max(1, keepdims=True)
    columns = [(draws == best).mean(2), best.mean(2) - draws.mean(2)]
    differences = draws[:, 1:] - draws[:, :1]
    against = [(differences > 0).mean(2), *np.quantile(differences, [0.025, 0.975], axis=2)]
    columns += [np.insert(column, 0, np.nan, axis=1) for column in against]
    return np.stack(columns, -1).reshape(-1, len(columns))
