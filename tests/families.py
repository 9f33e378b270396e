"""Rows for every one-parameter family, and keys of every dtype."""

import datetime
import decimal

import numpy as np
import polars as pl
import polars_bayes as pb

BY_GROUP = pb.Normal(1, 2, sigma=1.5, sigma_df=6, skew=0.5, growth=0.2)

#: A response, a prior, and the other arguments of `posterior`.
MODELS = [
    ("y", None, {}),
    ("y", None, {"weights": "w", "counts": "t"}),
    ("y", None, {"counts": 2}),
    ("k", None, {"per": "t"}),
    ("y", pb.Normal(0, 2, sigma=1), {}),
    ("y", pb.Normal(0, 2, sigma=1), {"weights": "w"}),
    ("y", pb.Normal("centre", 2, sigma=1), {"counts": "t"}),
    ("y", pb.NormalGamma(0, 2, shape=2, rate=3), {"weights": "w"}),
    ("y", BY_GROUP, {}),
    ("y", BY_GROUP, {"weights": "w"}),
    ("wait", None, {}),
    ("won", None, {}),
    ("won", None, {"counts": "t"}),
    ("won", pb.Flat(), {}),
    ("k", pb.Beta(2, 3), {"trials": "t"}),
    ("k", pb.Beta(2, 3, dispersion=0.1), {"trials": "t"}),
    ("k", pb.Gamma(2, 3), {}),
    ("k", pb.Gamma(2, 3), {"exposure": "w"}),
    ("k", pb.Gamma(2, 3, dispersion=0.3, burst=0.5), {}),
    ("k", pb.Gamma(2, 3, dispersion=0.3), {"exposure": "w"}),
    ("w", pb.Gamma(2, 3, response_shape=1.5), {}),
]


def rows(height, groups, null_share=0.1):
    """Keys in g, and the columns of `MODELS`, each with nulls of its own."""
    rng = np.random.default_rng(height)
    g, t = rng.integers(0, groups, height), rng.integers(0, 9, height)
    columns = {
        "y": rng.normal(g % 5, 2),
        "w": rng.uniform(0.5, 2, height),
        "t": t,
        "k": rng.binomial(t, 0.3).astype(np.int16),
        "won": rng.random(height) < 0.3,
        "wait": pl.Series(rng.integers(0, 5000, height)).cast(pl.Duration("ms")),
        "centre": g % 3,
    }
    holed = {
        name: pl.Series(values).scatter(np.flatnonzero(rng.random(height) < null_share), None)
        for name, values in columns.items()
    }
    return pl.DataFrame({"g": g, **holed})


def keys_of_every_dtype():
    """For each dtype, three distinct keys and a null."""
    day = datetime.date(2024, 1, 1)
    choices = [
        ([2**63 - 1, -(2**63), 0], pl.Int64),
        ([255, 0, 7], pl.UInt8),
        ([2**100, -1, 2**64], pl.Int128),
        ([float("nan"), -0.0, 1.5], pl.Float32),
        ([True, False, True], pl.Boolean),
        (["b", "", "a" * 40], pl.String),
        ([b"b", b"", b"\0"], pl.Binary),
        (["z", "m", "a"], pl.Categorical),
        (["a", "z", "m"], pl.Enum(["z", "m", "a"])),
        ([day, day.replace(year=1960), day.replace(day=2)], pl.Date),
        ([3, 1, 2], pl.Datetime("ns", "UTC")),
        ([decimal.Decimal("1.5"), decimal.Decimal("-2"), decimal.Decimal(0)], pl.Decimal(9, 2)),
        ([[1, 2], [], [1]], pl.List(pl.Int8)),
        ([{"a": 1}, {"a": None}, {"a": 0}], pl.Struct({"a": pl.Int8})),
        ([None] * 3, pl.Null),
    ]
    return [pl.Series("key", [*values, None], dtype) for values, dtype in choices]
