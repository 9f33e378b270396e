"""Keys that are already in order are summed as runs, and must give what Polars' grouping does."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import close, regression_frame, same

ROWS = 400_000

SIZES = {
    "one group": [ROWS],
    "two long": [1, ROWS - 1],
    "pairs": [2] * (ROWS // 2),
    "around a block": [95, 96, 97, 511, 512, 513, 1, 1] * 200,
    "one giant among small": [3] * 9000 + [300_000] + [7] * 9000,
}

KEYS = {
    "integer": [pl.col("g") - 3],
    "float": [pl.col("g") / 7],
    "text": [pl.col("g").cast(pl.String).str.zfill(7)],
    "nulls first": [pl.when(pl.col("g") > 0).then("g")],
    "nulls last": [pl.when(pl.col("g") < pl.col("g").max()).then("g")],
    "descending": [-pl.col("g")],
    "two columns": [pl.col("g") // 3, (pl.col("g") % 3).alias("h")],
}


def in_runs(sizes):
    g = np.repeat(np.arange(len(sizes)), sizes)
    return regression_frame(len(g)).with_columns(g=g)


def assert_means(df, by):
    found = pb.lmb("y ~ 1", df, by=by).summary()
    shuffled = df.sample(fraction=1, shuffle=True, seed=0)
    n, y = pl.col("y").count().cast(pl.Int64), pl.col("y")
    sd = (y.var() / n * (n - 1) / (n - 3)).sqrt()
    expected = shuffled.group_by(by).agg(n=n, mean=y.mean(), sd=sd).sort(by)
    same(found.select(*by, "n"), expected.select(*by, "n"))
    same(
        found.filter(pl.col("n") > 3)["mean", "sd"], expected.filter(pl.col("n") > 3)["mean", "sd"]
    )


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("keys", KEYS)
def test_runs_of_any_length(sizes, keys):
    df = in_runs(SIZES[sizes]).with_columns(KEYS[keys])
    assert_means(df, [name for name in ("g", "h") if name in df])


@pytest.mark.parametrize("row", [1, 511, 512, 513, 250_001, ROWS - 1])
def test_one_row_out_of_order_joins_its_group_whatever_the_flag_says(row):
    df = in_runs([1000] * 400)
    stray = df["g"].scatter(row, 0 if row > 1000 else 7)
    assert_means(df.with_columns(stray.set_sorted()).with_columns(h=0), ["g", "h"])
    found = pb.lmb("y ~ 1", df.with_columns(stray.set_sorted()), by="g").summary()
    assert found["n"].to_list() == np.bincount(stray).tolist()


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x", "y ~ f * x"])
def test_regressions_equal_those_of_shuffled_rows(formula):
    df = in_runs(SIZES["one giant among small"]).with_columns(
        y=pl.when(pl.col("z") > 1.4).then("y"), w=pl.col("w").floor()
    )
    prior = pb.NormalGamma(0, 1, shape=2, rate=2)
    ordered, shuffled = (
        pb.lmb(formula, rows, prior, by="g", weights="w")
        for rows in (df, df.sample(fraction=1, shuffle=True, seed=0))
    )
    same(ordered.summary(), shuffled.summary(), atol=1e-10)
    same(ordered.criteria(), shuffled.criteria(), atol=1e-9)


def test_an_ill_conditioned_group_keeps_its_digits_when_it_is_split():
    x = pl.int_range(pl.len()) % 1000
    df = in_runs([300_000, 100_000]).with_columns(x=x, z=x * 2**14 + x % 7)
    df = df.with_columns(y=3 + 5 * pl.col("x") - 2 * pl.col("z"))
    close(pb.lmb("y ~ x + z", df, by="g").summary()["mean"], [3, 5, -2] * 2, rtol=1e-10)
