"""Few rows and collinear columns, where rounding noise can pass for a pivot.

The truth is the dual form, with a matrix of rows by rows, which the prior keeps well-conditioned.
"""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import close, design, regression_frame

PRIOR = pb.NormalGamma(0, 1, shape=2, rate=2)


def assert_dual_form(fit, x, y):
    """`x` is groups by rows by terms, and `y` groups by rows by one."""
    rows = x.shape[1]
    dual = np.linalg.solve(np.eye(rows) + x @ x.mT, y)
    close(fit.summary()["mean"], (x.mT @ dual).ravel(), atol=1e-9)
    close(fit.dispersion()["mean"], (2 + (y.mT @ dual).ravel() / 2) / (1 + rows / 2))


def small_groups(groups, rows):
    return regression_frame(groups * rows).with_columns(g=pl.int_range(pl.len()) // rows)


@pytest.mark.parametrize("rows", [3, 5, 6, 7])
def test_levels_that_a_group_sees_once(rows):
    df = small_groups(20_000, rows).with_columns(b=pl.col("f") == "b", c=pl.col("f") == "c")
    df = df.with_columns(bx=pl.col("x") * pl.col("b"), cx=pl.col("x") * pl.col("c"))
    x = design(df, "b", "c", "x", "bx", "cx").reshape(-1, rows, 6)
    fit = pb.lmb("y ~ f * x", df, PRIOR, by="g")
    assert_dual_form(fit, x, df["y"].to_numpy().reshape(-1, rows, 1))


@pytest.mark.parametrize("rows", [3, 5])
def test_columns_that_are_proportional_but_for_rounding(rows):
    df = small_groups(20_000, rows).with_columns(twin=0.8 * pl.col("z"))
    fit = pb.lmb("y ~ z + twin", df, PRIOR, by="g")
    x = design(df, "z", "twin").reshape(-1, rows, 3)
    assert_dual_form(fit, x, df["y"].to_numpy().reshape(-1, rows, 1))


@pytest.mark.parametrize("seed", range(12))
def test_random_degenerate_designs_fitted_in_two_parts(seed):
    rng, groups, rows = np.random.default_rng(seed), 4000, 3 + seed % 6
    size = groups * rows
    columns = [
        rng.normal(3, 2, size),
        rng.integers(0, 3, size) * 0.1,
        1.0 * (rng.random(size) < 0.3),
    ]
    for _ in range(2 + seed):
        a, b = (columns[index] for index in rng.integers(len(columns), size=2))
        columns.append(np.clip([a * b, 0.5 * a + 0.3 * b, a][rng.integers(3)], -9, 9))
    x, y = np.column_stack(rng.permutation(columns)), rng.normal(size=size)
    df = pl.DataFrame(x).with_columns(y=y, g=np.arange(size) // rows)
    df = df.sample(fraction=1, shuffle=True, seed=seed)
    fit = pb.lmb("y ~ .", df[: size // 2], PRIOR, by="g").update(df[size // 2 :])
    x = np.column_stack([np.ones(size), x]).reshape(groups, rows, -1)
    assert_dual_form(fit, x, y.reshape(groups, rows, 1))


def test_identical_columns_through_an_update():
    """Cancelling these leaves noise that can shrink, pivot by pivot, until it underflows."""
    columns = [
        [0, 0, 0.154524649325967, 0],
        [0.2, 0.2, 0, 0],
        [0, 1, 0, 0],
        [0, 0.5, 0.046357394797790094, 0],
        [0, 1, 0, 0],
        [-0.2785140213591816] * 4,
        [1.9224778050398914, 2.28153630913966, -1.1738598603910866, 6.053819797040912],
        [1.4160024484208207, 1.1325598626922837, 0.2128179194949794, -0.8450234129232872],
    ]
    rows = np.array(columns).T
    df = pl.DataFrame(rows).rename({"column_7": "y"})
    fit = pb.lmb("y ~ .", df[:3], PRIOR).update(df[3:])
    assert_dual_form(fit, np.column_stack([np.ones(4), rows[:, :7]])[None], rows[None, :, 7:])
