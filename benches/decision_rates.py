"""Prints how often lift intervals cover, and how often discoveries are false, in simulations."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import polars as pl
import polars_bayes as pb

Sampler = Callable[[np.random.Generator, int], np.ndarray]

#: Each has mean 0 and sd 1.
NOISES: dict[str, Sampler] = {
    "Normal": lambda rng, size: rng.standard_normal(size),
    "exponential": lambda rng, size: rng.exponential(size=size) - 1,
    "lognormal": lambda rng, size: (rng.lognormal(size=size) - np.e**0.5) / (np.e**2 - np.e) ** 0.5,
}


def covered(arms: pl.DataFrame, column: str) -> float:
    """The percentage of tests whose lift interval holds zero."""
    lifts = pb.compare(arms, column, arm="arm", by="test", control=0, relative=True)
    holds_zero = (pl.col("lift_lower") < 0) & (pl.col("lift_upper") > 0)
    return float(lifts.select(100 * holds_zero.mean()).item())


def lift_coverage(users: int, tests: int = 4000) -> dict[str, object]:
    """A/A tests of skewed revenue, which the same users' earlier revenue predicts."""
    rng = np.random.default_rng(users)
    size = 2 * users * tests
    habit = rng.gamma(2, 10, size)
    rows = pl.DataFrame(
        {
            "test": np.arange(size) // (2 * users),
            "arm": np.arange(size) % 2,
            "before": habit * rng.gamma(5, 0.2, size),
            "revenue": habit * rng.gamma(5, 0.2, size),
            "converted": rng.random(size) < 0.1,
        }
    ).with_columns(pl.col("before") - pl.col("before").mean().over("test"))
    arms = rows.group_by("test", "arm").agg(pb.posterior("converted"), pb.posterior("revenue"))
    adjusted = pb.lmb("revenue ~ before", rows, by=["test", "arm"]).posterior("(Intercept)")
    return {
        "users an arm": users,
        "converted": covered(arms, "converted"),
        "revenue": covered(arms, "revenue"),
        "revenue, adjusted": covered(adjusted, "posterior"),
    }


def false_discoveries(noise: str, size: int, groups: int = 50_000) -> dict[str, object]:
    """The percentage that are false at `fdr=0.05`, when the noise is twice the groups' spread."""
    rng = np.random.default_rng(size)
    truth = rng.standard_normal(groups)
    group = np.repeat(np.arange(groups), size)
    rows = pl.DataFrame({"g": group, "y": truth[group] + 2 * NOISES[noise](rng, len(group))})
    priors = {"learned": pb.learn_prior(rows, "y", by="g"), "Flat": pb.Flat()}
    rates: dict[str, object] = {"noise": noise, "rows a group": size}
    for name, prior in priors.items():
        table = rows.group_by("g").agg(pb.posterior("y", prior)).sort("g")
        high = truth[pb.discoveries(table, "y", above=1)["g"]]
        low = truth[pb.discoveries(table, "y", below=-1)["g"]]
        rates |= {
            f"{name}, above": 100 * (high <= 1).mean(),
            f"{name}, below": 100 * (low >= -1).mean(),
        }
    return rates


def main() -> None:
    with pl.Config(float_precision=1, tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True):
        print(pl.DataFrame([lift_coverage(users) for users in (30, 200, 1000)]))
        print(
            pl.DataFrame([false_discoveries(noise, size) for noise in NOISES for size in (10, 50)])
        )


if __name__ == "__main__":
    main()
