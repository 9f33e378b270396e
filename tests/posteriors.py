"""Posterior structs with chosen parameters."""

import numpy as np
import polars as pl
from scipy import special

SUMMARY = ["n", "mean", "sd", "lower", "upper"]


def whole(parameters):
    """`parameters` with every other field of a posterior, which no query reads."""
    return dict.fromkeys(SUMMARY) | parameters


def struct_of(fields):
    table = pl.DataFrame({name: np.asarray(values, float) for name, values in fields.items()})
    others = [pl.lit(None, pl.Float64).alias(name) for name in SUMMARY if name not in fields]
    return table.with_columns(others).to_struct("d")


def column_of(groups):
    """The column `d` of a SciPy distribution that has a parameter for each row."""
    if groups.dist.name == "gamma":
        shape, scale = np.broadcast_arrays(*groups.args, groups.kwds.get("scale", 1))
        return struct_of({"shape": shape, "rate": 1 / scale})
    names = {"norm": ["mean", "sd"], "t": ["df", "location", "scale"], "beta": ["alpha", "beta"]}
    return struct_of(dict(zip(names[groups.dist.name], groups.args, strict=True)))


def tabulated(groups):
    """The same as a column of quantiles, which may have any shape."""
    scores = np.arange(-7, 8) * special.ndtri(0.975) / 4
    fields = {f"q{place}": groups.ppf(special.ndtr(z)) for place, z in enumerate(scores, 1)}
    return struct_of({"mean": groups.mean(), "sd": groups.std(), **fields})
