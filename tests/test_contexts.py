"""The expressions give one answer in every Polars context, on both engines, for any stored form."""

import math
import pickle

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import ENGINES, NN, SUMMARY, close, one, regression_frame, run_python, same, values

EXPRESSIONS = {
    "known": pb.posterior("y", NN),
    "flat": pb.posterior("y"),
    "weighted": pb.posterior("y", pb.NormalGamma(0, 1, shape=2, rate=2), weights="w"),
    "column prior": pb.posterior("y", pb.Normal(0, 5, sigma=pl.col("y").std())),
    "beta": pb.posterior(pl.col("y") > 0, pb.Beta(1, 2)),
    "boolean": pb.posterior(pl.col("y") > 0),
    "gamma": pb.posterior(pl.col("y").abs().floor(), pb.Gamma(1, 2), exposure="w"),
    "by group": pb.posterior("y", pb.Normal(0, 5, sigma=2, sigma_df=4)),
    "by group, weighted": pb.posterior("y", pb.Normal(0, 5, sigma=2, sigma_df=4), weights="w"),
    "overdispersed": pb.posterior(
        pl.col("y").abs().floor(), pb.Gamma(1, 2, dispersion=0.5), exposure="w"
    ),
    "ratio": pb.posterior("y", per="w"),
    "regression": pb.coefficients(
        "y ~ x", pb.NormalGamma(0, 1, shape=2, rate=2), weights="w"
    ).alias("y"),
    "flat regression": pb.coefficients("y ~ log(z)").alias("y"),
}
each_expression = pytest.mark.parametrize("expr", EXPRESSIONS.values(), ids=EXPRESSIONS)
each_engine = pytest.mark.parametrize("engine", ENGINES)


def flat(frame):
    frame = frame.select("y")
    return (frame.explode("y") if frame["y"].dtype == pl.List else frame).unnest("y")


def fresh(frames, expr):
    return flat(pl.concat([frame.select(expr) for frame in frames]))


@pytest.fixture
def df():
    frame = regression_frame(60, groups=4).with_row_index("t").cast({"t": pl.Int64})
    return frame.with_columns(y=pl.when(pl.col("t") % 7 != 2).then("y"))


@each_expression
@each_engine
@pytest.mark.parametrize("layout", ["interleaved", "sorted", "sliced", "chunked"])
def test_agg_over_and_select_agree(df, expr, engine, layout):
    df = {
        "interleaved": df,
        "sorted": df.sort("g"),
        "sliced": df.slice(3, 50),
        "chunked": pl.concat(df.iter_slices(7), rechunk=False),
    }[layout]
    aggregated = df.lazy().group_by("g").agg(expr).sort("g").collect(engine=engine)
    same(flat(aggregated), fresh([df.filter(g=key) for key in range(4)], expr))
    windowed = df.lazy().select(expr.over("g")).collect(engine=engine)
    same(flat(windowed), flat(aggregated[df["g"]]))
    same(flat(df.lazy().select(expr).collect(engine=engine)), fresh([df], expr))


@each_expression
@each_engine
def test_windows_equal_fresh_fits(df, expr, engine):
    rolled = df.lazy().rolling("t", period="3i").agg(expr).collect(engine=engine)
    same(flat(rolled), fresh([df[max(0, t - 2) : t + 1] for t in range(60)], expr))
    binned = (
        df.lazy().group_by_dynamic("t", every="5i", period="10i").agg(expr).collect(engine=engine)
    )
    same(flat(binned), fresh([df[max(0, t) : t + 10] for t in binned["t"]], expr))


@each_engine
def test_an_outlier_leaves_no_trace_once_out_of_the_window(engine):
    y = [0.1, 1e18, math.nan, -3e25, 0.7, 0.2, 0.4, 0.9, 0.3]
    df, expr = pl.DataFrame({"t": range(9), "y": y}), pb.posterior("y")
    rolled = df.lazy().rolling("t", period="4i").agg(expr).collect(engine=engine)
    same(flat(rolled.tail(2)), fresh([df[4:8], df[5:9]], expr))


@each_expression
@each_engine
def test_no_rows_keep_the_schema(df, expr, engine):
    query = df.lazy().group_by("g").agg(expr)
    empty = df.head(0).lazy().group_by("g").agg(expr).collect(engine=engine)
    assert empty.height == 0
    assert empty.schema == query.collect_schema() == query.collect(engine=engine).schema


@pytest.mark.parametrize(
    "name",
    [
        *["known", "flat", "beta", "boolean", "gamma"],
        *["by group", "by group, weighted", "overdispersed", "ratio"],
    ],
)
def test_plain_parameters_stream(df, name):
    def plan(expr):
        query = df.lazy().group_by("g").agg(expr)
        return query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)

    assert "in-memory-map" not in plan(EXPRESSIONS[name])
    assert "in-memory-map" in plan(
        pl.col("y").map_batches(lambda y: y.sum(), pl.Float64, returns_scalar=True)
    )


@each_engine
@pytest.mark.parametrize(
    "prior", [NN, pb.Flat(), pb.NormalGamma(1, 2, shape=0.4, rate=1)], ids=repr
)
def test_no_group_aborts_a_query_and_lmb_agrees(engine, prior):
    groups = {
        "empty": [None, None],
        "inf": [1, math.inf],
        "nan": [1, math.nan, 2],
        "one": [2],
        "two": [1, 4],
        None: [1, 2, 3, 5],
    }
    df = pl.DataFrame(
        [(key, y) for key, ys in groups.items() for y in ys],
        {"g": pl.String, "y": pl.Float64},
        orient="row",
    )
    result = (
        df.lazy()
        .group_by("g")
        .agg(pb.posterior("y", prior))
        .sort("g")
        .collect(engine=engine)
        .unnest("y")
    )
    assert result["n"].to_list() == [4, 0, 2, 3, 1, 2]
    assert result["lower"].is_nan().fill_null(False).to_list() == [
        False,
        False,
        True,
        True,
        False,
        False,
    ]
    assert result["lower"].is_null().to_list() == [
        False,
        *[prior == pb.Flat() and i in (0, 3) for i in range(5)],
    ]
    same(
        pb.lmb("y ~ 1", df, prior, by="g").summary().drop("term"), result.select("g", "n", *SUMMARY)
    )


def test_small_exact_cases():
    assert one(pl.DataFrame({"y": [1, 2, 3]}), pb.posterior("y", NN))["mean"] == 1.5
    result = one(pl.DataFrame({"y": [2]}), pb.posterior("y", NN))
    close([result["mean"], result["sd"]], [1, 0.5**0.5], rtol=1e-15)


@each_engine
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Null])
def test_no_usable_rows_give_the_prior(engine, dtype):
    df = pl.LazyFrame({"g": [1, 1, 2], "y": pl.Series([None] * 3, dtype=dtype), "x": [1.0, 2, 3]})
    query = df.group_by("g").agg(
        pb.posterior("y", NN), pb.posterior(pl.col("x").filter(pl.col("x") > 9), NN)
    )
    for name in ("y", "x"):
        assert (
            query.collect(engine=engine).select(name).unnest(name).select("n", "mean", "sd").rows()
            == [(0, 0, 1)] * 2
        )


@each_engine
def test_narrow_dtypes_neither_wrap_nor_drift(engine):
    def mean(series, prior):
        query = series.to_frame("y").lazy().group_by(pl.lit(1)).agg(pb.posterior("y", prior))
        return query.collect(engine=engine)["y"][0]["mean"]

    close(mean(pl.Series([2 * 10**9] * 2, dtype=pl.Int32), NN), 4e9 / 3)
    close(mean(pl.Series([2 * 10**9] * 2, dtype=pl.Int32), pb.Gamma(1, 1)), (4e9 + 1) / 3)
    close(
        mean(pl.repeat(0.1, 10**6, dtype=pl.Float32, eager=True), pb.Flat()), float(np.float32(0.1))
    )


@each_engine
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_large_offset_moves_only_the_mean(engine, weights):
    def fit(shift):
        prior = pb.NormalGamma(shift, 1, shape=2, rate=2)
        query = (
            regression_frame(3000, 3)
            .lazy()
            .group_by("g")
            .agg(pb.posterior(pl.col("y") + shift, prior, weights=weights))
        )
        return query.sort("g").collect(engine=engine).unnest("y")

    close(fit(1e9)["mean"] - 1e9, fit(0)["mean"], rtol=0, atol=1e-5)
    close(fit(1e9)["sd"], fit(0)["sd"], rtol=1e-6)


@each_engine
@pytest.mark.parametrize("mean", [pl.lit(2), pl.col("m").first(), "m", pl.col("m"), np.float32(2)])
def test_every_spelling_of_a_parameter_gives_one_result(df, engine, mean):
    def fit(value):
        prior = pb.Normal(value, 1, sigma=1)
        query = (
            df.lazy()
            .with_columns(m=2)
            .group_by("g")
            .agg(pb.posterior("y", prior), pb.coefficients("y ~ x", prior))
        )
        result = query.sort("g").collect(engine=engine)
        return pl.concat(
            [flat(result).select(SUMMARY), flat(result.select(y="coefficients")).select(SUMMARY)]
        )

    same(fit(mean), fit(2.0))


def test_a_sigma_that_a_group_cannot_estimate_gives_nulls_for_it_alone():
    df = pl.DataFrame({"g": [1, 2, 2, 3, 3], "y": [1, 5, 5, 1, 2]})
    result = df.group_by("g").agg(EXPRESSIONS["column prior"]).sort("g").unnest("y")
    assert result["mean"].is_null().to_list() == [True, True, False]


@each_engine
def test_a_nan_in_a_parameter_column_marks_its_group(engine):
    df = pl.LazyFrame({"g": [1, 1, 2, 2], "y": [1, 2, 3, 4], "s": [1.0, math.nan, 1.0, None]})
    query = df.group_by("g").agg(pb.posterior("y", pb.Normal(0, 1, sigma="s"))).sort("g")
    close(flat(query.collect(engine=engine))["mean"], [math.nan, 7 / 3])


@each_engine
@pytest.mark.parametrize("weights", [None, "w"])
def test_several_columns_at_once(df, engine, weights):
    together = df.lazy().select(pb.posterior(pl.col("y", "x"), weights=weights))
    apart = df.select(pb.posterior(name, weights=weights) for name in ("y", "x"))
    for name in ("y", "x"):
        same(together.collect(engine=engine)[name].struct.unnest(), apart[name].struct.unnest())


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["first", "last"])
def test_a_huge_row_of_no_weight_may_come_anywhere(order):
    y = np.random.default_rng(0).normal(size=99)
    df = pl.DataFrame({"y": [1e15, *y], "w": [1e-30, *np.ones(99)]})[order]
    close(one(df, pb.posterior("y", weights="w"))["rate"], (99 * y.var() + 1) / 2)


def test_a_literal_response_is_repeated_beside_weights():
    found = one(pl.DataFrame({"w": [1.0, 2, None]}), pb.posterior(pl.lit(5.0), weights="w"))
    assert (found["n"], found["mean"], found["n0"]) == (2, 5, 3)


def test_counts_repeat_and_drop_rows():
    counted = pl.DataFrame({"y": [1.0, math.nan, 4, 6], "c": [2, 0, 1, 1]})
    repeated = pl.DataFrame({"y": [1, 1, 4, 6]})
    same(
        flat(counted.select(pb.posterior("y", counts="c"))),
        flat(repeated.select(pb.posterior("y"))),
    )
    same(pb.lmb("y ~ 1", counted, counts="c").summary(), pb.lmb("y ~ 1", repeated).summary())


@pytest.mark.parametrize("name", ["^y.*$", "*", "my y", "é", "n", "mean", "a`b", ""])
def test_a_column_name_is_only_a_name(name):
    df = pl.DataFrame({name: [1, 2, 3], "yy": [7, 8, 9]})
    result = df.select(pb.posterior(name, NN))
    assert result.columns == [name]
    assert result.item()["mean"] == 1.5
    assert result.select(pb.quantile(name, 0.5)).item() == 1.5


def test_a_lazy_query_survives_pickling(df):
    query = df.lazy().group_by("g").agg(EXPRESSIONS["weighted"]).sort("g")
    close(values(flat(pickle.loads(pickle.dumps(query)).collect())), values(flat(query.collect())))


def test_the_plugin_is_found_after_changing_directory(tmp_path):
    code = f"""
import os, polars as pl, polars_bayes as pb
query = pl.LazyFrame({{"y": [1, 2, 3]}}).select(pb.posterior("y"))
os.chdir({str(tmp_path)!r})
print(query.collect().item()["mean"])
"""
    assert run_python(code).strip() == "2.0"


@pytest.mark.parametrize("engine", ENGINES)
def test_every_nan_is_a_nan_whatever_its_bits(engine):
    marker = np.array([0x7FF8_0000_6E75_6C6C], np.uint64).view(np.float64)[0]
    df = pl.LazyFrame({"g": 1, "y": np.array([marker, 1, 0]), "w": 1.0})
    for expr in (
        pb.posterior("y"),
        pb.posterior("y", NN),
        pb.posterior("y", weights="w"),
        pb.posterior("y", pb.Beta(1, 1)),
    ):
        found = df.group_by("g").agg(expr).collect(engine=engine)["y"].item()
        assert found["n"] == 3
        assert math.isnan(found["mean"])
