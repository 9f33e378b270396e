"""Saved fits come back whole, or not at all."""

import json
import math
import os
import pickle

import duckdb
import format_1
import format_2
import format_3
import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from polars_bayes.results.files import read_fit, write_fit
from polars_bayes.results.storage import Stored, packed, unpacked
from support import DATA, NN, close, dataset, regression_frame, same

PRIORS = [
    pb.Flat(),
    pb.Normal({"x": 1, "(Intercept)": 0}, cov=[[2, 0.1], [0.1, 3]], sigma="w"),
    pb.NormalGamma([0, 1], 0.1, shape=2, rate=3),
    pb.IndependentNormalGamma(0, [1, 2], shape=2, rate=3),
    pb.dGamma(2, 3, [0, 1]),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit [1].parquet"


def assert_identical(ours, theirs, rows):
    assert (ours.formula, ours.prior, ours.terms, ours.by) == (
        theirs.formula,
        theirs.prior,
        theirs.terms,
        theirs.by,
    )
    for ask in (
        pb.Fit.summary,
        pb.Fit.criteria,
        lambda fit: fit.sample(3, seed=1),
        lambda fit: fit.predict(rows),
    ):
        assert ask(ours).schema == ask(theirs).schema
        assert ask(ours).equals(ask(theirs))
    same(ours.update(rows).summary(), theirs.update(rows).summary())


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
@pytest.mark.parametrize("by", [None, "g", ["f", "g"]])
@pytest.mark.parametrize("rows", [50, 30_000])
def test_saving_and_pickling_lose_nothing(prior, by, rows, path):
    df = regression_frame(rows, 4).cast({"f": pl.Enum(["c", "b", "a"])})
    fit = pb.lmb("y ~ x", df, prior, by=by, counts="z", offset="w")
    fit.save(path)
    for copy in (pb.load(path), pickle.loads(pickle.dumps(fit))):
        assert_identical(copy, fit, df.head(9))


@pytest.mark.parametrize("rows", [0, 200])
@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Float32, pl.Decimal(9, 2), pl.Binary])
def test_keys_and_spoiled_groups_are_kept(rows, dtype, path):
    key = pl.when(pl.col("g") > 0).then("g").cast(pl.String).cast(dtype)
    df = regression_frame(200, 5).select(
        key.alias("^g.*$"), "x", y=pl.when(g=2).then(math.inf).otherwise("y")
    )
    fit = pb.lmb("y ~ 0 + .", df[:rows], by="^g.*$")
    fit.save(path)
    assert_identical(pb.load(path), fit, df)


def format_1_fit():
    cars = dataset("mtcars").with_columns(
        engine=pl.when(vs=0).then(pl.lit("v")).otherwise(pl.lit("straight"))
    )
    formula = (
        "log(mpg) ~ poly(wt, 2) + scale(hp) * factor(cyl, ref = 6) + engine + offset(log(drat))"
    )
    return cars, pb.lmb(
        formula, cars, pb.NormalGamma(0, 0.1, shape=2, rate=0.5), by="am", weights="carb"
    )


def test_a_file_of_format_1_still_opens():
    (cars, fresh), saved = format_1_fit(), pb.load(DATA / "fit_format_1.parquet")
    for ask in (
        pb.Fit.summary,
        pb.Fit.criteria,
        lambda fit: fit.predict(cars),
        lambda fit: fit.update(cars).summary(),
    ):
        same(ask(saved), ask(fresh))


@pytest.mark.parametrize("name", format_2.FITS)
def test_a_file_of_format_2_still_opens(name, path):
    file, rows, fresh = format_2.FOLDER / f"{name}.parquet", format_2.rows(), format_2.FITS[name]()
    assert pl.read_parquet_metadata(file)["polars_bayes.format"] == "2"
    pb.load(file).save(path)
    for saved in (pb.load(file), pb.load(path)):
        same(saved.summary(), fresh.summary())
        same(saved.predict(rows), fresh.predict(rows))
        same(saved.update(rows).summary(), fresh.update(rows).summary())
        assert pb.compare_fits([saved, fresh]).height == 2 * len(fresh.keys)


@pytest.mark.parametrize("name", format_3.FITS)
def test_a_file_of_format_3_still_opens(name):
    saved, fresh = pb.load(format_3.FOLDER / f"{name}.parquet"), format_3.FITS[name]()
    assert type(saved) is type(fresh)
    same(saved.predict(format_2.rows()[:3]), fresh.predict(format_2.rows()[:3]), 1e-6)
    same(saved.update(format_2.rows()).summary(), fresh.update(format_2.rows()).summary(), 1e-6)


def test_several_tables_of_any_heights_and_dtypes_share_a_file(path):
    tables = {
        "a:b": pl.DataFrame({"": [None, 1], "^n.*$": [{"x": 1}, None], "n": [[1.0], []]}),
        "long": pl.DataFrame({"n": pl.Series(["b", None, "a"] * 3, dtype=pl.Enum(["b", "a"]))}),
        "none": pl.DataFrame(),
    }
    saved = pb.lmb("y ~ x", regression_frame(20, 2))._saved()
    saved = saved._replace(stored=Stored(saved.stored.table, tables, {"spread": 2.5}))
    write_fit(path, *packed(saved))
    table, others, details = read_fit(path, unpacked).stored
    assert (list(others), details) == (list(tables), {"spread": 2.5})
    for ours, theirs in zip(
        [table, *others.values()], [saved.stored.table, *tables.values()], strict=True
    ):
        assert ours.schema == theirs.schema
        assert ours.equals(theirs)


@pytest.mark.parametrize("name", format_1.FORMULAS)
def test_a_fit_of_format_1_keeps_its_terms_and_answers(name, path):
    expected = json.loads((format_1.FOLDER / f"{name}.json").read_text())
    old = pb.load(format_1.FOLDER / f"{name}.parquet")
    old.save(path)
    for fit in (old, pb.load(path), pickle.loads(pickle.dumps(old))):
        found = format_1.answers(fit)
        assert (fit.formula, found["terms"]) == (format_1.FORMULAS[name], expected["terms"])
        close(found["predicted"], expected["predicted"])
        close(found["updated"], expected["updated"])


@pytest.mark.parametrize("name", ["float32", "times"])
def test_levels_of_format_1_match_in_other_widths_and_units(name):
    fit, rows = pb.load(format_1.FOLDER / f"{name}.parquet"), format_1.rows()
    recast = rows.with_columns(
        pl.col("dose").cast(pl.Float64).round(3),
        pl.col("day", "at").cast(pl.Datetime("ms")),
        pl.col("zoned").dt.convert_time_zone("Asia/Tokyo"),
    )
    same(fit.predict(recast), fit.predict(rows))


def test_a_fit_of_format_1_compares_an_enum_as_text():
    old, rows = pb.load(format_1.FOLDER / "enum_as_text.parquet"), format_1.rows()
    same(old.predict(format_1.ranked_rows()), pb.lmb(old.formula, rows).predict(rows))


def test_updates_of_an_empty_fit_of_format_1_merge():
    empty, rows = pb.load(format_1.FOLDER / "empty.parquet"), format_1.rows()
    merged = empty.update(rows[:25]).merge(empty.update(rows[25:]))
    same(merged.summary(), pb.lmb("y ~ x", rows, NN).summary())


def test_a_fit_of_format_1_merges_only_with_the_same_columns():
    rows = format_1.rows()
    old = pb.load(format_1.FOLDER / "bases.parquet")
    merged = old.merge(pb.lmb(old.formula, rows[:40].with_columns(-pl.col("y")), old.prior))
    same(merged.summary(), old.update(rows[:40].with_columns(-pl.col("y"))).summary())
    old = pb.load(format_1.FOLDER / "no_intercept.parquet")
    with pytest.raises(ValueError, match="differ in terms"):
        old.merge(pb.lmb(old.formula, rows[40:], old.prior))


@pytest.mark.parametrize(
    "right",
    [
        "C(f, Sum) * center(x) + I(z - median(z))",
        "day + at + I(sin(2 * pi * x) > 0 & !b)",
        "factor(dose) + factor(zoned) + factor(day, ref='2024-01-02') + factor(clock)",
        "factor(gear, levels=c(5, 3, 4)) + as.numeric(marked)",
    ],
)
def test_all_that_a_formula_learns_is_saved(right, path):
    rows = format_1.rows()
    fit = pb.lmb(f"y ~ {right}", rows, NN)
    fit.save(path)
    assert_identical(pb.load(path), fit, rows[:9])
    assert pb.load(path)._specification.baselines() == fit._specification.baselines()


def test_a_saved_fit_keeps_what_its_prior_was_learned_for(path):
    df = regression_frame(300, 10)
    prior = pb.learn_prior(df, "y ~ scale(x)", by="g")
    pb.lmb("y ~ scale(x)", df, prior).save(path)
    same(
        pb.lmb("y ~ scale(x)", df[:20], pb.load(path).prior).summary(),
        pb.lmb("y ~ scale(x)", df[:20], prior).summary(),
    )


def test_another_engine_reads_the_file(tmp_path):
    path = tmp_path / "fit.parquet"
    format_1_fit()[1].save(path)
    assert duckdb.execute("SELECT am, n FROM read_parquet(?)", [str(path)]).fetchall() == [
        (0, 19),
        (1, 13),
    ]
    metadata = dict(
        duckdb.execute("SELECT key, value FROM parquet_kv_metadata(?)", [str(path)]).fetchall()
    )
    assert metadata[b"polars_bayes.format"] == b"3"
    assert json.loads(metadata[b"polars_bayes.model"])["learned"]["levels"]["engine"]["values"] == [
        "straight",
        "v",
    ]


def test_truncated_foreign_and_newer_files(tmp_path):
    path, content = tmp_path / "fit.parquet", (DATA / "fit_format_1.parquet").read_bytes()
    for broken in (b"", content[:100], content[:-1], b"a,b\n1,2\n"):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="it is truncated"):
            pb.load(path)
    regression_frame(3).write_parquet(path)
    with pytest.raises(ValueError, match="not a saved polars-bayes fit"):
        pb.load(path)
    regression_frame(3).write_parquet(path, metadata={"polars_bayes.format": "4"})
    with pytest.raises(ValueError, match="format 4, newer"):
        pb.load(path)


def test_any_damaged_byte_is_noticed(path):
    rng, content = np.random.default_rng(0), (DATA / "fit_format_1.parquet").read_bytes()
    for position in rng.integers(0, len(content), 400):
        damaged = bytearray(content)
        damaged[position] ^= int(rng.integers(1, 256))
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"fit \[1\]"):
            pb.load(path)


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    df = regression_frame(20)
    pb.lmb("y ~ x", df).save(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="expression for weights"):
        pb.lmb("y ~ z", df, weights=pl.col("w") * 2).save(path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        pb.lmb("y ~ z", df, NN).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
