"""Dates, times and durations as numbers."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import ENGINES, close, regression_frame, same, values

STEPS = np.random.default_rng(0).integers(1, 400, 40).tolist()
START = datetime(2024, 1, 1)
START_DAY = 19_723


@pytest.fixture
def df():
    return regression_frame(40, 2).with_columns(
        day=pl.Series([date(2024, 1, 1) + timedelta(days=x) for x in STEPS]),
        at=pl.Series([START + timedelta(seconds=x / 4) for x in STEPS]),
        span=pl.Series([timedelta(seconds=x / 8) for x in STEPS]),
    )


@pytest.fixture
def numbers(df):
    steps = np.array(STEPS)
    return df.with_columns(day=START_DAY + steps, at=START_DAY * 86_400 + steps / 4, span=steps / 8)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ day", {}),
        ("y ~ at", {}),
        ("y ~ x * span", {}),
        ("y ~ log(span) + I(day / 7)", {}),
        ("span ~ x", {}),
        ("y ~ x + offset(span)", {}),
        ("y ~ x", {"weights": "span", "offset": "span"}),
    ],
)
def test_days_for_a_date_and_seconds_for_the_others(df, numbers, formula, options, unit):
    df = df.with_columns(pl.col("at", "span").dt.cast_time_unit(unit))
    fit, expected = (pb.lmb(formula, data, by="g", **options) for data in (df, numbers))
    same(fit.summary(), expected.summary())
    same(fit.predict(df), expected.predict(numbers))
    query = df.lazy().group_by("g").agg(pb.coefficients(formula, **options)).sort("g")
    for engine in ENGINES:
        found = pl.concat(query.collect(engine=engine)["coefficients"]).struct.unnest()
        close(values(found), values(expected.summary()))


def test_a_duration_may_be_computed_for_an_option(df, numbers):
    fit = pb.lmb("y ~ x + f", df, weights=pl.col("span") * 2)
    same(fit.summary(), pb.lmb("y ~ x + f", numbers, weights=pl.col("span") * 2).summary())


@pytest.mark.parametrize("right", ["day", "poly(day, 2)", "I(day - min(day))"])
def test_new_rows_are_read_in_the_unit_of_the_fit(df, right):
    as_datetime = df.cast({"day": pl.Datetime("ns")})
    for fitted, new in ((df, df.to_pandas()), (df, as_datetime), (as_datetime, df)):
        fit = pb.lmb(f"y ~ {right}", fitted)
        same(fit.predict(new), fit.predict(fitted))
        same(fit.update(new).summary(), fit.update(fitted).summary())


def test_a_time_of_day_is_a_fraction_of_a_date(df):
    fit = pb.lmb("y ~ day", df)
    ends = fit.predict({"day": [date(2024, 1, 1), date(2024, 1, 2)]})["mean"]
    close(fit.predict({"day": [datetime(2024, 1, 1, 12)]})["mean"], [ends.mean()])


def test_a_difference_of_times_keeps_its_nanoseconds(df):
    df = df.with_columns(pl.col("at").dt.cast_time_unit("ns"), ticks=pl.Series(STEPS))
    df = df.with_columns(end=pl.col("at") + pl.duration(nanoseconds="ticks"))
    expected = values(pb.lmb("y ~ I(ticks / 1e9)", df).summary())
    close(values(pb.lmb("y ~ I(end - at)", df).summary()), expected, 1e-6)


def test_unlike_units_are_refused(df, numbers):
    zoned = df.with_columns(pl.col("at").dt.replace_time_zone("Asia/Tokyo"))
    with pytest.raises(TypeError, match="'day' was fitted as a Date, but is Int64"):
        pb.lmb("y ~ day", df).predict(numbers)
    with pytest.raises(TypeError, match="'span' was fitted as a Duration"):
        pb.lmb("span ~ x", df).update(numbers)
    with pytest.raises(TypeError, match="'at' was fitted as a Datetime with a time zone"):
        pb.lmb("y ~ at", zoned).predict(df)
    with pytest.raises(TypeError, match="'day' must be numeric"):
        pb.lmb("y ~ day", numbers).predict(df)
    with pytest.raises(ValueError, match="differ in how they read day"):
        pb.lmb("y ~ day", df).merge(pb.lmb("y ~ day", df.cast({"day": pl.Datetime})))
    with pytest.raises(pb.FormulaError, match="mixes days"):
        pb.lmb("y ~ I(at - day)", df)
    for formula in ("y ~ I(at - day)", "day ~ x"):
        with pytest.raises(pl.exceptions.ComputeError, match="'day' must be numeric"):
            df.select(pb.coefficients(formula))


def test_a_learned_prior_fixes_the_unit(df):
    df = df.with_columns(g=pl.int_range(pl.len()) % 5)
    formula = "y ~ scale(day)"
    prior, as_datetime = pb.learn_prior(df, formula, by="g"), df.cast({"day": pl.Datetime})
    expected = values(pb.lmb(formula, df[:9], prior).summary())
    close(values(pb.lmb(formula, as_datetime[:9], prior).summary()), expected)
    found = as_datetime[:9].select(pb.coefficients(formula, prior)).to_series()[0]
    close(values(found.struct.unnest()), expected)


def test_an_expression_takes_a_computed_duration(df, numbers):
    expr = pb.coefficients("y ~ x", offset=pl.col("span") * 2)
    found, expected = (data.select(expr).to_series()[0].struct.unnest() for data in (df, numbers))
    same(found, expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("formula", ["y ~ day", "y ~ 0 + g + day"])
def test_a_predictor_may_be_the_key_or_the_index_of_a_window(df, numbers, formula, engine):
    expr = pb.coefficients(formula, pb.Normal(0, 1, sigma=1))
    frame = df.with_columns(steps=numbers["day"]).sort("day").lazy()
    plain = pb.coefficients(formula.replace("day", "steps"), pb.Normal(0, 1, sigma=1))
    for grouped in (
        frame.group_by("g", "day"),
        frame.group_by_dynamic("day", every="1q", group_by="g"),
        frame.rolling("day", period="90d"),
    ):
        result = grouped.agg(ours=expr, theirs=plain).collect(engine=engine)
        ours, theirs = (pl.concat(result[name]).struct.unnest() for name in ("ours", "theirs"))
        close(values(ours), values(theirs))
