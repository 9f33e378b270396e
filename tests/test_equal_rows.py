"""Under `Flat`, rows that are all equal give an estimate and no distribution."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import ENGINES, close, one, same

NEXT = pb.NormalGamma("location", "n0", shape="shape", rate="rate")
each_engine = pytest.mark.parametrize("engine", ENGINES)
each_option = pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"counts": "c"}, {"weights": "w", "counts": "c"}], ids=str
)


def frame_of(y):
    rng = np.random.default_rng(0)
    size = len(y)
    return pl.DataFrame(
        {"g": 1, "y": y, "w": rng.uniform(0.1, 3, size), "c": rng.integers(1, 4, size)}
    )


def assert_no_spread(result, value):
    close(result["mean"], value, rtol=1e-10)
    assert set(result.select("sd", "lower", "upper", "rate").rows()) == {(None, None, None, 0)}


@each_engine
@each_option
@pytest.mark.parametrize("rows", [2, 3, 7, 127, 1000, 300_000])
def test_equal_rows_have_no_interval(engine, options, rows):
    expr = pb.posterior("y", **options)
    for value in (0.0, 0.1, -1 / 3, 1e12 + 0.1, 7e-100):
        df = frame_of(np.full(rows, value)).lazy()
        for query in (df.select(expr), df.group_by("g").agg(expr)):
            assert_no_spread(query.collect(engine=engine).unnest("y"), value)


@each_engine
@each_option
def test_a_small_spread_about_a_large_offset_is_real(engine, options):
    noise = np.random.default_rng(1).normal(size=500)

    def sd(offset):
        query = frame_of(offset + noise).lazy().group_by("g").agg(pb.posterior("y", **options))
        return query.collect(engine=engine)["y"].item()["sd"]

    close(sd(1e12), sd(0), rtol=1e-3)


def test_a_table_of_equal_rows_has_no_interval():
    table = pl.DataFrame({"n": [2, 9, 9], "sd": [0.0, 0, 2e-17]})
    result = table.select(pb.posterior_from_stats(pb.Flat(), n="n", mean=0.1, sd="sd"))
    assert_no_spread(result.unnest("posterior"), 0.1)


def test_every_question_gets_null():
    frame = frame_of([5.0] * 4).select(pb.posterior("y"))
    answers = frame.select(
        a=pb.quantile("y", 0.3), b=pb.prob_above("y", 4), c=pb.prob_below("y", 4)
    )
    assert answers.row(0) == (None, None, None)
    assert pb.sample(frame, "y", 3, seed=0)["y"].to_list() == [None] * 3


@each_engine
def test_the_parameters_are_the_next_prior(engine):
    earlier = pl.DataFrame([one(frame_of([0.1] * 3), pb.posterior("y"))])

    def following(y):
        query = frame_of(y).lazy().join(earlier.lazy(), how="cross").group_by("g")
        return query.agg(pb.posterior("y", NEXT)).collect(engine=engine).unnest("y").drop("g", "n")

    assert_no_spread(following([0.1] * 5000), 0.1)
    whole = frame_of([0.1] * 3 + [0.2] * 2).select(pb.posterior("y"))
    same(following([0.2] * 2), whole.unnest("y").drop("n"))
