"""Answers for each row."""

from __future__ import annotations

import inputs
import numpy as np
import peers
import polars as pl
import polars_bayes as pb
from harness import SIZES, Race, case
from peers import Y
from scipy import special


@case(
    "Survey: a fit",
    "`{call}`, {by}",
    SIZES,
    call=["predict", "influence", "residuals"],
    by=["grouped", "ungrouped"],
)
def row_answers(rows: int, call: str, by: str) -> Race:
    frame = inputs.messy(rows).drop_nulls().filter(pl.len().over("g") > 4)
    keys = ["g"] if by == "grouped" else []
    fit = pb.lmb("y ~ k + x", frame, by=keys)
    stored = peers.cross_products(frame if keys else frame.with_columns(g=0), ["g"], ["k", "x"])
    n = fit.summary()["n"].gather_every(3).to_numpy()
    numbers = {f"b{i}": stored["mean"][:, i] for i in range(3)} | {
        "s2": stored["variance"],
        "t": peers.t_quantile(n - 3),
    }
    numbers |= {f"v{i}{j}": stored["inverse"][:, i, j] for i in range(3) for j in range(i, 3)}
    table = stored["keys"].with_columns(**numbers)
    own = {name: pl.col(name) if keys else pl.lit(values[0]) for name, values in numbers.items()}
    terms = [pl.lit(1.0), pl.col("k"), pl.col("x")]
    mean = sum(own[f"b{i}"] * terms[i] for i in range(3))
    leverage = sum(
        (1 + (i < j)) * own[f"v{i}{j}"] * terms[i] * terms[j] for i in range(3) for j in range(i, 3)
    )
    m, h = pl.col("m"), pl.col("h")
    error, standardised = (own["s2"] * h).sqrt(), (Y - m) / (own["s2"] * (1 - h)).sqrt()
    outputs = {
        "predict": {
            "mean": m,
            "sd": error,
            "lower": m - own["t"] * error,
            "upper": m + own["t"] * error,
        },
        "influence": {
            "fitted": m,
            "residual": Y - m,
            "std": standardised,
            "h": h,
            "cook": standardised**2 * h / (3 * (1 - h)),
        },
        "residuals": {"residual": Y - m},
    }[call]
    query = (
        frame.lazy().join(table.lazy(), on="g", how="left", maintain_order="left")
        if keys
        else frame.lazy()
    )
    rival = {"Polars": lambda: query.with_columns(m=mean, h=leverage).select(**outputs).collect()}
    return Race(
        lambda: getattr(fit, call)(frame),
        rival,
        lambda answer: pl.DataFrame(answer).to_series(-1).head(1000),
        rtol=1e-4,
        atol=1e-6,
    )


@case("Survey: a fit", "`predict`, a factor of 200 levels", SIZES)
def many_levels(rows: int) -> Race:
    frame, _ = inputs.regression(rows, 200, 1, "String")
    fit = pb.lmb("y ~ 0 + g + x0", frame)
    levels, cov = pl.Enum([term[2:-1] for term in fit.terms[:-1]]), fit.vcov()
    estimates, df = fit.summary()["mean"].to_numpy(), rows - len(fit.terms)

    def of_level(values: np.ndarray) -> pl.Expr:
        return pl.lit(pl.Series(values[:-1])).gather("level")

    x, mean, sd = pl.col("x0"), pl.col("mean"), pl.col("sd")
    variance = of_level(np.diag(cov)) + 2 * x * of_level(cov[-1]) + x * x * cov[-1, -1]
    half = sd * (special.stdtrit(df, 0.975) * np.sqrt((df - 2) / df))
    query = (
        frame.lazy()
        .with_columns(level=pl.col("g").cast(levels).to_physical())
        .select(mean=of_level(estimates) + estimates[-1] * x, sd=variance.sqrt())
        .with_columns(lower=mean - half, upper=mean + half)
    )
    return Race(lambda: fit.predict(frame), {"Polars": query.collect}, lambda table: table[:1000])
