"""How often lmerb's 95% intervals hold a known truth. Prints the tables of docs/multilevel.md."""

from __future__ import annotations

import argparse

import numpy as np
import polars as pl
import polars_bayes as pb
from calibration import ERRORS, fifths, holds
from numpy.random import Generator


def covered(rng: Generator, groups: int, has_slope: bool) -> tuple[float, float]:
    """The shares of fixed terms and of effects covered, in groups of 2 to 10 rows."""
    g = np.repeat(np.arange(groups), rng.integers(2, 10, groups, endpoint=True))
    x, effects = rng.normal(size=len(g)), rng.normal(size=(groups, 2)) * [1, 0.7 * has_slope]
    y = 1 + effects[g, 0] + (2 + effects[g, 1]) * x + rng.normal(size=len(g))
    formula = "y ~ x + (x | g)" if has_slope else "y ~ x + (1 | g)"
    fit = pb.lmerb(formula, pl.DataFrame({"g": g, "x": x, "y": y}))
    truth = effects[:, : 1 + has_slope]
    return holds(fit.summary(), np.array([1, 2])).mean(), holds(fit.effects("g"), truth).mean()


def by_noise(
    rng: Generator, errors: str, rows: int, spread: float, noise: str | None
) -> np.ndarray:
    """Whether each group's interval holds its mean, quietest group first."""
    groups = 2000
    g, sigmas = np.repeat(np.arange(groups), rows), np.sort(np.exp(0.8 * rng.normal(size=groups)))
    truth, x = spread / np.sqrt(rows) * rng.normal(size=groups), rng.normal(size=len(g))
    y = truth[g] + x + sigmas[g] * ERRORS[errors](rng, len(g))
    fit = pb.lmerb("y ~ x + (1 | g)", pl.DataFrame({"g": g, "x": x, "y": y}), noise=noise)
    return holds(fit.effects("g", total=True), truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["groups", "noise"])
    parser.add_argument("--effort", type=float, default=1, help="multiplies the number of runs")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    if arguments.table == "groups":
        print("| Groups | Slope | Runs | Fixed terms | Effects |\n|--:|---|--:|--:|--:|")
        for groups, runs in {5: 1000, 20: 600, 1000: 400, 100_000: 100}.items():
            for has_slope in (False, True):
                count = max(round(runs * arguments.effort), 1)
                shares = np.mean([covered(rng, groups, has_slope) for _ in range(count)], axis=0)
                slope = "yes" if has_slope else "no"
                print(
                    f"| {groups:,} | {slope} | {count} | {shares[0]:.1%} | {shares[1]:.1%} |",
                    flush=True,
                )
        return
    print("| Errors | Rows | Spread | `noise` | One sigma |\n|---|--:|--:|--:|--:|")
    for errors in ("Normal", "exponential", "lognormal"):
        for rows, spread in [(10, 1), (10, 3), (50, 1), (50, 3)]:
            count = max(round(5 * arguments.effort), 1)
            shares = [
                fifths([by_noise(rng, errors, rows, spread, noise) for _ in range(count)])
                for noise in ("g", None)
            ]
            ranges = " | ".join(f"{own.min():.1f}-{own.max():.1f}%" for own in shares)
            print(f"| {errors} | {rows} | {spread} | {ranges} |", flush=True)


if __name__ == "__main__":
    main()
