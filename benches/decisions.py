"""Races of `compare` and `rank` against simulation in NumPy."""

from __future__ import annotations

import numpy as np
import polars as pl
import polars_bayes as pb
from harness import Race, case
from targets import comparing

DRAWS = 1000

PRIORS = {
    "Normal": pb.Normal(0, 1, sigma=0.3),
    "t": pb.Flat(),
    "Beta": pb.Beta(1, 1),
    "Gamma": pb.Gamma(1, 1),
}


@case(
    "Draws and decisions",
    "`compare`, 3 Beta arms a segment, against 1,000 draws",
    [30_000],
    10,
    quick_rows=600,
)
def comparing_with_few_draws(rows: int) -> Race:
    return comparing(rows, "Beta", DRAWS)


@case(
    "Draws and decisions", "`rank`, {family} groups", [100_000], 20, quick_rows=2000, family=PRIORS
)
def ranking(rows: int, family: str) -> Race:
    rng = np.random.default_rng(0)
    n = rng.integers(20, 2000, rows)
    frame = pl.DataFrame({"n": n, "mean": rng.binomial(n, rng.beta(4, 36, rows)) / n})
    frame = frame.select(pb.posterior_from_stats(PRIORS[family], n="n", mean="mean", sd=0.3))
    own = {field.name: field.to_numpy() for field in frame.unnest("posterior")}
    size = (DRAWS, rows)
    draw = {
        "Normal": lambda: own["mean"] + own["sd"] * rng.standard_normal(size),
        "t": lambda: own["mean"] + 0.3 / np.sqrt(n) * rng.standard_t(n - 1, size),
        "Beta": lambda: rng.beta(own["alpha"], own["beta"], size),
        "Gamma": lambda: rng.gamma(own["shape"], 1 / own["rate"], size),
    }[family]

    def simulate() -> np.ndarray:
        ranks = np.empty(size, np.int32)
        for out, values in zip(ranks, draw(), strict=True):
            out[values.argsort()] = np.arange(rows, 0, -1)
        ordered = np.sort(np.ascontiguousarray(ranks.T))
        ends = ordered[:, [DRAWS // 40, -DRAWS // 40 - 1]]
        return np.column_stack([ranks.mean(0), ends, (ranks <= rows // 10).mean(0) * rows]) / rows

    def shares(table: pl.DataFrame) -> np.ndarray:
        return table.select(
            pl.col("rank", "rank_lower", "rank_upper") / rows, "prob_top"
        ).to_numpy()

    peers = {f"NumPy, {DRAWS:,} draws": simulate}
    return Race(lambda: pb.rank(frame, "posterior"), peers, shares, np.asarray, atol=0.2)
