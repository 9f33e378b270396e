"""A comparison in a formula picks the rows that Polars picks, through every interface."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import polars_bayes as pb
import pytest
from support import ENGINES, NN, close, same

ARMS = ["placebo", "low", "high"]
BIG = 2**53
c = pl.col


def cycled(values, dtype=None):
    return pl.Series(values * 4, dtype=dtype)


DF = pl.DataFrame(
    {
        "y": np.sin(range(12)),
        "arm": cycled(ARMS, pl.Enum(ARMS)),
        "text": cycled(ARMS),
        "k": cycled([0.1, 0.2, 0.3], pl.Float32),
        "T": cycled([0.1, 0.2, 0.3], pl.Float32),
        "half": cycled([0.1, 0.2, 0.3], pl.Float16),
        "wide": cycled([0.1, 0.2, 0.2 + 1e-12]),
        "id": cycled([BIG, BIG + 1, -BIG - 1]),
        "other": cycled([BIG + 1, BIG + 1, 5], pl.UInt64),
        "start": cycled([2**60, 2**60 + 1, 2**60 + 2]).cast(pl.Datetime("ns")),
        "end": cycled([2**60 + 1] * 3).cast(pl.Datetime("ns")),
    }
)

COMPARISONS = {
    'arm >= "low"': c("arm") >= "low",
    'arm < "high"': c("arm") < "high",
    '"low" < arm': c("arm") > "low",
    'arm != "low"': c("arm") != "low",
    'text >= "low"': c("text") >= "low",
    "k > 0.2": c("k") > 0.2,
    "0.2 == (k)": c("k") == 0.2,
    "k <= 1/5": c("k") <= 0.2,
    "-abs(k) >= -0.2": c("k") <= 0.2,
    "k * 10 == 2": c("k") * 10 == 2,
    "T > 0.2": c("T") > 0.2,
    "half == 0.2": c("half") == 0.2,
    "wide > 0.2": c("wide") > 0.2,
    f"id == {BIG + 1}": c("id") == BIG + 1,
    f"id < -{BIG}": c("id") < -BIG,
    "id < other": c("id").cast(pl.Int128) < c("other"),
    "id > k": c("id") > 0,
}


def truth(expr):
    return pb.lmb("y ~ b", DF.with_columns(b=expr))


@pytest.mark.parametrize(("text", "expr"), COMPARISONS.items(), ids=COMPARISONS)
def test_a_comparison_is_that_of_polars(text, expr):
    formula, expected = f"y ~ I({text})", truth(expr).summary()["mean"]
    for data in (DF, DF.lazy()):
        close(pb.lmb(formula, data).summary()["mean"], expected)
    for engine in ENGINES:
        query = DF.lazy().group_by(g=c("y") > -9).agg(pb.coefficients(formula))
        terms = query.collect(engine=engine)["coefficients"].item()
        close(terms.struct["mean"], expected)


def test_instants_are_compared_to_the_nanosecond():
    expected = truth(c("start") < c("end")).summary()["mean"]
    close(pb.lmb("y ~ I(start < end)", DF).summary()["mean"], expected)


@pytest.mark.parametrize(
    ("text", "fitted", "new"),
    [
        ('arm >= "low"', DF, DF.cast({"arm": pl.String})),
        ('arm >= "low"', DF, DF.with_columns(c("arm").cast(pl.String).cast(pl.Enum(sorted(ARMS))))),
        ('arm >= "low"', DF.select("y", "arm").to_pandas(), DF),
        ('text >= "low"', DF, DF.with_columns(text="arm")),
        ("k > 0.2", DF, DF.cast({"k": pl.Float64})),
        ("k > 0.2", DF, DF.with_columns(k=cycled([0.1, 0.2, 0.3]))),
        ("k > 0.2", DF.with_columns(k=cycled([0.1, 0.2, 0.3])), DF),
    ],
)
def test_new_rows_are_compared_as_the_fitted_ones_were(text, fitted, new, tmp_path):
    fit = pb.lmb(f"y ~ I({text})", fitted)
    fit.save(tmp_path / "fit")
    for own in (fit, pb.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        same(own.predict(new), fit.predict(fitted))
        close(own.update(new).summary()["mean"], fit.summary()["mean"])


def test_fits_merge_across_widths_but_not_across_orders():
    narrow = pb.lmb("y ~ I(k > 0.2)", DF)
    wide = pb.lmb("y ~ I(k > 0.2)", DF.with_columns(k=cycled([0.1, 0.2, 0.3])))
    close(narrow.merge(wide).summary()["mean"], narrow.summary()["mean"])
    formula = 'y ~ I(arm >= "low")'
    with pytest.raises(ValueError, match="how they read arm"):
        pb.lmb(formula, DF).merge(pb.lmb(formula, DF.cast({"arm": pl.String})))


def test_a_value_needs_a_place_in_the_order():
    with pytest.raises(ValueError, match="'mid' has no place in the order of column 'arm'"):
        pb.lmb('y ~ I(arm > "mid")', DF)
    fit = pb.lmb('y ~ I(arm >= "low")', DF, NN)
    with pytest.raises(ValueError, match="'extreme' has no place"):
        fit.predict({"arm": [None, "extreme"]})
    longer = pl.Series(["extreme"], dtype=pl.Enum([*ARMS, "extreme"]))
    same(fit.predict({"arm": longer}), fit.predict({"arm": ["high"]}))


def test_a_category_of_numbers_out_of_their_order_is_ambiguous():
    table = pd.DataFrame(
        {"y": DF["y"], "k": pd.Categorical([1, 2, 3] * 4, [3, 2, 1], ordered=True)}
    )
    with pytest.raises(pb.FormulaError, match=r"column 'k' .* as\.numeric\(k\)"):
        pb.lmb("y ~ I(k > 2)", table)
    expected = truth(c("arm") == "high").summary()["mean"]
    for text in ("as.numeric(k) > 2", "k == 3"):
        close(pb.lmb(f"y ~ I({text})", table).summary()["mean"], expected)


@pytest.mark.parametrize("name", ["^.*$", "*"])
@pytest.mark.parametrize(("old", "text"), [("arm", '>= "low"'), ("k", "> 0.2"), ("id", f"> {BIG}")])
def test_the_name_of_a_compared_column_is_not_a_pattern(name, old, text):
    df, formula = pl.DataFrame({"y": DF["y"], name: DF[old]}), f"y ~ I(`{name}` {text})"
    expected = pb.lmb(f"y ~ I({old} {text})", DF).summary()["mean"]
    close(pb.lmb(formula, df).summary()["mean"], expected)
    close(df.select(pb.coefficients(formula)).item().struct["mean"], expected)
