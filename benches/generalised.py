"""glmerb's whole posterior beside glmm's Laplace estimate, and as rows and groups grow."""

from __future__ import annotations

import numpy as np
import polars as pl
import polars_bayes as pb
from harness import Race, case

TABLE = "Multilevel"
FORMULA = "y ~ x + z + (1 | g)"


def binary(rows: int, groups: int) -> pl.DataFrame:
    """About 30% successes, with effects of sd 0.7 on the log odds."""
    rng = np.random.default_rng(6)
    g, (x, z) = rng.integers(0, groups, rows), rng.normal(size=(2, rows))
    log_odds = -1 + 0.5 * x - 0.3 * z + rng.normal(0, 0.7, groups)[g]
    return pl.DataFrame({"g": g, "x": x, "z": z, "y": 1.0 * (rng.logistic(size=rows) < log_odds)})


def whole_posterior(data: pl.DataFrame) -> np.ndarray:
    fit = pb.glmerb(FORMULA, data, family="binomial")
    fit.effects("g")
    return fit.summary()["mean"].to_numpy()


@case(TABLE, "glmerb, 50 binary rows a group", [1_000_000], 2)
def against_laplace(rows: int) -> Race:
    import glmm

    data = binary(rows, rows // 50)
    # It takes a grouping as text.
    table = data.with_columns(pl.col("g").cast(pl.String))
    peers = {"glmm": lambda: glmm.fit(table, FORMULA, "binomial").beta}
    return Race(lambda: whole_posterior(data), peers, np.asarray, atol=0.005)


@case(TABLE, "glmerb, 20,000 groups", [2_000_000, 4_000_000])
def more_rows(rows: int) -> Race:
    data = binary(rows, 20_000)
    return Race(lambda: whole_posterior(data), {}, np.asarray)


@case(TABLE, "glmerb, 10 binary rows a group", [500_000, 1_000_000, 2_000_000])
def more_groups(rows: int) -> Race:
    data = binary(rows, rows // 10)
    return Race(lambda: whole_posterior(data), {}, np.asarray)
