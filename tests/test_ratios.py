"""`posterior(y, per=)`: a ratio of totals, with rows as the independent units."""

import math

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import stats
from support import ENGINES, SUMMARY, close, described, one, same

USERS = pl.DataFrame(
    {"clicks": [3, 0, 7, 1, 2, 12, None, 5], "sessions": [4, 1, 9, 0, 6, 11, 3, None]}
)
RATIO = pb.posterior("clicks", per="sessions")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_ratio_has_the_delta_methods_t(engine):
    y, x = USERS.drop_nulls().to_numpy().T
    ratio = y.sum() / x.sum()
    expected = stats.t(5, ratio, stats.sem(y - ratio * x) / x.mean())
    query = USERS.lazy().with_columns(g=1).group_by("g").agg(RATIO)
    found = query.collect(engine=engine)["clicks"].item()
    assert found["n"] == 6
    close([found[name] for name in SUMMARY], described(expected))


@pytest.mark.parametrize("y", [pl.col("clicks"), pl.col("clicks") > 2], ids=str)
def test_a_ratio_per_row_is_a_mean(y):
    found, expected = (
        USERS.select(expr).unnest("clicks")
        for expr in (pb.posterior(y, per=1), pb.posterior(y, pb.Flat()))
    )
    same(found, expected)


def test_durations_are_in_seconds():
    durations = USERS.select(pl.duration(seconds=name).alias(name) for name in USERS.columns)
    assert one(durations, RATIO) == pytest.approx(one(USERS, RATIO))


def test_a_group_with_no_answer_affects_no_other():
    rows = [(0, 1, 2), (1, 1, 0), (1, 2, 0), (2, None, 1), (3, math.nan, 1), (3, 1, 1), (3, 2, 1)]
    rows += [(4, y, x) for y, x in USERS.rows()]
    schema = {"g": pl.Int64, "clicks": pl.Float64, "sessions": pl.Float64}
    frame = pl.DataFrame(rows, schema, orient="row")
    found = frame.group_by("g").agg(RATIO).sort("g").unnest("clicks")
    assert found["n"].to_list() == [1, 2, 0, 3, 6]
    assert found["lower"].is_nan().to_list() == [None, None, None, True, False]


def test_proportional_columns_have_a_tiny_interval_at_most():
    x = np.random.default_rng(0).uniform(1, 9, 50)
    found = one(pl.DataFrame({"clicks": 0.3 * x, "sessions": x}), RATIO)
    close(found["mean"], 0.3)
    assert (found["sd"] or 0) < 1e-6


def test_bad_input_is_named():
    with pytest.raises(pl.exceptions.ComputeError, match=r"per \(column 'sessions'\).*-4"):
        USERS.with_columns(-pl.col("sessions")).select(RATIO)
    with pytest.raises(pl.exceptions.PolarsError, match=r"'sessions'.*String"):
        USERS.cast({"sessions": pl.String}).select(RATIO)
    with pytest.raises(TypeError, match="no prior but Flat"):
        pb.posterior("clicks", pb.Gamma(1, 1), per="sessions")
    for option in ("weights", "counts", "trials", "exposure"):
        with pytest.raises(ValueError, match=f"leave out {option}="):
            pb.posterior("clicks", per="sessions", **{option: 2})
