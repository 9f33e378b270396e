"""`discoveries` keeps the most rows that its rate allows."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from posteriors import column_of
from scipy import stats
from support import close, same


def with_chances(chances):
    """Normal posteriors that have these probabilities below zero."""
    groups = stats.norm(stats.norm.isf(chances), np.ones(len(chances)))
    return column_of(groups).to_frame().with_row_index("g")


def test_the_most_rows_whose_mean_is_within_the_rate():
    frame = with_chances([0.12, 0.5, 0.01, 0.3, 0.001])
    found = pb.discoveries(frame, "d", above=0)
    assert found.columns == ["g", "d", "prob_false"]
    assert found["g"].to_list() == [4, 2, 0]
    close(found["prob_false"], [0.001, 0.01, 0.12])
    assert pb.discoveries(frame, "d", above=0, fdr=0.11).height == 4
    assert pb.discoveries(frame, "d", above=9).schema == found.schema
    close(pb.discoveries(frame, "d", below=0, fdr=0.62)["prob_false"], [0.5, 0.7])


def test_ties_go_by_the_order_of_the_rows():
    found = pb.discoveries(with_chances([0.08, 0.08, 0.001, 0.08]), "d", above=0)
    assert found["g"].to_list() == [2, 0]


def test_each_segment_has_its_own_rate():
    frame = with_chances([0.001, 0.08, 0.09, 0.2, 0.04, 0.04]).rename({"d": "*"})
    frame = frame.with_columns(pl.Series("row", ["b", None, "b", None, "a", "a"]))
    found = pb.discoveries(frame, "*", above=0, by="row")
    assert found.select("row", "g").rows() == [("a", 4), ("a", 5), ("b", 0), ("b", 2)]
    same(pb.discoveries(frame.to_pandas(), "*", above=0, by="row")[["g"]], found[["g"]])
    assert pb.discoveries(frame.clear(), "*", above=0, by="row").schema == found.schema


def test_null_and_nan_are_never_discoveries():
    frame = with_chances([0.001, np.nan, 0.001])
    frame = frame.with_columns(d=pl.when(pl.col("g") > 0).then("d"))
    assert pb.discoveries(frame, "d", above=0, fdr=0.9)["g"].to_list() == [2]


def test_discoveries_are_false_at_the_stated_rate():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=40_000)
    group = np.repeat(np.arange(len(truth)), 5)
    rows = pl.DataFrame({"g": group, "y": rng.normal(truth[group], 2)})
    groups = rows.group_by("g").agg(pb.posterior("y", pb.learn_prior(rows, "y", by="g")))
    found = pb.discoveries(groups, "y", above=0, fdr=0.1)["g"]
    assert len(found) > 8000
    close((truth[found] <= 0).mean(), 0.1, rtol=0, atol=0.015)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"above": 0, "fdr": bad}, "fdr must be") for bad in (0, 1, 5, np.nan, "5%", None)),
        ({}, "either above or below"),
        ({"above": 1, "below": -1}, "either above or below"),
        ({"above": np.nan}, "above must be finite"),
        ({"below": "x"}, "below must be a number"),
        ({"above": 0, "column": "g"}, "'g' must be a struct"),
        ({"above": 0, "by": "q"}, "no column 'q'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pb.discoveries(with_chances([0.1]), **{"column": "d"} | options)
