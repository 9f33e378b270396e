"""`compare` against mpmath quadrature."""

import itertools
import math

import mpmath as mp
import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from posteriors import whole
from scipy import stats
from support import close, same


def beta(a, b):
    return {"alpha": float(a), "beta": float(b)}, stats.beta(a, b)


def gamma(shape, rate):
    return {"shape": float(shape), "rate": float(rate)}, stats.gamma(shape, scale=1 / rate)


def normal(mean, sd):
    return {"mean": float(mean), "sd": float(sd)}, stats.norm(mean, sd)


def student(df, location, scale):
    return {
        "location": float(location),
        "n0": scale**-2.0,
        "shape": df / 2,
        "rate": df / 2,
    }, stats.t(df, location, scale)


SEGMENTS = {
    "beta": [beta(12, 90), beta(18, 85), beta(9, 60)],
    "beta, a million to one": [beta(3, 7), beta(3e6, 7e6), beta(3.001e6, 7e6)],
    "beta with poles": [beta(0.5, 0.5), beta(0.5, 20), beta(4, 0.7)],
    "gamma": [gamma(20, 4), gamma(1, 0.3), gamma(0.4, 0.1)],
    "gamma, a million to one": [gamma(5, 2), gamma(5e6, 2e6), gamma(5, 2e6)],
    "normal, a million to one": [normal(0, 1), normal(0.3, 1e-6), normal(0.3 + 1e-6, 2e-6)],
    "t": [student(30, 0, 1), student(4, 0.5, 2), student(900, 0.2, 0.1)],
    "t with heavy tails": [student(2, 0, 1), student(1.5, 3, 0.5), student(3e6, 1, 1e-3)],
}


def frame_of(arms):
    return pl.DataFrame({"arm": range(len(arms)), "d": [whole(fields) for fields, _ in arms]})


def expectation(of, function, landmarks):
    """The mean of function(X), integrated over X's probability, with breaks at the landmarks."""
    breaks = sorted({0.0, 0.5, 1.0, *of.cdf(landmarks)})
    lower = [p for p in breaks if p <= 0.5]
    upper = [1 - p for p in reversed(breaks) if p >= 0.5]

    def half(inverse, points):
        return mp.fp.quad(lambda p: float(function(inverse(max(p, 1e-30)))), points, maxdegree=4)

    return half(of.ppf, lower) + half(of.isf, upper)


@pytest.mark.parametrize("name", SEGMENTS)
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_against_mpmath(name, lower_is_better):
    arms = [truth for _, truth in SEGMENTS[name]]
    result = pb.compare(
        frame_of(SEGMENTS[name]), "d", arm="arm", control=0, lower_is_better=lower_is_better
    )
    marks = np.ravel([arm.ppf([0, 1e-9, 0.01, 0.5, 0.99, 1 - 1e-9, 1]) for arm in arms])

    def beaten(x, rivals):
        return math.prod(rival.sf(x) if lower_is_better else rival.cdf(x) for rival in rivals)

    best, best_value = [], 0
    for arm in arms:
        rivals = [other for other in arms if other is not arm]
        best.append(expectation(arm, lambda x, rivals=rivals: beaten(x, rivals), marks))
        best_value += expectation(arm, lambda x, rivals=rivals: x * beaten(x, rivals), marks)
    close(result["prob_best"], best, rtol=0, atol=1e-6)
    close(result["prob_best"].sum(), 1, rtol=1e-14)
    close(
        result["expected_loss"], [abs(best_value - arm.mean()) for arm in arms], rtol=0, atol=1e-6
    )
    assert result.row(0)[3:] == (None,) * 4
    for arm, row in zip(arms[1:], result[1:].to_dicts(), strict=True):
        close(
            row["prob_beats_control"],
            expectation(arm, lambda x: beaten(x, arms[:1]), marks),
            rtol=0,
            atol=1e-6,
        )
        close(row["mean"], arm.mean() - arms[0].mean(), atol=1e-15)
        for gap, share in ((row["lower"], 0.025), (row["upper"], 0.975)):
            below = expectation(arm, lambda x, gap=gap: arms[0].sf(x - gap), marks + gap)
            close(below, share, rtol=0, atol=1e-7)


def test_two_normal_arms():
    df = frame_of([normal(0, 1), normal(1, 1)])
    higher, lower = (pb.compare(df, "d", arm="arm", lower_is_better=flag) for flag in (False, True))
    assert higher.columns == ["arm", "prob_best", "expected_loss"]
    close(higher.drop("arm"), [[0.23975, 1.19964], [0.76025, 0.19964]], rtol=0, atol=5e-6)
    same(lower.drop("arm"), higher.drop("arm").reverse(), rtol=1e-8)


@pytest.mark.parametrize(
    "arm", [beta(0.01, 0.02), beta(1e9, 2e9), gamma(0.01, 5), normal(1e9, 1e-4), student(0.3, 1, 2)]
)
@pytest.mark.parametrize("count", [1, 2, 7])
def test_equal_arms_are_equally_likely_to_be_best(arm, count):
    result = pb.compare(frame_of([arm] * count), "d", arm="arm", control=0)
    close(result["prob_best"], 1 / count)
    close(result["prob_beats_control"][1:], 0.5, rtol=1e-6)
    close(result["lower"][1:], -result["upper"][1:].to_numpy(), rtol=1e-6)


def test_a_loss_that_does_not_exist_is_null():
    result = pb.compare(
        frame_of([student(1, 0, 1), student(1, 2, 3)]), "d", arm="arm", control=0, level=0.99
    )
    assert result["expected_loss"].to_list() == result["mean"].to_list() == [None, None]
    close(
        result.select("prob_best", "lower", "upper").row(1),
        [stats.cauchy(2, 4).sf(0), *stats.cauchy(2, 4).interval(0.99)],
        rtol=1e-6,
    )


def test_segments_are_independent_and_row_order_is_irrelevant():
    rng = np.random.default_rng(0)
    keys = list(itertools.product([None, "n", "s"], range(20), ["a", "b", "c"]))
    df = pl.DataFrame(keys, ["region", "day", "arm"], orient="row").with_columns(
        k=rng.integers(0, 30, 180)
    )
    df = df.filter((pl.col("day") != 3) | (pl.col("arm") != "a")).cast({"arm": pl.Categorical})
    posteriors = df.group_by("region", "day", "arm").agg(
        pb.posterior("k", pb.Beta(1, 1), trials=40)
    )

    def compare(frame):
        return pb.compare(frame, "k", arm="arm", by=["region", "day"], control="a")

    result = compare(posteriors)
    assert result.equals(compare(posteriors.sample(fraction=1, shuffle=True, seed=1).lazy()))
    assert result.filter(day=7).equals(compare(posteriors.filter(day=7)))
    assert result["mean"].is_null().equals((result["day"] == 3) | (result["arm"] == "a"))
    close(
        result.group_by("region", "day").agg(pl.col("prob_best").sum())["prob_best"], 1, rtol=1e-14
    )
    same(compare(posteriors[:0]), result[:0])


def test_arms_without_a_posterior():
    rows = {
        "thin": [1],
        "equal": [2, 2, 2],
        "good": [1, 2, 4],
        "better": [3, 4, 6],
        "nan": [1, math.nan],
    }
    df = pl.DataFrame(
        [(arm, y) for arm, ys in rows.items() for y in ys],
        {"arm": pl.String, "y": pl.Float64},
        orient="row",
    )
    posteriors = df.group_by("arm").agg(pb.posterior("y"))
    sound = pb.compare(
        posteriors.filter(pl.col("arm").is_in(["good", "better"])), "y", arm="arm", control="good"
    )
    for odd, is_nan in (("thin", None), ("equal", None), ("nan", True)):
        arms = posteriors.filter(pl.col("arm").is_in(["good", "better", odd]))
        result = pb.compare(arms, "y", arm="arm", control="good")
        for name in ("prob_best", "expected_loss"):
            assert result[name].is_nan().to_list() == [is_nan] * 3
        assert result.row(0)[3:] == sound.row(0)[3:]


def test_a_constant_arm_leaves_its_segment_alone_without_a_verdict():
    refunds = np.concatenate([np.arange(500) < count for count in (30, 0, 30, 10)])
    df = pl.DataFrame(
        {"shop": np.repeat([1, 2], 1000), "arm": np.repeat([*"abab"], 500), "refund": refunds}
    )

    def prob_best(y):
        arms = df.group_by("shop", "arm").agg(pb.posterior(y))
        return pb.compare(arms, "refund", arm="arm", by="shop", lower_is_better=True)["prob_best"]

    assert prob_best(pl.col("refund") * 1.0).is_null().to_list() == [True, True, False, False]
    assert (prob_best("refund") > 0.99).to_list() == [False, True, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "z"}, "control is 'z'"),
        ({"arm": "same"}, "more than one row"),
        ({"level": 0}, "level"),
        ({"column": "same"}, "must be a struct"),
        ({"by": "q"}, "no column 'q'"),
    ],
)
def test_refusals(options, message):
    df = frame_of(SEGMENTS["beta"]).with_columns(same=1)
    with pytest.raises((ValueError, TypeError), match=message):
        pb.compare(df, **{"column": "d", "arm": "arm"} | options)
