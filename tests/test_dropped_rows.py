"""A row that a query has dropped raises nothing, however Polars reorders the query."""

import polars as pl
import polars_bayes as pb
import pytest
from support import ENGINES, NN

pytestmark = pytest.mark.parametrize("engine", ENGINES)

UNIFORM = pb.Beta(1, 1)
IS_GOOD = pl.col("c") >= 0
ROWS = pl.LazyFrame(
    {
        "t": range(7),
        "g": [1, 1, 1, 1, 2, 2, 2],
        "c": [1, 0, 1, -1, 1, 0, 1],
        "p": [0.5, 0.2, 0.3, -1, 0.4, 0.5, 0.6],
    }
).with_columns(pb.posterior_from_stats(UNIFORM, n="t", mean=0.2))

AGGREGATIONS = {
    "beta": lambda keep: pb.posterior(keep("c"), UNIFORM),
    "trials": lambda keep: pb.posterior(keep("c"), UNIFORM, trials=3),
    "gamma": lambda keep: pb.posterior(keep("c"), pb.Gamma(1, 1), exposure=keep("g")),
    "weights": lambda keep: pb.posterior(keep("t"), weights=keep("p")),
    "counts": lambda keep: pb.posterior(keep("t"), NN, counts=keep("c")),
}
ROW_BY_ROW = {
    "stats": pb.posterior_from_stats(UNIFORM, n=3, mean="p").struct["mean"],
    "se": pb.posterior_from_stats(NN, mean="t", se="p").struct["sd"],
    "quantile": pb.quantile("posterior", "p"),
}
DROPS = {
    "filter": ROWS.filter(IS_GOOD),
    "join": ROWS.join(pl.LazyFrame({"t": [0, 1, 2, 4, 5, 6]}), on="t"),
    "anti join": ROWS.join(pl.LazyFrame({"t": [3]}), on="t", how="anti"),
    "slice": ROWS.head(3),
}
each_aggregation = pytest.mark.parametrize("build", AGGREGATIONS.values(), ids=AGGREGATIONS)
each_row_by_row = pytest.mark.parametrize("expr", ROW_BY_ROW.values(), ids=ROW_BY_ROW)
each_drop = pytest.mark.parametrize("rows", DROPS.values(), ids=DROPS)


def by_group(rows, expr, engine):
    return rows.group_by("g").agg(expr).sort("g").collect(engine=engine)


@each_aggregation
@pytest.mark.parametrize(
    "keep",
    [
        lambda name: pl.col(name).filter(IS_GOOD),
        lambda name: pl.col(name).head(3),
        lambda name: pl.when(IS_GOOD).then(name),
    ],
    ids=["filter", "head", "when"],
)
def test_rows_dropped_within_an_aggregation(engine, build, keep):
    expected = by_group(ROWS.filter(IS_GOOD).collect().lazy(), build(pl.col), engine)
    assert by_group(ROWS, build(keep), engine).equals(expected)
    windowed = ROWS.select("g", build(keep).over("g")).collect(engine=engine)
    assert windowed.unique("g").sort("g").equals(expected)


@each_aggregation
def test_a_bad_row_that_is_kept_is_still_an_error(engine, build):
    with pytest.raises(pl.exceptions.ComputeError, match=r"column '[cp]'.*got -1"):
        by_group(ROWS, build(lambda name: pl.col(name).filter(pl.col(name) != 0.123)), engine)


@each_drop
def test_rows_dropped_before_an_aggregation(engine, rows):
    exprs = [pb.posterior("c", UNIFORM), pb.coefficients("t ~ 1", NN, weights="p")]
    assert by_group(rows, exprs, engine).height == rows.collect()["g"].n_unique()


@each_drop
@each_row_by_row
def test_rows_dropped_before_a_filter_on_a_posterior(engine, rows, expr):
    assert rows.filter(expr > 0).collect(engine=engine).height == rows.collect().height
    with pytest.raises(pl.exceptions.ComputeError, match=r"column 'p'.*got -1"):
        ROWS.filter(expr > 0).collect(engine=engine)


@each_row_by_row
def test_rows_that_a_when_passes_over(engine, expr):
    answers = ROWS.select(pl.when(IS_GOOD).then(expr)).collect(engine=engine)
    assert answers.drop_nulls().equals(ROWS.filter(IS_GOOD).select(expr).collect())
