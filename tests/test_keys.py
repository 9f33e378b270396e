"""Two keys are one group only if they name the same thing, whatever their dtypes."""

import datetime as dt
import math
from decimal import Decimal

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import NN, close, same

#: These have the same 128-bit XXH3 hash.
TWINS = ["customer-0000001\u9dbd:We\u0145G+TgaZ<K", 'customer-0000001\ubfdd*Uy\u030fE"twcF5A']
VAGUE = pb.Normal(0, 1e9, sigma=1)


def twins(copies):
    return pl.DataFrame({"k": TWINS * 3 * copies, "y": [1, 101, 2, 102, 3, 103] * copies})


def fit_of(keys, means=None):
    """One row for each key, so that each group's mean is 10, 20 and so on."""
    y = means or [10.0 * (index + 1) for index in range(len(keys))]
    return pb.lmb("y ~ 1", pl.DataFrame({"k": keys, "y": y}), VAGUE, by="k")


def predicted(fit, keys):
    return fit.predict(pl.DataFrame({"k": keys}))["mean"].round(6).to_list()


@pytest.mark.parametrize("copies", [1, 20_000])
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("by", [["k"], ["k", "wide"], ["wide", "k"]], ids=str)
def test_keys_with_equal_hashes_are_two_groups(copies, is_sorted, by):
    df = twins(copies).with_columns(wide=pl.lit("the same in every row"))
    df = df.sort("k") if is_sorted else df
    for fit in (pb.lmb("y ~ 1", df, by=by), pb.lmb("y ~ 1", df[:3], by=by).update(df[3:].lazy())):
        close(fit.summary()["mean"], [2, 102])
        close(fit.predict(df)["mean"], np.where(df["y"] > 50, 102, 2))


def test_keys_with_equal_hashes_are_two_levels_and_two_streams():
    df = twins(1)
    close(pb.lmb("y ~ 0 + k", df).summary()["mean"], [2, 102])
    assert pb.lmb("y ~ 1", df[::2], by="k").predict(df[:2])["mean"].to_list() == [2, None]
    fit = pb.lmb("y ~ 1", df.with_columns(y=1), NN, by="k")
    first, second = fit.sample(5000, seed=1)["(Intercept)"].to_numpy().reshape(2, -1)
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / 5000**0.5


@pytest.mark.parametrize("rows", [200, 100_000])
def test_combined_keys_wider_than_any_word(rows):
    rng = np.random.default_rng(0)
    choices = [-(2**63), -1, 0, 2**63 - 1, None]
    df = pl.DataFrame({name: pl.Series(choices).gather(rng.integers(0, 5, rows)) for name in "abc"})
    texts = pl.Series(["", "x", "x" * 15, "x" * 15 + "\0", "x" * 31, None])
    df = df.with_columns(t=texts.gather(rng.integers(0, 6, rows)), y=rng.normal(size=rows))
    for by in (["a", "b", "c"], ["t", "a"], ["a", "t", "b"]):
        expected = df.group_by(by).agg(pb.posterior("y", NN)).sort(by).unnest("y")
        same(pb.lmb("y ~ 1", df, NN, by=by).summary().drop("term"), expected)


def test_floats_find_integer_keys_only_where_they_name_one():
    fit = fit_of([1, 2, 2**60, 2**60 + 1])
    assert predicted(fit, [1.0, 2.0, 2.0, 3.0]) == [10, 20, 20, 0]
    updated = fit.update({"k": [2.0], "y": [40.0]})
    assert updated.keys.equals(fit.keys)
    close(updated.summary()["mean"], [10, 30, 30, 40])
    for ask in (fit.predict, fit.update):
        with pytest.raises(ValueError, match=r"key 'k'.*too large to name one integer"):
            ask({"k": [1.0, 2.0**60], "y": [1, 1]})
    with pytest.raises(ValueError, match=r"key 'k'.*no dtype holds"):
        fit.update({"k": [1.5], "y": [1]})
    with pytest.raises(ValueError, match="too large"):
        fit_of([2**24 + 1]).predict({"k": pl.Series([2.0**24], dtype=pl.Float32)})
    with pytest.raises(ValueError, match="too large"):
        fit_of([2.0**60]).predict({"k": [2**60 + 1]})


def test_a_float_that_names_no_key_is_an_unseen_group_beside_any_keys():
    assert predicted(fit_of([1, 2**60 + 1]), [1.0, 1.5, math.nan]) == [10, 0, 0]


def test_signed_and_unsigned_keys_stay_apart():
    fit, new = fit_of([-1, 2**62 + 1]), pl.Series([2**64 - 1, 2**62 + 1, 2**62], dtype=pl.UInt64)
    assert predicted(fit, new) == [0, 20, 0]
    keys = fit.update({"k": new, "y": [1, 2, 3]}).keys["k"].to_list()
    assert keys == [-1, 2**62, 2**62 + 1, 2**64 - 1]


def test_a_wide_float_is_rounded_as_the_key_was():
    narrow = pl.Series([0, 0.1, 0.3], dtype=pl.Float32)
    assert predicted(fit_of(narrow), [0.1, 0.2, 0.3]) == [20, 0, 30]
    assert predicted(fit_of(narrow), [1e-300, 0.1]) == [0, 20]
    assert predicted(fit_of([0.1, 0.2]), narrow) == [0, 10, 0]
    for first, second in ((narrow, [0.1, 0.7]), ([0.1, 0.7], narrow)):
        merged = fit_of(first).merge(fit_of(second))
        assert merged.summary()["n"].to_list() == [1, 2, 1, 1]
        assert predicted(merged, [0.3]) == [30]
    with pytest.raises(ValueError, match="several values that are the same Float32"):
        fit_of([0.1, 0.1 + 1e-12]).predict({"k": narrow})


NOON, MIDNIGHT = dt.datetime(2020, 1, 1, 12), dt.datetime(2020, 1, 2)


@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (pl.Series([NOON, MIDNIGHT]).cast(pl.Datetime("ms")), pl.Series([MIDNIGHT])),
        (pl.Series([NOON, MIDNIGHT]), pl.Series([MIDNIGHT]).cast(pl.Datetime("ns"))),
        (pl.Series([NOON, MIDNIGHT]), pl.Series([MIDNIGHT.date()])),
        (pl.Series([dt.date(1000, 1, 1), MIDNIGHT.date()]), pl.Series([MIDNIGHT])),
        (
            pl.Series([NOON, MIDNIGHT]).dt.replace_time_zone("UTC"),
            pl.Series([MIDNIGHT]).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        ),
        (pl.Series([1, 2]).cast(pl.Duration("ms")), pl.Series([2000]).cast(pl.Duration("us"))),
        (pl.Series([Decimal("0.1"), Decimal("0.3")]), pl.Series([0.3])),
        (pl.Series([{"a": 1}, {"a": 2}]), pl.Series([{"a": 2.0}])),
        (pl.Series([[1], [1, 2]]), pl.Series([[1, 2]], dtype=pl.List(pl.Int8))),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_the_same_key_in_another_dtype(fitted, new):
    fit = fit_of(fitted)
    assert predicted(fit, new) == [20]
    updated = fit.update({"k": new, "y": [1]})
    assert updated.keys.equals(fit.keys)
    assert updated.summary()["n"].to_list() == [1, 2]


def test_a_time_never_wraps_around_or_loses_its_zone():
    far = fit_of(pl.Series([dt.datetime(3000, 1, 1), NOON]))
    fine = pl.Series([1, 1577880000 * 10**9]).cast(pl.Datetime("ns"))
    assert predicted(far, fine) == [0, 20]
    with pytest.raises(ValueError, match="no dtype holds"):
        far.update({"k": fine, "y": [1, 2]})
    with pytest.raises(TypeError, match="key 'k'"):
        far.predict({"k": fine.dt.replace_time_zone("UTC")})


@pytest.mark.parametrize(
    ("arms", "control"),
    [
        (pl.Series([0.05, 0.1], dtype=pl.Float32), 0.1),
        (pl.Series([Decimal("0.05"), Decimal("0.1")]), 0.1),
        (pl.Series([2**60, 2**60 + 1]), 2**60 + 1),
        (pl.Series([NOON, MIDNIGHT]).cast(pl.Datetime("ns")), MIDNIGHT.date()),
        (pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])), "a"),
        (pl.Series([False, True]), 1),
    ],
    ids=str,
)
def test_the_control_is_found_as_a_key_is(arms, control):
    posteriors = pl.DataFrame({"arm": arms, "y": [1, 2]}).group_by("arm").agg(pb.posterior("y", NN))
    assert pb.compare(posteriors, "y", arm="arm", control=control)["mean"].to_list() == [-0.5, None]


@pytest.mark.parametrize("keys", [[{"a": 1, "b": "x"}, {"a": 2, "b": None}], [[1, 2, 3], [2]]])
def test_a_nested_key_keeps_its_draws_without_the_other_groups(keys):
    df = pl.DataFrame({"k": keys, "y": [1.0, 2.0]})
    for draw in (
        lambda rows: pb.lmb("y ~ 1", rows, NN, by="k").sample(5, seed=1),
        lambda rows: pb.sample(
            rows.group_by("k").agg(pb.posterior("y", NN)), "y", 5, by="k", seed=1
        ),
    ):
        assert draw(df).tail(5).equals(draw(df.tail(1)))
