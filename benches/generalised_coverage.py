"""How often glmerb's 95% intervals hold known effects. Prints the table of docs/multilevel.md."""

from __future__ import annotations

import argparse

import numpy as np
import polars as pl
import polars_bayes as pb
from calibration import holds
from numpy.random import Generator
from scipy import optimize, special

#: The groups and the runs, for each number of rows a group.
SIZES = {2: (5000, 40), 200: (200, 40)}


def covered(rng: Generator, groups: int, rows: int, rate: float) -> tuple[float, float]:
    """The shares of effects and of fixed terms covered. The effects have sd 1 on the log odds."""
    g = np.repeat(np.arange(groups), rows)
    x, effects = rng.normal(size=len(g)), rng.normal(size=groups)
    varied = 0.5 * x + effects[g]
    intercept = optimize.brentq(lambda own: special.expit(own + varied).mean() - rate, -20, 20)
    data = pl.DataFrame({"g": g, "x": x, "y": rng.logistic(size=len(g)) < intercept + varied})
    fit = pb.glmerb("y ~ x + (1 | g)", data, family="binomial")
    fixed = np.array([intercept, 0.5])
    return holds(fit.effects("g"), effects).mean(), holds(fit.summary(), fixed).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=1, help="multiplies the number of runs")
    effort, rng = parser.parse_args().effort, np.random.default_rng(0)
    print("| Rows a group | Groups | Rate | Runs | Effects | Fixed terms |\n" + "|--:" * 6 + "|")
    for rows, (groups, runs) in SIZES.items():
        for rate in (0.01, 0.3):
            count = max(round(runs * effort), 1)
            effects, fixed = np.mean([covered(rng, groups, rows, rate) for _ in range(count)], 0)
            print(
                f"| {rows} | {groups:,} | {rate:.0%} | {count} | {effects:.1%} | {fixed:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
