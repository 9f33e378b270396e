"""Whole GLM posteriors, beside peers that find only a mode or run a chain."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
import polars_bayes as pb
from harness import Race, case
from scipy import special

TABLE = "Generalised linear models"
PRIOR_SD = 2.5
PRIOR = pb.Normal(0, PRIOR_SD)


def events(rows: int, terms: int, family: str, groups: int = 1) -> pl.DataFrame:
    """Groups of equal size in random order, with coefficients of their own."""
    rng = np.random.default_rng(rows + terms)
    x, keys = rng.normal(size=(rows, terms - 1)), rng.permutation(rows) % groups
    beta = rng.normal(size=(groups, terms)) * 0.8 / np.sqrt(terms)
    eta = beta[keys, 0] + np.einsum("ij,ij->i", x, beta[keys, 1:])
    y = rng.binomial(1, special.expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta))
    return pl.DataFrame({f"x{j}": x[:, j] for j in range(terms - 1)} | {"y": y, "g": keys})


def predictors(frame: pl.DataFrame) -> list[str]:
    return frame.drop("y", "g").columns


def formula(frame: pl.DataFrame) -> str:
    return "y ~ " + " + ".join(predictors(frame))


def newton(x: np.ndarray, y: np.ndarray, family: str) -> np.ndarray:
    """The modes of a stack of groups, each with the same number of rows."""
    beta, precision = np.zeros((len(x), x.shape[2], 1)), np.eye(x.shape[2]) / PRIOR_SD**2
    transposed = x.transpose(0, 2, 1)
    for _ in range(50):
        mean = special.expit(x @ beta) if family == "binomial" else np.exp(x @ beta)
        weights = mean * (1 - mean) if family == "binomial" else mean
        gradient = transposed @ (y - mean) - beta / PRIOR_SD**2
        step = np.linalg.solve(transposed @ (weights * x) + precision, gradient)
        longest = np.abs(step).max(axis=1, keepdims=True)
        beta += step / np.maximum(longest, 1)
        if longest.max() < 1e-4:
            break
    return beta[..., 0]


def batched_newton(frame: pl.DataFrame, family: str, groups: int) -> np.ndarray:
    ordered = frame.sort("g")
    x = ordered.select(pl.lit(1.0), *predictors(frame)).to_numpy(order="c")
    x = x.reshape(groups, -1, x.shape[1])
    y = ordered["y"].cast(pl.Float64).to_numpy().reshape(groups, -1, 1)
    # Parts of about 30,000 rows stay in the cache.
    parts = min(groups, max(len(frame) // 30_000, 1))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        split = np.array_split(x, parts), np.array_split(y, parts), [family] * parts
        return np.concatenate(list(pool.map(newton, *split)))


@case(
    TABLE,
    "`glmb(by=)`, {family}, groups of {size:,} rows",
    [2_000_000],
    2,
    family=["binomial", "poisson"],
    size=[2000, 20],
)
def grouped(rows: int, family: Any, size: int) -> Race:
    groups = rows // size
    frame = events(rows, 4, family, groups)
    # In a small group the mode is not the mean, so only their averages are compared.
    return Race(
        lambda: pb.glmb(formula(frame), frame, PRIOR, family=family, by="g").summary(),
        {"NumPy, modes only": lambda: batched_newton(frame, family, groups)},
        lambda summary: summary["mean"].to_numpy().reshape(groups, 4)[:, 1:].mean(axis=0),
        lambda modes: modes[:, 1:].mean(axis=0),
        atol=0.01,
    )


def one_model(rows: int, terms: int) -> Race:
    from glum import GeneralizedLinearRegressor

    frame = events(rows, terms, "binomial")

    def glum() -> np.ndarray:
        model = GeneralizedLinearRegressor(family="binomial", alpha=0)
        model.fit(frame.select(predictors(frame)).to_numpy(), frame["y"].to_numpy())
        return np.r_[model.intercept_, model.coef_]

    return Race(
        lambda: pb.glmb(formula(frame), frame, PRIOR, family="binomial").summary(),
        {"glum, mode only": glum},
        lambda summary: summary["mean"],
        lambda mode: mode,
        atol=0.003,
    )


@case(TABLE, "`glmb`, 10 terms", [1_000_000], 2)
def long_model(rows: int) -> Race:
    return one_model(rows, 10)


@case(TABLE, "`glmb`, 50 terms", [100_000], 2)
def wide_model(rows: int) -> Race:
    return one_model(rows, 50)


@case(TABLE, "`glmb` and 10,000 draws", [200, 10_000], 10)
def draws(rows: int) -> Race:
    import jax
    import numpyro
    from numpyro import distributions

    frame = events(rows, 8 if rows == 200 else 10, "binomial")
    x, y = frame.select(pl.lit(1.0), *predictors(frame)).to_numpy(), frame["y"].to_numpy()

    def model() -> None:
        beta = numpyro.sample("beta", distributions.Normal(0, PRIOR_SD).expand([x.shape[1]]))
        numpyro.sample("y", distributions.Bernoulli(logits=x @ beta), obs=y)

    @jax.jit
    def chain(key: Any) -> Any:
        sampler = numpyro.infer.NUTS(model)
        run = numpyro.infer.MCMC(sampler, num_warmup=500, num_samples=10_000, progress_bar=False)
        run.run(key)
        return run.get_samples()["beta"]

    compiled = chain.lower(jax.random.key(0)).compile()
    return Race(
        lambda: pb.glmb(formula(frame), frame, PRIOR, family="binomial").sample(10_000, seed=0),
        {"NumPyro, compiled": lambda: np.asarray(compiled(jax.random.key(0)))},
        lambda sample: np.asarray(sample).mean(axis=0),
        atol=0.015,
    )
