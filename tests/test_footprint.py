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


@pytest.mark.parametrize("holed", ["y", "x", "xz", "xyz"])
@pytest.mark.parametrize("rows", [40, 5000])
def test_the_same_rows_are_compared_in_any_order(holed, rows, tmp_path):
    df = regression_frame(rows).with_columns(pl.col("y").round())
    df = df.with_columns(pl.when(pl.col("w") > 0.8).then(pl.col(*holed)))
    pb.lmb("y ~ x", df, NN).save(tmp_path / "fit")
    formula = "y ~ x + z" if holed == "x" else "y ~ z"
    head, tail = df[: rows // 2], df[rows // 2 :]
    for other in (
        df.sort("w"),
        df.sort("y"),
        df.reverse().lazy(),
        pl.concat([head, tail.reverse()]),
    ):
        assert pb.compare_fits([pb.load(tmp_path / "fit"), pb.lmb(formula, other, NN)]).height == 2
    assert (
        pb.compare_fits([pb.lmb("y ~ x", df, NN), pb.lmb(formula, tail, NN).update(head)]).height
        == 2
    )


def test_other_dropped_rows_are_noticed_in_another_order():
    df = regression_frame(40).with_row_index()
    df = df.with_columns(
        x=pl.when(pl.col("index") != 3).then("x"), z=pl.when(pl.col("index") != 4).then("z")
    )
    with pytest.raises(ValueError, match="which rows they drop"):
        pb.compare_fits([pb.lmb("y ~ x", df, NN), pb.lmb("y ~ z", df.sort("w"), NN)])
