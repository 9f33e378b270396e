"""Fits saved in format 2. Run as a script under a release that writes it, this saves them."""

from pathlib import Path

import polars as pl
import polars_bayes as pb
from support import dataset

FOLDER = Path(__file__).parent / "data" / "format_2"


def rows():
    cars = dataset("mtcars")
    return cars.with_columns(
        engine=pl.when(vs=0).then(pl.lit("v")).otherwise(pl.lit("straight")),
        qsec=pl.when(pl.col("qsec") < 20).then("qsec"),
    )


def grouped():
    formula = "log(mpg) ~ poly(wt, 2) + scale(hp) * C(cyl, Sum) + engine + qsec + offset(log(drat))"
    prior = pb.NormalGamma(0, 0.1, shape=2, rate=0.5)
    return pb.lmb(formula, rows(), prior, by="am", weights="carb")


def learned():
    prior = pb.learn_prior(rows(), "mpg", by="carb")
    return pb.lmb("mpg ~ 1", rows(), prior, by="carb")


FITS = {"grouped": grouped, "learned": learned}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, fitted in FITS.items():
        fitted().save(FOLDER / f"{name}.parquet")
