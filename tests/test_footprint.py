"""Fits are compared only if they hold the same rows, and merged only if they share none."""

import polars as pl
import polars_bayes as pb
import pytest
from support import NN, regression_frame


@pytest.mark.parametrize("by", [None, "g"])
def test_fits_that_drop_other_rows_are_not_compared(by):
    df = regression_frame(40).with_columns(y=pl.col("y").round(), row=pl.int_range(pl.len()))
    a, b = df.filter(y=df["y"].mode().min())["row"][:2]
    for first, second in (([0, 1], [2, 3]), ([a], [b])):
        holed = df.with_columns(
            x=pl.when(~pl.col("row").is_in(first)).then("x"),
            z=pl.when(~pl.col("row").is_in(second)).then("z"),
        )
        with pytest.raises(ValueError, match="which rows they drop"):
            pb.compare_fits([pb.lmb(f"y ~ {right}", holed, NN, by=by) for right in "xz"])
    with pytest.raises(ValueError, match="cannot be compared"):
        pb.compare_fits([pb.lmb("y ~ x", rows, NN, by=by) for rows in (df[1:], df[:-1])])


def test_fits_of_the_same_rows_are_compared_however_they_were_read(tmp_path):
    df = regression_frame(50_000).with_columns(x=pl.when(pl.col("w") > 0.6).then("x"), c=1)
    pb.lmb("y ~ x * z", df, NN).save(tmp_path / "fit")
    fits = [
        pb.lmb("y ~ x", df, NN),
        pb.lmb("y ~ x + f", df[:777], NN, weights="w").update(df[777:].lazy()),
        pb.lmb("y ~ 0 + z + offset(w)", df.drop_nulls().reverse(), NN, counts="c"),
        pb.load(tmp_path / "fit"),
    ]
    assert pb.compare_fits(fits).height == 4


def test_rows_are_never_merged_twice(tmp_path):
    df = regression_frame(40)
    fit, other = pb.lmb("y ~ x", df[:20]), pb.lmb("y ~ x", df[20:])
    fit.save(tmp_path / "fit")
    for again in (fit, pb.load(tmp_path / "fit"), fit.update(df), other.merge(fit)):
        with pytest.raises(ValueError, match="count twice"):
            fit.merge(again)
    empty = pb.lmb("y ~ x", df[:0], by="g")
    assert empty.update(df[:20]).merge(empty.update(df[20:])).n == 40
