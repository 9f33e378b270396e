"""Grouped fits: each group equals its own fit, however the rows arrive."""

import datetime
import decimal
import math

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import (
    NN,
    SUMMARY,
    close,
    dense_posterior,
    described,
    design,
    regression_frame,
    same,
    values,
)

PRIORS = [
    pb.Flat(),
    pb.Normal(0.5, 3, sigma=1.2),
    pb.NormalGamma(0.5, 0.2, shape=2, rate=3),
    pb.IndependentNormalGamma(0.5, 3, shape=2, rate=3),
    pb.dGamma(2, 3, 0.1),
]
each_prior = pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)


def tables(fit, new):
    return [
        fit.summary(),
        fit.dispersion(),
        fit.criteria(),
        fit.predict(new, interval="observation"),
    ]


@each_prior
@pytest.mark.parametrize(
    "formula", ["y ~ 1", "y ~ x + z", "y ~ 0 + x", "y ~ f * x", "y ~ f * (x + z)^2 + w"]
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_each_group_equals_its_own_fit(prior, formula, weights):
    df = regression_frame(40_000, 50)
    df = df.with_columns(x=pl.when(pl.int_range(pl.len()) % 11 > 0).then("x"))
    grouped = pb.lmb(formula, df, prior, by="g", weights=weights)
    for key in (0, 31):
        rows = df.filter(g=key)
        alone = pb.lmb(formula, rows, prior, weights=weights)
        for ours, theirs in zip(
            tables(grouped, rows.head(5)), tables(alone, rows.head(5)), strict=True
        ):
            same(ours.filter(g=key).drop("g") if "g" in ours else ours, theirs, atol=1e-10)
        close(grouped.vcov()[key], alone.vcov(), atol=1e-12)
        same(grouped.influence(rows), alone.influence(rows), atol=1e-10)


KEYS = {
    "dense": lambda g: g - 50,
    "sparse": lambda g: g.hash(),
    "extreme": lambda g: pl.when(g == 1).then(2**63 - 1).when(g == 2).then(-(2**63)).otherwise(g),
    "small": lambda g: (g % 256).cast(pl.UInt8),
    "float": lambda g: pl.when(g == 1).then(math.nan).when(g == 2).then(-0.0).otherwise(g / 4),
    "float32": lambda g: (g - 9).cast(pl.Float32),
    "boolean": lambda g: g % 2 == 0,
    "short text": lambda g: g.cast(pl.String).str.replace("^0$", ""),
    "long text": lambda g: pl.format("a common and rather long prefix é {}", g),
    "binary": lambda g: g.cast(pl.String).cast(pl.Binary),
    "categorical": lambda g: g.cast(pl.String).cast(pl.Categorical),
    "enum": lambda g: (g % 3).cast(pl.String).cast(pl.Enum(["2", "0", "1"])),
    "date": lambda g: g.cast(pl.Date),
    "datetime": lambda g: g.cast(pl.Datetime("ms", "Europe/Paris")),
    "decimal": lambda g: g.cast(pl.Decimal(20, 2)),
    "int128": lambda g: g.cast(pl.Int128) * 2**70,
    "list": lambda g: pl.concat_list(g % 7, g % 5),
    "struct": lambda g: pl.struct(a=g % 7, b=(g % 5).cast(pl.String)),
    "null": lambda g: pl.lit(None),
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize(("rows", "groups"), [(300, 20), (120_000, 20), (60_000, 30_000)])
@pytest.mark.parametrize("by", [["k"], ["f", "k"], ["k", "g"]], ids=str)
def test_keys_of_any_dtype_match_polars(kind, rows, groups, by):
    df = regression_frame(rows, groups).with_columns(
        k=pl.when(pl.col("g") != 5).then(KEYS[kind](pl.col("g")))
    )
    df = pl.concat([df[:101], df[101:]], rechunk=False)
    expected = df.group_by(by).agg(pb.posterior("y", NN)).sort(by).unnest("y")
    fit = pb.lmb("y ~ 1", df, NN, by=by)
    same(fit.summary().drop("term"), expected)
    if rows == 300:
        same(pb.lmb("y ~ 1", df[:90], NN, by=by).update(df[90:]).summary(), fit.summary())
        close(fit.predict(expected)["mean"], expected["mean"])
        assert fit.sample(1, seed=1)["(Intercept)"].n_unique() == expected.height


@pytest.mark.parametrize("shape", ["zipf", "sorted", "unique"])
def test_skewed_and_sorted_keys(shape):
    rng = np.random.default_rng(0)
    keys = {
        "zipf": rng.zipf(1.2, 200_000),
        "sorted": np.arange(200_000) // 7,
        "unique": rng.permutation(200_000),
    }[shape]
    df = pl.DataFrame({"g": keys, "y": rng.normal(size=200_000)})
    expected = (
        df.group_by("g").agg(pb.posterior("y")).sort("g").unnest("y").select("g", "n", *SUMMARY)
    )
    same(pb.lmb("y ~ 1", df, by="g").summary().drop("term"), expected)


@pytest.mark.parametrize("copies", [1, 500])
@pytest.mark.parametrize(
    ("bad", "lost"),
    [
        (2 * pl.col("x"), ["x", "z"]),
        (0.1 * pl.col("x") + 7, ["(Intercept)", "x", "z"]),
        (pl.lit(0.3), ["(Intercept)", "z"]),
    ],
)
def test_one_collinear_group_spoils_no_other(bad, lost, copies):
    df = regression_frame(40 * copies, 2).with_columns(z=pl.when(g=1).then(bad).otherwise("z"))
    flat = pb.lmb("y ~ x + z", df, by="g")
    assert flat.status()["status"].to_list() == ["ok", "collinear"]
    lacking = flat.summary()["mean"].is_null()
    assert lacking.to_list() == [False] * 3 + [term in lost for term in flat.terms]
    assert flat.sample(1)["z"].is_null().to_list() == [False, True]
    assert flat.update(df).summary()["mean"].is_null().equals(lacking)
    reduced = pb.lmb("y ~ x", df.filter(g=1))
    same(flat.predict(df.filter(g=1)), reduced.predict(df.filter(g=1)))
    same(flat.criteria()[1:].drop("g"), reduced.criteria())
    aggregated = (
        df.group_by("g")
        .agg(pb.coefficients("y ~ x + z"))
        .sort("g")
        .explode("coefficients")
        .unnest("coefficients")
    )
    same(aggregated, flat.summary().drop("n"))
    rows = df.filter(g=1)
    truth = dense_posterior(design(rows, "x", "z"), rows["y"].to_numpy(), NN)
    close(values(pb.lmb("y ~ x + z", df, NN, by="g").summary())[3:], described(truth))


@pytest.mark.parametrize("prior", PRIORS[1:3], ids=repr)
def test_thin_groups_equal_the_dense_form(prior):
    df = regression_frame(20_000, 8000)
    found = values(pb.lmb("y ~ x + z", df, prior, by="g").summary()).reshape(-1, 3, 4)
    for ours, rows in zip(found, df.sort("g").head(400).partition_by("g")[:-1], strict=False):
        close(
            ours,
            described(dense_posterior(design(rows, "x", "z"), rows["y"].to_numpy(), prior)),
            atol=1e-10,
        )


def test_new_rows_use_their_own_group_in_input_order():
    df = regression_frame(300, 5)
    fit, new = pb.lmb("y ~ x", df, by="g"), regression_frame(40, 7, seed=1)
    slopes = fit.summary()["mean"].to_numpy().reshape(5, 2)
    expected = [slopes[g] @ [1, x] if g < 5 else math.nan for g, x in new.select("g", "x").rows()]
    found = fit.predict(new.cast({"g": pl.Int8}))["mean"]
    close(found.to_numpy(), expected)
    assert found.is_null().equals(new["g"] >= 5)
    with pytest.raises(TypeError, match="key 'g' is Int64 in the fit, but String"):
        fit.predict(new.cast({"g": pl.String}))


def test_an_unseen_group_gets_the_prior_predictive():
    fit = pb.lmb("y ~ x", regression_frame(50, 2), pb.Normal([1, 2], [3, 4], sigma=12), by="g")
    close(fit.predict({"g": [9], "x": [1]}, interval="observation").row(0)[:2], [3, 13])


@each_prior
@pytest.mark.parametrize("by", [None, "g"])
def test_update_merge_and_batches_equal_one_fit(prior, by, monkeypatch):
    df = regression_frame(30_000, 6).sort(pl.col("g") == 5)
    early, late = df[:10_000], df[10_000:]

    def fit(data):
        return pb.lmb("y ~ f + x + log(z)", data, prior, by=by, weights="w")

    expected, first = tables(fit(df), df[-3:]), fit(early)
    candidates = [
        first.update(late),
        fit(late).merge(first),
        first.update(late[:0]).update(late.lazy()),
    ]
    assert first.n == 10_000
    monkeypatch.setattr("polars_bayes._data.batches.BATCH_BYTES", 100_000)
    for candidate in [*candidates, fit(df), fit(df.lazy())]:
        for ours, theirs in zip(tables(candidate, df[-3:]), expected, strict=True):
            same(ours, theirs, atol=1e-10)


def test_a_scan_reads_only_the_columns_it_needs(tmp_path):
    df = regression_frame(1000, 3)
    df.write_parquet(tmp_path / "rows.parquet")
    scan = pl.scan_parquet(tmp_path / "rows.parquet").with_columns(fails=pl.col("f").cast(pl.Int64))
    same(
        pb.lmb("y ~ scale(x) + f", scan, by="g").summary(),
        pb.lmb("y ~ scale(x) + f", df, by="g").summary(),
    )
    assert (
        pb.lmb("y ~ x", scan.head(0), by="g").summary().schema
        == pb.lmb("y ~ x", df, by="g").summary().schema
    )


def test_no_rows_give_empty_tables():
    df = regression_frame(30, 2)
    empty, full = pb.lmb("y ~ x", df[:0], by="g"), pb.lmb("y ~ x", df, by="g")
    for ours, theirs in zip(
        [*tables(empty, df[:0]), empty.sample(2)], [*tables(full, df), full.sample(2)], strict=True
    ):
        same(ours, theirs[:0])
    same(empty.update(df).summary(), full.summary())


def test_a_nan_marks_its_group_through_updates():
    df = regression_frame(60, 2)
    fit = pb.lmb("y ~ x", df, by="g").update({"g": [1], "x": [math.inf], "y": [1]}).update(df)
    assert fit.summary()["mean"].is_nan().to_list() == [False, False, True, True]
    assert fit.n == 121


def test_new_levels_are_refused_unless_declared():
    df = regression_frame(200)
    early, late = df.filter(pl.col("f") != "c"), df.filter(f="c")
    fit = pb.lmb("y ~ f + x", early, NN)
    before = fit.summary()
    with pytest.raises(ValueError, match="column 'f' has the level 'c'"):
        fit.update(late)
    assert fit.summary().equals(before)
    declared = [
        pb.lmb("y ~ f + x", part, NN, levels={"f": ["a", "b", "c"]}) for part in (early, late)
    ]
    same(declared[0].merge(declared[1]).summary(), pb.lmb("y ~ f + x", df, NN).summary())
    with pytest.raises(ValueError, match="level 'c'"):
        pb.lmb("y ~ f", df, levels={"f": ["a", "b"]})


@pytest.mark.parametrize(
    ("formula", "other", "message"),
    [
        ("y ~ f", {}, "levels of f"),
        ("y ~ scale(x)", {}, r"bases for scale\(x\)"),
        ("y ~ x", {"formula": "z ~ x"}, "formula"),
        ("y ~ x", {"prior": NN}, "prior"),
        ("y ~ x", {"by": "g"}, "by"),
        ("y ~ x", {"counts": "w"}, "counts"),
    ],
)
def test_unlike_fits_do_not_merge(formula, other, message):
    df = regression_frame(60)
    with pytest.raises(ValueError, match=message):
        pb.lmb(formula, df).merge(
            pb.lmb(**{"formula": formula, "data": df.filter(pl.col("f") != "a")} | other)
        )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pl.Series([1], dtype=pl.Int8), pl.Series([1, 1000])),
        (pl.Series(["a"], dtype=pl.Enum(["a"])), pl.Series(["a", "b"], dtype=pl.Categorical)),
        (pl.Series([decimal.Decimal(1)]), pl.Series([1.0, 1.5])),
        (
            pl.Series([datetime.datetime(2020, 1, 1)], dtype=pl.Datetime("ms")),
            pl.Series([datetime.datetime(2020, 1, 1, 0, 0, 0, x) for x in (0, 1)]),
        ),
    ],
)
def test_keys_may_widen_in_an_update(first, second):
    fit = pb.lmb("y ~ 1", {"g": first, "y": [1]}, NN, by="g").update({"g": second, "y": [2, 3]})
    assert fit.summary()["n"].to_list() == [2, 1]


def test_coefficients_take_options_and_priors_from_columns():
    df = regression_frame(300, 3).with_columns(s=pl.col("g") + 1, c=pl.col("z").floor())
    options = {"weights": "w", "counts": "c", "offset": "z"}
    expr = pb.coefficients(
        "y ~ x * w", pb.Normal(0, ["s", 2, 2, 2], sigma="s"), level=0.8, **options
    )
    for key, terms in df.group_by("g").agg(expr).rows():
        fit = pb.lmb(
            "y ~ x * w",
            df.filter(g=key),
            pb.Normal(0, [key + 1, 2, 2, 2], sigma=key + 1),
            **options,
        )
        same(pl.DataFrame(terms), fit.summary(0.8).drop("n"))
    doubled = (
        df.group_by("g")
        .agg(pb.coefficients("y ~ x", counts=2))
        .sort("g")
        .explode("coefficients")
        .unnest("coefficients")
    )
    same(doubled, pb.lmb("y ~ x", pl.concat([df, df]), by="g").summary().drop("n"))
    with pytest.raises(pl.exceptions.PolarsError, match=r"column 'f'.*String"):
        df.select(pb.coefficients("y ~ f"))
