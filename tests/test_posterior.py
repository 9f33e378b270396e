"""`posterior` and `posterior_from_stats` against SciPy and the reference figures."""

import math

import duckdb
import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import stats
from support import (
    ENGINES,
    NN,
    SUMMARY,
    cases,
    close,
    dataset,
    dense_posterior,
    described,
    one,
    same,
    values,
)

NORMAL_PRIORS = [pb.Normal(1, 2, sigma=3), pb.NormalGamma(1, 2, shape=3, rate=4), pb.Flat()]


def summary(result):
    return [result[name] for name in SUMMARY]


def test_sleep():
    table = pb.summarize_normal_normal(7, 1.5, 1.8, 6.1, 22)
    close(table.row(1)[1:], [6.15529, 6.15529, 0.1382253, 0.3717866], rtol=4e-7)


def test_old_faithful_from_the_expression_and_from_lmb():
    faithful = dataset("faithful")
    result = one(
        faithful, pb.posterior("waiting", pb.Normal(72, 15, sigma=pl.col("waiting").std()))
    )
    fit = pb.lmb("waiting ~ 1", faithful, pb.dNormal(72, 15**2, faithful["waiting"].var()))
    close([result["mean"], result["sd"]], [70.9004, 0.8231], rtol=0, atol=5e-5)
    close(values(fit.summary())[0], summary(result), rtol=1e-13)
    draws = fit.sample(20_000, seed=2026)["(Intercept)"]
    assert abs(draws.mean() - 70.9004) < 4 * 0.8231 / math.sqrt(20_000)
    assert abs(draws.std() - 0.8231) < 4 * 0.8231 / math.sqrt(40_000)


@pytest.mark.parametrize("case", cases("conjugate"), ids=lambda case: case["source"])
def test_reference_cases(case):
    args, expected = case["args"], case["expected"]
    if "fn" in case:
        for row, wanted in zip(getattr(pb, case["fn"])(**args).to_dicts(), expected, strict=True):
            assert list(row) == list(wanted)
            assert row["model"] == wanted["model"]
            close(list(row.values())[1:], list(wanted.values())[1:], rtol=1e-13)
        return
    if case["model"] == "normal_normal":
        prior = pb.Normal(args["mean"], args["sd"], sigma=args["sigma"])
        expr = pb.posterior_from_stats(prior, n=args["n"], mean=args["y_bar"])
    elif case["model"] == "beta_binomial":
        expr = pb.posterior("y", pb.Beta(args["alpha"], args["beta"]), trials="n")
    else:
        prior = pb.Gamma(args["shape"], args["rate"], response_shape=args.get("lik_shape"))
        expr = pb.posterior("sum_y", prior, exposure="n")
    result = one(pl.DataFrame([args]), expr)
    wanted = expected["posterior"] | {"mean": expected["mean"], "sd": expected["sd"]}
    assert {name: result[name] for name in wanted} == pytest.approx(wanted, rel=1e-13)
    if "interval95" in expected:
        close([result["lower"], result["upper"]], expected["interval95"], rtol=1e-12)


@pytest.mark.parametrize("prior", NORMAL_PRIORS, ids=repr)
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("options", [(), ("weights",), ("counts",), ("weights", "counts")], ids=str)
def test_normal_models(prior, engine, options):
    rng = np.random.default_rng(1)
    columns = {
        "y": rng.normal(5, 2, 200),
        "weights": rng.uniform(0.2, 3, 200),
        "counts": rng.integers(0, 4, 200),
    }
    df = pl.DataFrame({"g": rng.integers(0, 4, 200), **columns})
    expr = pb.posterior("y", prior, level=0.9, **{name: name for name in options})
    for key, result in df.lazy().group_by("g").agg(expr).collect(engine=engine).rows():
        rows = df.filter(g=key)
        if "counts" in options:
            rows = rows[np.repeat(np.arange(rows.height), rows["counts"])]
        weights = rows["weights"].to_numpy() if "weights" in options else None
        truth = dense_posterior(np.ones((rows.height, 1)), rows["y"].to_numpy(), prior, weights)
        assert result["n"] == rows.height
        close(summary(result), described(truth, 0.9)[0])


def test_proportions_and_rates():
    df = pl.DataFrame(
        {"hit": [True, False, True, None], "k": [3, 0, 5, 2], "size": [10, 4, 5, None]}
    )
    examples = [
        (pb.posterior("hit", pb.Beta(2, 3)), stats.beta(4, 4)),
        (pb.posterior("k", pb.Beta(2, 3), trials="size"), stats.beta(10, 14)),
        (pb.posterior("k", pb.Beta(2, 3), trials=6), stats.beta(12, 17)),
        (pb.posterior("k", pb.Gamma(2, 3)), stats.gamma(12, scale=1 / 7)),
        (pb.posterior("k", pb.Gamma(2, 3), exposure="size"), stats.gamma(10, scale=1 / 22)),
        (pb.posterior("size", pb.Gamma(2, 3, response_shape=1.5)), stats.gamma(6.5, scale=1 / 22)),
    ]
    for expr, truth in examples:
        close(summary(one(df, expr)), described(truth))
    assert one(df, examples[1][0])["n"] == 3


def test_fields():
    df, first = pl.DataFrame({"y": [1, 0, 1]}), ["n", *SUMMARY]
    assert list(one(df, pb.posterior("y", NN))) == first
    assert list(one(df, pb.posterior("y"))) == [*first, "location", "n0", "shape", "rate"]
    assert list(one(df, pb.posterior("y", pb.Beta(1, 1)))) == [*first, "alpha", "beta"]
    assert list(one(df, pb.posterior("y", pb.Gamma(1, 1)))) == [*first, "shape", "rate"]


def test_moments_that_do_not_exist():
    two, three = (one(pl.DataFrame({"y": y}), pb.posterior("y")) for y in ([1, 3], [1, 3, 5]))
    assert (two["mean"], two["sd"], two["location"]) == (None, None, 2)
    close([two["lower"], two["upper"]], stats.t(1, 2, 1).interval(0.95))
    assert (three["mean"], three["sd"]) == (3, math.inf)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("y", ["hit", pl.col("k") > 0, pl.col("^hit$")], ids=str)
@pytest.mark.parametrize(("counts", "hits", "misses"), [(None, 2, 1), ("c", 7, 3), (2, 4, 2)])
def test_a_boolean_gets_jeffreys_prior(engine, y, counts, hits, misses):
    df = pl.LazyFrame({"g": 1, "k": [1, 0, None, 1], "c": [2, 3, 4, 5]})
    query = df.with_columns(hit=pl.col("k") > 0).group_by("g")
    query = query.agg(pb.posterior(y, counts=counts).alias("p"))
    result = query.collect(engine=engine)
    assert result.schema == query.collect_schema()
    found = result["p"].item()
    assert (found["n"], found["alpha"], found["beta"]) == (hits + misses, hits + 0.5, misses + 0.5)
    close(summary(found), described(stats.beta(hits + 0.5, misses + 0.5)))


def test_an_explicit_flat_prior_stays_flat_on_a_boolean():
    df = pl.DataFrame({"y": [True, False, True, True], "w": [1, 2, 3, 4]})
    for weights in (None, "w"):
        assert one(df, pb.posterior("y", pb.Flat(), weights=weights)) == one(
            df.cast(pl.Float64), pb.posterior("y", weights=weights)
        )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_duration_is_in_seconds(engine, unit):
    seconds = pl.DataFrame({"t": [1.5, 90, None, 0.25, 7], "s": 2.5, "k": [1, 4, 2, 2, 3]})
    millis = (pl.col("t", "s") * 1000).cast(pl.Int64).cast(pl.Duration("ms"))
    durations = seconds.with_columns(millis.dt.cast_time_unit(unit))
    exprs = [
        pb.posterior("t"),
        pb.posterior(pl.col("t") * 2, NN),
        pb.posterior("t", weights="k"),
        pb.posterior("t", NN, counts="k"),
        pb.posterior("t", pb.Normal(0, 9, sigma="s")),
        pb.posterior("t", pb.Gamma(1, 1, response_shape=2)),
        pb.posterior("k", pb.Gamma(1, 1), exposure="t"),
        pb.posterior_from_stats(pb.Flat(), n="k", mean="t", sd="s"),
        pb.posterior_from_stats(NN, mean="t", se="s"),
        pb.posterior_from_stats(pb.Gamma(1, 1), n="t", mean="k"),
        pl.struct(pb.prob_above(pb.posterior("t"), "s")),
    ]
    for expr in exprs:
        found = durations.lazy().select(p=expr).collect(engine=engine)
        same(found.unnest("p"), seconds.select(p=expr).unnest("p"))


def test_a_standard_error_takes_the_place_of_n_and_sigma():
    df = pl.DataFrame({"m": 3.0, "se": [0.5, 2, 0, math.inf, None]})
    result = df.select(pb.posterior_from_stats(pb.Normal(1, 2, sigma=9), mean="m", se="se"))
    result = result.unnest("posterior")
    precision = 1 / 4 + np.array([4, 1 / 4])
    mean = (1 / 4 + 3 * np.array([4, 1 / 4])) / precision
    close(values(result.head(2)), described(stats.norm(mean, precision**-0.5)))
    assert result["mean"].is_nan().to_list() == [False, False, None, True, None]


@pytest.mark.parametrize(
    "prior",
    [*NORMAL_PRIORS, pb.Beta(2, 3), pb.Gamma(2, 3), pb.Gamma(2, 3, response_shape=2)],
    ids=repr,
)
def test_from_stats_of_a_sql_table_equals_the_rows(prior):
    rng = np.random.default_rng(2)
    y = [*rng.integers(0, 2, 100).tolist(), 1, None]
    rows = pl.DataFrame({"g": [*rng.integers(0, 5, 100).tolist(), 5, 6], "y": y})
    table = duckdb.sql(
        "SELECT g, count(y) n, avg(y) mean, stddev_samp(y) sd FROM rows GROUP BY g ORDER BY g"
    ).pl()
    result = table.select("g", pb.posterior_from_stats(prior, n="n", mean="mean", sd="sd"))
    same(
        result.unnest("posterior"),
        rows.group_by("g").agg(pb.posterior("y", prior)).sort("g").unnest("y"),
    )


@pytest.mark.parametrize(
    ("first", "following"),
    [
        (NN, pb.Normal("mean", "sd", sigma=1)),
        (pb.Flat(), pb.NormalGamma("location", "n0", shape="shape", rate="rate")),
        (pb.Beta(1, 2), pb.Beta("alpha", "beta")),
        (pb.Gamma(1, 2), pb.Gamma("shape", "rate")),
    ],
    ids=repr,
)
def test_a_posterior_is_the_next_prior(first, following):
    rng = np.random.default_rng(3)
    df = pl.DataFrame({"g": np.arange(60) % 6, "y": rng.integers(0, 2, 60)})
    earlier = df.head(18).group_by("g").agg(pb.posterior("y", first)).unnest("y")
    chained = df.tail(42).join(earlier, on="g").group_by("g").agg(pb.posterior("y", following))
    whole = df.group_by("g").agg(pb.posterior("y", first))
    same(chained.sort("g").unnest("y").drop("n"), whole.sort("g").unnest("y").drop("n"))


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        (pb.posterior("k", pb.Beta(1, 1), trials="size"), r"column 'k'.*at most.*'size'.*4.*got 7"),
        (pb.posterior("k", pb.Beta(1, 1)), r"column 'k'.*0 or 1.*got 7"),
        (pb.posterior("half", pb.Beta(1, 1), trials="size"), r"column 'half'.*whole.*0\.5"),
        (pb.posterior("minus", pb.Gamma(1, 1)), r"column 'minus'.*got -2"),
        (pb.posterior("k", pb.Gamma(1, 1), exposure="minus"), r"exposure.*'minus'.*got -2"),
        (pb.posterior("k", pb.Gamma(1, 1), exposure=0), r"column 'k'.*no exposure"),
        (pb.posterior("k", weights="minus"), r"weights.*'minus'.*got -2"),
        (pb.posterior("k", counts="minus"), r"counts.*'minus'.*got -2"),
        (pb.posterior("k", pb.Normal(0, pl.col("minus").min(), sigma=1)), r"sd.*'minus'.*got -2"),
        (pb.posterior("k", pb.Normal("size", 1, sigma=1)), r"mean.*'size'.*varies"),
        (pb.posterior("k", pb.Normal("text", 1, sigma=1)), r"mean.*'text'.*String"),
        (pb.posterior("text"), r"'text'.*String"),
        (pb.posterior(pl.col("k").cast(pl.Date)), r"'k'.*Date"),
        (pb.posterior(pl.col("k").cast(pl.Duration), pb.Gamma(1, 1)), r"'k'.*Duration"),
        (pb.posterior("k", weights=pl.col("size").cast(pl.Date)), r"'size'.*Date"),
        (pb.posterior("text", weights="k"), r"'text'.*String"),
        (pb.posterior(pl.struct("k")), r"'k'.*Struct"),
        (pb.posterior(pl.concat_list("k")), r"'k'.*List"),
        (pb.posterior(pl.col("k") > 1, weights="size"), r"'k'.*Boolean.*counts=.*Flat"),
        (pb.posterior_from_stats(NN, mean="k", se="minus"), r"se \(column 'minus'\).*got -2"),
        (pb.posterior(pl.col("text").cast(pl.Categorical)), r"'text'.*Categorical"),
        (pb.posterior_from_stats(NN, n="minus", mean="k"), r"n \(column 'minus'\).*got -2"),
        (pb.posterior_from_stats(pb.Beta(1, 1), n="size", mean="k"), r"mean.*between 0 and 1.*7"),
    ],
)
@pytest.mark.parametrize("engine", ENGINES)
def test_impossible_values_name_the_column_and_the_value(expr, message, engine):
    columns = {"k": [1, 7], "size": [5, 4], "minus": [1, -2], "half": [0.5, 1], "text": ["1", "2"]}
    with pytest.raises(pl.exceptions.PolarsError, match=message):
        pl.LazyFrame({"g": [1, 1], **columns}).group_by("g").agg(expr).collect(engine=engine)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}], ids=str)
def test_an_error_starts_with_its_cause_and_cure(options):
    with pytest.raises(pl.exceptions.ComputeError) as caught:
        pl.DataFrame({"y": ["1"], "w": [1]}).select(pb.posterior("y", **options))
    message = str(caught.value)
    assert "column 'y') must be numeric or Boolean, got String; convert" in message[:120]
    assert message.count(pb._core.__file__) <= 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pb.posterior("y", level=1), "level.*got 1"),
        (lambda: pb.posterior("y", level=math.nan), "level.*nan"),
        (lambda: pb.posterior("y", trials="n"), "trials="),
        (lambda: pb.posterior("y", pb.Beta(1, 1), weights="w"), "weights="),
        (lambda: pb.posterior("y", "flat"), "prior must be"),
        (lambda: pb.posterior(3), "y must be"),
        (lambda: pb.posterior("y", pb.Normal([0, 1], 1, sigma=1)), "mean has size 2"),
        (lambda: pb.posterior("y", pb.IndependentNormalGamma(0, 1, shape=1, rate=1)), "lmb"),
        (lambda: pb.posterior_from_stats(pb.Flat(), n="n", mean="m"), "sd="),
        (lambda: pb.posterior_from_stats(NN, mean="m"), "give n=.*or se="),
        (lambda: pb.posterior_from_stats(NN, n="n", mean="m", se="s"), "leave out n="),
        (lambda: pb.posterior_from_stats(pb.Flat(), mean="m", se="s"), "needs a Normal prior"),
        (lambda: pb.summarize_beta_binomial(1, 1, 5, 4), "y must be at most n"),
        (lambda: pb.summarize_normal_normal(0, 1, 1, y_bar=2), "both y_bar and n"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("shapes", "mode"),
    [((1, 1), None), ((0.5, 0.5), None), ((1, 0.5), 1), ((0.5, 1), 0), ((3, 1), 1)],
)
def test_beta_modes_at_the_edges(shapes, mode):
    assert pb.summarize_beta_binomial(*shapes)["mode"].to_list() == [mode]


def test_a_gamma_prior_keeps_its_own_mode():
    assert pb.summarize_gamma_poisson(0.5, 1, 10, 1)["mode"].to_list() == [0, 4.75]
