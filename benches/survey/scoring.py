"""Scores, leave-one-out, adjusted means, splines and several responses."""

from __future__ import annotations

import numpy as np
import patsy
import polars as pl
import polars_bayes as pb
from harness import SIZES, Race, case
from scipy import special, stats


def readings(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(rows)
    x, z, arm = rng.gamma(2, 2, rows), rng.normal(size=rows), rng.integers(3, size=rows)
    responses = {name: np.sin(x) + z + arm + rng.normal(size=rows) for name in ("y", "u", "v", "w")}
    keys = {"g": rng.integers(max(rows // 100, 1), size=rows)}
    arms = pl.Series("arm", ["a", "b", "c"]).gather(arm)
    return pl.DataFrame({"x": x, "z": z, **responses, **keys}).with_columns(arms)


class LeastSquares:
    """What a NumPy user would keep of `y ~ x + z`."""

    def __init__(self, frame: pl.DataFrame) -> None:
        x, y = self.arrays(frame)
        self.inverse = np.linalg.inv(x.T @ x)
        self.beta = self.inverse @ (x.T @ y)
        self.squares, self.df = np.sum((y - x @ self.beta) ** 2), len(y) - 3

    @staticmethod
    def arrays(frame: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return frame.select(pl.lit(1.0), "x", "z").to_numpy(), frame["y"].to_numpy()

    def residuals_and_leverages(self, frame: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.arrays(frame)
        return y - x @ self.beta, np.einsum("ij,ij->i", x @ self.inverse, x)


def log_t(errors: np.ndarray, scales: np.ndarray, df: int) -> np.ndarray:
    return (
        stats.t.logpdf(0, df)
        - np.log(scales)
        - (df + 1) / 2 * np.log1p((errors / scales) ** 2 / df)
    )


@case("Survey: a fit", "`score`", SIZES)
def score(rows: int) -> Race:
    frame = readings(rows)
    fit, kept = pb.lmb("y ~ x + z", frame), LeastSquares(frame)

    def by_hand() -> list[float]:
        errors, leverages = kept.residuals_and_leverages(frame)
        scales = np.sqrt(kept.squares / kept.df * (1 + leverages))
        coverage = np.mean(abs(errors) <= special.stdtrit(kept.df, 0.975) * scales)
        return [rows, np.sqrt(np.mean(errors**2)), coverage, log_t(errors, scales, kept.df).mean()]

    return Race(lambda: fit.score(frame), {"NumPy": by_hand}, lambda table: table.row(0), np.array)


@case("Survey: a fit", "`loo`", SIZES)
def loo(rows: int) -> Race:
    frame = readings(rows)
    fit, kept = pb.lmb("y ~ x + z", frame), LeastSquares(frame)

    def by_hand() -> list[np.ndarray]:
        residuals, leverages = kept.residuals_and_leverages(frame)
        errors, df = residuals / (1 - leverages), kept.df - 1
        scales = np.sqrt((kept.squares - residuals * errors) / df / (1 - leverages))
        mean, half = frame["y"].to_numpy() - errors, special.stdtrit(df, 0.975) * scales
        return [mean, mean - half, mean + half, log_t(errors, scales, df)]

    return Race(lambda: fit.loo(frame), {"NumPy": by_hand}, pl.DataFrame.to_numpy, np.column_stack)


@case("Survey: a fit", "`marginal_means`, 3 levels", SIZES)
def marginal_means(rows: int) -> Race:
    frame = readings(rows)
    fit = pb.lmb("y ~ arm * x + z", frame)

    def by_hand() -> pl.DataFrame:
        x, z = frame.select(pl.col("x", "z").mean()).row(0)
        weights = [[1, b, c, x, z, b * x, c * x] for b, c in [(0, 0), (1, 0), (0, 1)]]
        return fit.contrast(weights)

    return Race(
        lambda: fit.marginal_means(frame, "arm"),
        {"means in Polars, and `contrast`": by_hand},
        lambda table: table.select("mean", "sd", "lower", "upper").to_numpy(),
    )


@case("Survey: a fit", "`lmb` with `bs(x, 6)`", SIZES[:1])
def splines(rows: int) -> Race:
    frame = readings(rows)

    def by_hand() -> np.ndarray:
        x = np.asarray(patsy.dmatrix("bs(x, 6)", {"x": frame["x"].to_numpy()}))
        return np.linalg.solve(x.T @ x, x.T @ frame["y"].to_numpy())

    return Race(
        lambda: pb.lmb("y ~ bs(x, 6)", frame).summary()["mean"], {"patsy": by_hand}, np.array
    )


@case("Survey: a fit", "`lmb` of 4 responses, grouped", SIZES)
def several_responses(rows: int) -> Race:
    frame = readings(rows)
    return Race(
        lambda: pb.lmb("cbind(y, u, v, w) ~ x", frame, by="g").summary(),
        {"4 fits": lambda: [pb.lmb(f"{y} ~ x", frame, by="g").summary() for y in "yuvw"]},
        lambda table: table.filter(response="w")["mean"].to_numpy(),
        lambda tables: tables[-1]["mean"].to_numpy(),
    )
