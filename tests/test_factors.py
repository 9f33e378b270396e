"""Factors of many levels against explicit dummy columns, and levels that turn up late."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars_bayes as pb
import pytest
import statsmodels.formula.api as smf
from support import close, regression_frame, same, values

LEVELS = 40


def wide_frame(rows, seed=0):
    level = np.random.default_rng(seed + 1).integers(0, LEVELS, rows)
    df = regression_frame(rows, 2, seed).with_columns(level=level)
    return df.with_columns(
        k=pl.format("k{}", pl.col("level") + 100), y=pl.col("y") + pl.col("level").sin()
    )


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "right", ["k", "x + k", "0 + k + x", "k + f + x", "k * x", "k + x + z + w + g", "k:x + z"]
)
def test_a_wide_factor_matches_statsmodels(right, weights):
    df, formula = wide_frame(6000), f"y ~ {right}"
    fit, table = pb.lmb(formula, df, weights=weights), df.to_pandas()
    theirs = smf.wls(formula, table, weights=table["w"] if weights else 1.0).fit()
    order = [
        [
            name.replace("T.", "").replace("Intercept", "(Intercept)")
            for name in theirs.params.index
        ].index(x)
        for x in fit.terms
    ]
    close(values(fit.summary(), ["lower", "upper"]), theirs.conf_int().values[order], atol=1e-10)
    close(fit.residuals(df), theirs.resid, atol=1e-10)
    # Many rows are answered from the covariance, and few from the loadings.
    expected = theirs.get_prediction().conf_int()
    for rows in (6000, 9):
        close(values(fit.predict(df.head(rows)), ["lower", "upper"]), expected[:rows], atol=1e-10)
    if not weights:
        influence = smf.ols(formula, table).fit().get_influence()
        close(fit.influence(df)["cooks_distance"], influence.cooks_distance[0], 1e-7, 1e-14)


@pytest.mark.parametrize(
    "prior",
    [pb.Flat(), pb.Normal(0, 5, sigma=2), pb.IndependentNormalGamma(0, 5, shape=2, rate=2)],
    ids=repr,
)
def test_grouped_predictions_are_those_of_dummy_columns(prior):
    df = wide_frame(1500)
    new = df.sort("k", maintain_order=True)
    dummies = new.select("y", "g", "k", "x").to_dummies("k", drop_first=True)
    ours, theirs = pb.lmb("y ~ k + x", df, prior, by="g"), pb.lmb("y ~ .", dummies, prior, by="g")
    same(ours.predict(new, interval="observation"), theirs.predict(dummies, interval="observation"))
    same(ours.influence(new), theirs.influence(dummies), 1e-7, 1e-10)
    # The independent prior rotates its factors, and rounding decides their signs.
    if not isinstance(prior, pb.IndependentNormalGamma):
        close(ours.simulate(new, 3, seed=1), theirs.simulate(dummies, 3, seed=1), 1e-6, 1e-7)


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("has_origins", [False, True])
def test_untidy_new_rows_are_answered_as_with_dummy_columns(by, has_origins):
    df, row = wide_frame(5000), pl.int_range(pl.len())
    names = sorted(df["k"].unique())[1:]
    df = df.with_columns((pl.col("k") == name).cast(pl.Int8).alias(name) for name in names)
    options = {"by": by, "weights": "w", "offset": "z"}
    ours = pb.lmb("y ~ k + x", df, **options)
    theirs = pb.lmb(f"y ~ {' + '.join(names)} + x", df, **options)
    if has_origins:
        # The saved format allows any origin, and numeric columns take theirs from the first row.
        ours = pb.Fit(ours._specification, ours.prior, theirs._gathered)
    new = df.with_columns(
        x=pl.when(row % 97 == 0).then(np.inf).when(row % 89 > 0).then("x"),
        g=pl.when(row % 83 == 0).then(7).otherwise("g"),
        y=pl.when(row % 79 > 0).then("y"),
    )
    for ask in (
        lambda fit: fit.predict(new, interval="observation"),
        lambda fit: fit.influence(new),
        lambda fit: fit.residuals(new).to_frame(),
    ):
        same(ask(ours), ask(theirs), 1e-7, 1e-10)


def test_predictions_keep_their_digits_beside_a_faint_baseline_and_a_large_offset():
    df = wide_frame(4000).with_columns(w=pl.when(k="k100").then(1e-14).otherwise(1.0))
    df = df.with_columns(x=(pl.col("x") * 64).round())
    shifted = df.with_columns(pl.col("x") + 2.0**40)
    expected = pb.lmb("y ~ 0 + k + x", df, weights="w").predict(df)["sd"]
    close(pb.lmb("y ~ k + x", shifted, weights="w").predict(shifted)["sd"], expected, 1e-8)


def with_late_level(first_levels):
    """The last rows alone hold the level 'A', which sorts before the others."""
    df = regression_frame(30_000).with_columns(pl.col("f").replace(first_levels))
    return df.with_columns(
        f=pl.when(pl.int_range(pl.len()) >= 29_990).then(pl.lit("A")).otherwise("f")
    )


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("first_levels", [{}, {"b": "a", "c": "a"}, dict.fromkeys("abc")], ids=str)
def test_a_level_that_only_the_last_rows_hold(first_levels, is_lazy):
    df = with_late_level(first_levels).vstack(regression_frame(5).with_columns(f=pl.lit("a")))
    fit = pb.lmb("y ~ f + x", df.lazy() if is_lazy else df)
    assert fit.terms[1] == "f[a]"
    same(fit.summary(), pb.lmb("y ~ f + x", df.reverse()).summary())
    assert fit.n == df["f"].count()


def test_a_late_level_may_be_named_by_the_prior_or_as_the_baseline():
    df = with_late_level({}).with_columns(pl.col("f").replace("A", "z"))
    prior = pb.Normal({"f[a]": 0, "f[b]": 0, "f[c]": 0, "f[z]": 50}, 1e-9, sigma=1)
    close(pb.lmb("y ~ 0 + f", df, prior).summary()["mean"][-1], 50)
    assert pb.lmb("y ~ relevel(f, 'z')", df).terms[1].endswith("[a]")


STORED = [
    pl.Series(["a", "a long level, held out of line", "b"]),
    pl.Series(["u", "v", "w"], dtype=pl.Categorical),
    pl.Series(["u", "v", "w"], dtype=pl.Enum(["u", "v", "w"])),
    pl.Series(["u", "v", "w"], dtype=pl.Enum(["unused", "u", "v", "w"])),
    pl.Series([-128, 0, 127], dtype=pl.Int8),
    pl.Series([0, 2**63, 2**64 - 1], dtype=pl.UInt64),
    pl.Series([-(2**63), 0, 2**63 - 1]),
    pl.Series([-(2**100), 0, 2**100], dtype=pl.Int128),
    pl.Series([-0.5, 0, 2], dtype=pl.Float32),
    pl.Series([Decimal("0.1"), Decimal("1.0"), Decimal("2.5")]),
    pl.Series([date(2020, 1, day) for day in (1, 2, 3)]),
    pl.Series([False, True]),
]


@pytest.mark.parametrize("rows", [60, 100_000])
@pytest.mark.parametrize("levels", STORED, ids=lambda levels: str(levels.dtype))
def test_levels_of_any_dtype(levels, rows):
    df = regression_frame(rows, len(levels)).with_columns(g=pl.when(pl.col("z") > 1.2).then("g"))
    df = df.with_columns(f=levels.gather(df["g"]))
    fit = pb.lmb("y ~ 0 + factor(f)", pl.concat(df.iter_slices(rows // 7), rechunk=False))
    means = df.drop_nulls().group_by("g").agg(pl.col("y").mean()).sort("g")["y"]
    close(fit.summary()["mean"], means)
    same(fit.predict(df).select("mean"), means.gather(df["g"]).to_frame("mean"))


@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        ([1, 300, -1], pl.Series([1, None], dtype=pl.UInt8)),
        ([1, 0.5], pl.Series([1, None])),
        (["one", "no other frame holds this"], pl.Series(["one", None], dtype=pl.Categorical)),
        (["one", "two"], pl.Series(["one", None], dtype=pl.Enum(["other", "one"]))),
    ],
)
def test_new_rows_need_not_be_able_to_hold_every_level(fitted, new):
    f = pl.Series(fitted * 2, strict=False)
    df = pl.DataFrame({"f": f, "y": range(len(f))})
    found = pb.lmb("y ~ factor(f)", df).predict({"f": new})["mean"]
    assert found.to_list() == [pytest.approx(len(fitted) / 2), None]


@pytest.mark.parametrize("contrasts", ["Sum", "contr.sum", "contr.sum(3)", "'contr.sum'"])
@pytest.mark.parametrize("right", ["{}", "{} * x", "C(g) * {}"])
def test_sum_contrasts_match_patsy(contrasts, right):
    df = regression_frame(90, 2)
    fit = pb.lmb("y ~ " + right.format(f"C(f, {contrasts})"), df)
    theirs = smf.ols("y ~ " + right.format("C(f, Sum)"), df.to_pandas()).fit()
    close(values(fit.summary(), ["lower", "upper"]), theirs.conf_int())
    with pytest.raises(ValueError, match="has the level 'q'"):
        fit.predict(df.with_columns(f=pl.lit("q")))


def test_a_declared_category_of_numbers_is_a_factor_in_its_own_order():
    df = regression_frame(60, 3)
    table = df.to_pandas().astype({"g": pd.CategoricalDtype([2, 9, 0, 1])})
    fit = pb.lmb("y ~ g + x", table)
    assert fit.terms == ["(Intercept)", "g[0]", "g[1]", "x"]
    same(fit.predict(df), pb.lmb("y ~ factor(g) + x", df).predict(df))


def test_baselines_and_factor_terms():
    df = regression_frame(60, 2)
    specification = pb.lmb("y ~ 0 + f + factor(g, ref=1) * x + I(z > 3)", df)._specification
    assert specification.baselines() == {"factor(g, ref = 1)": "1", "I(z > 3)": "false"}
    assert specification.factor_terms() == set(specification.terms) - {"x"}


MOMENTS = pl.Series([datetime(2024, 1, 1), datetime(2024, 1, 1, 6, 30)])
DAYS = pl.Series([date(2024, 1, 1), date(2024, 1, 2)])
SPANS = pl.Series([timedelta(minutes=1), timedelta(seconds=90)])
PARIS = MOMENTS.dt.replace_time_zone("Europe/Paris")


@pytest.mark.parametrize(
    ("fitted", "new", "name"),
    [
        (pl.Series([0.05, 0.1], dtype=pl.Float32), pl.Series([0.05, 0.1]), "0.1"),
        (MOMENTS, MOMENTS.dt.cast_time_unit("ns"), "2024-01-01 06:30:00"),
        (PARIS, PARIS.dt.convert_time_zone("UTC"), "2024-01-01 06:30:00+01:00"),
        (DAYS, DAYS.cast(pl.Datetime("ms")), "2024-01-02"),
        (DAYS.cast(pl.Datetime("ns")), DAYS, "2024-01-02"),
        (DAYS, DAYS.cast(pl.String), "2024-01-02"),
        (SPANS, SPANS.dt.cast_time_unit("ms"), "1m 30s"),
        (pl.Series([False, True]), pl.Series([0, 1]), "true"),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_levels_match_across_widths_units_and_zones(fitted, new, name):
    df = pl.DataFrame({"f": fitted.gather([0, 0, 1, 1]), "y": [1, 3, 10, 12]})
    fit = pb.lmb("y ~ factor(f)", df)
    assert fit.terms[1] == f"factor(f)[{name}]"
    close(fit.predict({"f": new})["mean"], [2, 11])
    for other in (
        pb.lmb("y ~ factor(f)", df, levels={"f": new.reverse().to_list()}),
        pb.lmb(f"y ~ factor(f, ref='{name}')", df),
    ):
        close(other.summary()["mean"], [11, -9])
    more = pl.DataFrame({"f": new.gather([0, 0, 1, 1]), "y": [3, 5, 12, 14]})
    close(fit.merge(pb.lmb("y ~ factor(f)", more)).summary()["mean"], [3, 9])


def with_texts(texts):
    df = regression_frame(4 * len(texts))
    return df.with_columns(k=pl.Series(texts * 4))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1", "2", "NA"], r"'NA' among them; read it with null_values=\['NA'\]"),
        (["1.5", "-2e3", "", "n/a"], "'', 'n/a' among them"),
        (["1,5", "2", "2,25"], "such as '1,5'; read it with decimal_comma=True"),
        (["1,200.5", "900"], "thousands separators"),
        ([" 1.5", " 2.5"], "with spaces"),
        ([f"{x}.5" for x in range(20)] + ["<LOD"], "'<LOD' among them"),
        ([*map(str, range(18, 90)), "90+"], r"'90\+' among them; replace each with a number"),
        ([*map(str, range(40)), "NA", "absent"], "'NA', 'absent' among them"),
        ([*map(str, range(40)), "unknown"], "'unknown' among them"),
        ([f"{2000 + x / 8}" for x in range(30)], "cast it to a numeric type"),
        ([f"{x}%" for x in range(50)], "such as '0%'"),
        ([f"{x}.5" for x in range(6000)] + ["?"], r"'\?' among them"),
    ],
)
def test_numbers_left_as_text_are_not_taken_for_a_factor(texts, message):
    df = with_texts(texts).sort("k", descending=False)
    with pytest.raises(pb.FormulaError, match=f"^column 'k' .*{message}"):
        pb.lmb("y ~ x + k", df)
    for formula, weights in (("k ~ x", None), ("y ~ log(k)", None), ("y ~ x", "k")):
        with pytest.raises(TypeError, match=f"^column 'k' .*{message}"):
            pb.lmb(formula, df, weights=weights)
    if len(texts) < 1000:
        assert len(pb.lmb("y ~ factor(k)", df).terms) == len(texts)
        assert len(pb.lmb("y ~ k", df, levels={"k": texts}).terms) == len(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["1", "2", "3"],
        ["0.5", "1", "2"],
        ["EU", "NA", "SA"],
        ["0", "1", "2", "3+"],
        ["none", "10", "20"],
        ["10%", "20%"],
        ["18-24", "25-34", "NA"],
        [*map(str, range(1, 23)), "X", "Y"],
        [f"{x:02}" for x in range(1, 96)] + ["2A", "2B"],
        [*map(str, range(101, 141)), "Online"],
        [f"{year}.{month:02}" for year in (2020, 2021) for month in range(1, 13)],
        [f"{year}.{quarter}" for year in range(1995, 2005) for quarter in range(1, 5)],
        [f"3.{minor}" for minor in range(15)],
    ],
    ids=lambda texts: texts[-1],
)
def test_labels_that_resemble_numbers_are_a_factor(texts):
    assert len(pb.lmb("y ~ k", with_texts(texts)).terms) == len(texts)


@pytest.mark.parametrize(("sign", "message"), [("NA", "'NA' among them"), ("1,5", "with commas")])
@pytest.mark.parametrize("levels", [3, 55])
@pytest.mark.parametrize("rows", [165, 30_000])
def test_a_marker_in_a_dropped_row_shows_that_numbers_were_misread(sign, message, levels, rows):
    clean = regression_frame(rows).with_columns(k=(pl.int_range(rows) % levels).cast(pl.String))
    marked = clean[:1].with_columns(k=pl.lit(sign), y=pl.lit(None, pl.Float64))
    df = pl.concat([clean, marked])
    for data in (df, df.reverse(), df.lazy(), df.to_pandas(), df.to_arrow().to_reader(99)):
        with pytest.raises(pb.FormulaError, match=f"^column 'k' .*{message}"):
            pb.lmb("y ~ k", data)
    assert pb.lmb("y ~ factor(k)", df).n == rows
    assert pb.lmb("y ~ k", clean).update(df).n == 2 * rows
    assert pb.lmb("y ~ k", df.with_columns(pl.col("k").replace(sign, "other"))).n == rows


def test_a_level_too_large_for_its_float_is_refused_by_its_column():
    fit = pb.lmb("y ~ factor(k)", {"k": [1, 2] * 3, "y": range(6)})
    with pytest.raises(ValueError, match=r"^column 'k' is Int64 in the fit"):
        fit.predict({"k": [2.0**60]})


def test_as_numeric_reads_text_and_drops_its_markers():
    df = with_texts(["1", " 2.5", "NA", "4"])
    numbers = df.with_columns(k=pl.Series([1.0, 2.5, None, 4.0] * 4))
    fit = pb.lmb("y ~ as.numeric(k)", df)
    assert fit.n == 12
    close(values(fit.summary()), values(pb.lmb("y ~ k", numbers).summary()))
