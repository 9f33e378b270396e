"""Bases and statistics that a formula learns: accurate, and the same however the rows arrive."""

from fractions import Fraction

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import close, regression_frame, run_python, same

FORMULA = "y ~ poly(x, 2) + scale(z) + center(w)"


def learned(formula, data, **options):
    return pb.lmb(formula, data, **options)._specification.learned


def test_fits_of_one_large_frame_share_a_basis_and_merge():
    df = regression_frame(600_000)
    first = pb.lmb(FORMULA, df)
    for size in range(10_000, 60_000, 10_000):
        rows = pl.concat(df.sample(fraction=1, shuffle=True, seed=size).iter_slices(size))
        other = pb.lmb(FORMULA, rows.with_columns(pl.col("y") + 1))
        assert other._specification.learned == first._specification.learned
        assert first.merge(other).n == 1_200_000


def test_a_basis_does_not_depend_on_the_threads():
    code = (
        "import polars_bayes as pb, support\n"
        f"fit = pb.lmb({FORMULA!r}, support.regression_frame(300_000), counts='z')\n"
        "print(fit._specification.learned)"
    )
    assert run_python(code, POLARS_MAX_THREADS="1") == run_python(code, POLARS_MAX_THREADS="5")


def test_merge_accepts_rounding_and_no_more():
    df = regression_frame(50)
    fit, more = pb.lmb(FORMULA, df), df.with_columns(pl.col("y") + 1)
    rounded = more.with_columns(pl.col("x", "z") * (1 + 2e-16) * (1 + 2e-16))
    same(fit.merge(pb.lmb(FORMULA, rounded)).summary(), fit.update(more).summary())
    for name in "xzw":
        with pytest.raises(ValueError, match="different bases"):
            fit.merge(pb.lmb(FORMULA, more.with_columns(pl.col(name) + 1e-8)))


@pytest.mark.parametrize(
    ("shift", "factor", "outlier"),
    [(0, 1, 0), (1e9, 1, 0), (0, 1e-120, 0), (0, 1e120, 0), (0, 1, 1e9)],
)
def test_scale_matches_exact_arithmetic(shift, factor, outlier):
    df = regression_frame(2000)
    x = df["x"].to_numpy() * factor + shift + outlier * (np.arange(2000) == 7)
    exact = list(map(Fraction, x))
    mean = sum(exact) / len(x)
    variance = sum((own - mean) ** 2 for own in exact) / (len(x) - 1)
    found = learned("y ~ scale(x)", df.with_columns(x=x))["scales"]["scale(x)"]
    close(found, [float(mean), float(variance) ** 0.5], 1e-14)


def test_poly_is_orthonormal_beside_an_outlier():
    df = regression_frame(500).with_columns(pl.col("x").shift(fill_value=1e4))
    fit = pb.lmb("y ~ poly(x, 3)", df)
    close(fit.vcov()[1:, 1:] / fit.dispersion()["mean"][0], np.eye(3), atol=1e-6)


def test_statistics_count_repeats_and_skip_dropped_rows():
    df = regression_frame(41, 3).with_columns(y=pl.when(pl.col("z") > 2).then("y"))
    names = ("mean", "median", "min", "max", "sd", "var")
    formula = f"y ~ I(z + {' + '.join(f'{name}(x)' for name in names)})"
    x = np.repeat(df.drop_nulls()["x"].to_numpy(), df.drop_nulls()["g"].to_numpy())
    expected = [x.mean(), np.median(x), x.min(), x.max(), x.std(ddof=1), x.var(ddof=1)]
    found = learned(formula, df, counts="g")["statistics"]
    close([found[f"{name}(x)"] for name in names], expected, 1e-14)
    fit = pb.lmb(formula, df)
    same(fit.predict(df[:3]), fit.predict(df)[:3])
