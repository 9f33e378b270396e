"""Priors, and arrays."""

from __future__ import annotations

import inputs
import numpy as np
import peers
import polars as pl
import polars_bayes as pb
from harness import SIZES, Race, case
from scipy import special


@case("Survey: priors and arrays", "`rlmb`, 1 draw of 5 coefficients", SIZES)
def one_draw(rows: int) -> Race:
    rng, prior = np.random.default_rng(0), pb.Normal(0, 10, sigma=1)
    x, y = rng.normal(size=(rows, 5)), rng.normal(size=rows)
    rival = {"NumPy": lambda: peers.numpy_draws(x, y, 1, rng)}
    return Race(lambda: pb.rlmb(x, y, prior, 1, seed=rng), rival, np.asarray, atol=9 / rows**0.5)


@case("Survey: priors and arrays", "`prior_setup`, 4 predictors", SIZES)
def setup(rows: int) -> Race:
    frame, terms = inputs.regression(rows, 1, 4)
    frame = frame.drop("g")
    return Race(
        lambda: pb.prior_setup("y ~ .", frame).Sigma_0,
        {"NumPy": lambda: 99 * peers.numpy_gram(frame, terms)["inverse"][0]},
        np.asarray,
    )


@case(
    "Survey: priors and arrays",
    "`learn_prior`, {family}, 10 rows a group",
    SIZES,
    family=["normal", "beta", "gamma"],
)
def learning(rows: int, family: str) -> Race:
    from scipy import optimize

    rng, frame = np.random.default_rng(6), inputs.keyed(rows, rows // 10, "String")
    size, rate = rng.integers(1, 40, rows), 0.05 + (frame["g"].hash().to_numpy() % 100) / 500
    frame = frame.with_columns(y=rng.binomial(size, rate), size=size)
    options = {"normal": {}, "beta": {"trials": "size"}, "gamma": {"exposure": "size"}}[family]

    def maximum_likelihood() -> float:
        """The prior's mean, with groups of equal totals counted together."""
        totals = (
            frame.lazy()
            .group_by("g")
            .agg(
                pl.col("y").sum(),
                n=pl.len() if family == "normal" else pl.col("size").sum(),
                v=pl.col("y").var(0),
            )
            .collect()
        )
        y, n, times = totals.group_by("y", "n").len().to_numpy().T.astype(float)
        within = (totals["v"] * totals["n"]).sum() / (rows - totals.height)

        def cost(logs: np.ndarray) -> float:
            a, b = np.exp(logs)
            if family == "normal":
                return times @ (np.log(b + within / n) + (y / n - a) ** 2 / (b + within / n)) / rows
            if family == "beta":
                return times @ (special.betaln(a, b) - special.betaln(a + y, b + n - y)) / rows
            return (
                times
                @ (
                    special.gammaln(a)
                    - special.gammaln(a + y)
                    + (a + y) * np.log(b + n)
                    - a * np.log(b)
                )
                / rows
            )

        a, b = np.exp(optimize.minimize(cost, [1, 2]).x)
        return {"normal": a, "beta": a / (a + b), "gamma": a / b}[family]

    def mean_of(prior: pb.Prior) -> float:
        return pl.select(pb.posterior_from_stats(prior, n=0, mean=0)).item()["mean"]

    return Race(
        lambda: pb.learn_prior(frame, "y", by="g", family=family, **options),
        {"Polars + SciPy": maximum_likelihood},
        mean_of,
        float,
        rtol=0.01,
    )


@case(
    "Survey: priors and arrays",
    "`learn_prior`, 12 slopes that do not vary, 20 rows a group",
    [200_000, 2_000_000],
)
def learning_slopes(rows: int) -> Race:
    frame = inputs.regression(rows, rows // 20, 12)[0]
    return Race(lambda: pb.learn_prior(frame, "y ~ .", by="g"), {}, lambda prior: prior.sigma)
