"""Correct digits on NIST's certified problems, through every path that rows can take."""

import json
from fractions import Fraction

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import ENGINES, close, regression_frame, run_python, same, shared, values

#: The level of Householder QR, which every path must reach.
FLOORS = {
    "Norris": 11.5, "Pontius": 11, "NoInt1": 13, "NoInt2": 13, "Filip": 7, "Longley": 10,
    "Wampler1": 8.5, "Wampler2": 11.5, "Wampler3": 8.5, "Wampler4": 7, "Wampler5": 5.5,
}  # fmt: skip
MEANS = [
    "PiDigits",
    "Lottery",
    "Lew",
    "Mavro",
    "Michelso",
    "NumAcc1",
    "NumAcc2",
    "NumAcc3",
    "NumAcc4",
]


def nist(name):
    certified = json.loads(shared("nist/certified.json").read_text())[name]
    return pl.read_csv(shared(f"nist/{name}.csv"), infer_schema=False).cast(pl.Float64), certified


def digits(found, certified):
    errors = [
        abs(Fraction(x) / Fraction(truth) - 1) for x, truth in zip(found, certified, strict=True)
    ]
    return -np.log10(max(float(max(errors)), 1e-16))


def in_groups(df, copies=400):
    """Enough interleaved copies that the fast pass runs, and must notice its own trouble."""
    return df.join(pl.DataFrame({"g": range(copies)}), how="cross")


def in_updates(formula, df):
    fit = pb.lmb(formula, df.head(1).with_columns(g=0), by="g")
    for row in df.slice(1).with_columns(g=0).iter_slices(1):
        fit = fit.update(row)
    return fit


PATHS = {
    "plain": pb.lmb,
    "repeated": lambda formula, df: pb.lmb(formula, in_groups(df, 2000)),
    "by": lambda formula, df: pb.lmb(formula, in_groups(df), by="g"),
    "update": in_updates,
    "by and update": lambda formula, df: pb.lmb(formula, in_groups(df[::2]), by="g").update(
        in_groups(df[1::2])
    ),
}


@pytest.mark.parametrize("name", FLOORS)
@pytest.mark.parametrize("path", PATHS)
def test_regressions(name, path):
    df, certified = nist(name)
    fit = PATHS[path](certified["formula"], df)
    found = digits(fit.summary()["mean"].tail(len(fit.terms)), certified["coefficients"])
    assert found >= (13 if path in ("plain", "update") and name != "Filip" else FLOORS[name])


@pytest.mark.parametrize("instructions", ["avx2", "off"])
def test_regressions_with_narrower_instructions(instructions):
    shared("nist/certified.json")
    code = """
from test_accuracy import FLOORS, test_regressions
for name in FLOORS:
    test_regressions(name, "repeated")
    test_regressions(name, "by")
    print(name)
"""
    assert run_python(code, POLARS_BAYES_SIMD=instructions).split() == list(FLOORS)


@pytest.mark.parametrize("name", FLOORS)
def test_regressions_as_expressions(name):
    df, certified = nist(name)
    result = in_groups(df).group_by("g").agg(pb.coefficients(certified["formula"]))
    assert (
        digits([term["mean"] for term in result["coefficients"][0]], certified["coefficients"])
        >= FLOORS[name]
    )


@pytest.mark.parametrize("name", ["Norris", "Pontius", "Longley", "Filip", "Wampler5"])
def test_standard_errors(name):
    df, certified = nist(name)
    freedom = certified["n"] - len(certified["coefficients"])
    errors = pb.lmb(certified["formula"], df).summary()["sd"] * ((freedom - 2) / freedom) ** 0.5
    assert digits(errors, certified["coefficient_sds"]) >= (7 if name == "Filip" else 13)


@pytest.mark.parametrize("name", MEANS)
@pytest.mark.parametrize("engine", ENGINES)
def test_means(name, engine):
    df, certified = nist(name)
    result = df.lazy().group_by(pl.lit(1)).agg(pb.posterior("y")).collect(engine=engine)["y"][0]
    assert (
        digits([result["mean"], pb.lmb("y ~ 1", df).summary()["mean"][0]], [certified["mean"]] * 2)
        >= 13
    )
    assert digits([(result["rate"] / result["shape"]) ** 0.5], [certified["sd"]]) >= 8


@pytest.mark.parametrize("rows", [50, 50_000])
@pytest.mark.parametrize("right", ["t + x", "f * t"])
@pytest.mark.parametrize("by", [None, "g"])
def test_a_timestamp_loses_nothing(rows, right, by):
    small = regression_frame(rows, 2).with_columns(t=(pl.col("z") * 20).round())
    large = small.with_columns(pl.col("t") + 1_700_000_000)
    ours, truth = (pb.lmb(f"y ~ {right}", frame, by=by) for frame in (large, small))
    is_slope = pl.col("term").str.ends_with("t")
    same(ours.summary().filter(is_slope), truth.summary().filter(is_slope), rtol=1e-10)
    if right == "t + x":
        same(ours.predict(large), truth.predict(small), rtol=1e-11)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
@pytest.mark.parametrize("rows", [30, 30_000])
def test_extreme_scales(scale, rows):
    df = regression_frame(rows)
    expected = values(pb.lmb("y ~ x", df).summary())
    close(values(pb.lmb("y ~ x", df.with_columns(pl.col("y") * scale)).summary()), expected * scale)
    close(
        values(pb.lmb("y ~ x", df.with_columns(pl.col("x") * scale)).summary()),
        expected * [[1], [1 / scale]],
    )


def test_collinear_terms_under_a_very_vague_prior():
    df = regression_frame(200).with_columns(z=2 * pl.col("x"))
    fit = pb.lmb("y ~ x + z", df, pb.Normal(0, 1e8, sigma=1))
    same(
        fit.predict(df),
        pb.lmb("y ~ x", df, pb.Normal(0, 1e8, sigma=1)).predict(df),
        rtol=1e-6,
        atol=1e-8,
    )
    close(fit.summary()["sd"][1:], [2e8 / 5**0.5, 1e8 / 5**0.5])
