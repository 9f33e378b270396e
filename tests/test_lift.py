"""Lift and equivalence in `compare`, and its quick rule, against SciPy's quadrature."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from posteriors import column_of, tabulated
from scipy import integrate, special, stats
from support import close

#: In each, the first is the control.
PAIRS = {
    "beta": stats.beta([120, 150], [900, 880]),
    "beta with few successes": stats.beta([2.5, 6.5], [200, 150]),
    "beta with poles": stats.beta([0.5, 4], [20, 0.7]),
    "beta near one": stats.beta([900, 950], [3, 1.5]),
    "beta, a million to one": stats.beta([3e6, 3], [7e6, 7]),
    "gamma": stats.gamma([40, 55], scale=np.array([0.1, 0.08])),
    "gamma with poles": stats.gamma([0.4, 0.7], scale=np.array([10, 3])),
    "normal": stats.norm([10, 10.4], [0.3, 0.2]),
    "normal, near zero": stats.norm([2.2, 0.5], [1, 0.05]),
    "normal, negative": stats.norm([-10, -9], [0.5, 2]),
    "normal, a million to one": stats.norm([5, 5.2], [1, 1e-6]),
    "t": stats.t([900, 400], [20, 21], [0.5, 0.9]),
    "t with heavy tails": stats.t([2, 1.5], [8, 9], [1, 0.3]),
}


def members(pair):
    for index in (0, 1):
        options = {name: value[index] for name, value in pair.kwds.items()}
        yield pair.dist(*(value[index] for value in pair.args), **options)


def versus(column, **options):
    frame = column.to_frame().with_row_index("arm")
    return pb.compare(frame, "d", arm="arm", control=0, **options).row(1, named=True)


def mean_over(control, function, landmarks):
    """The mean of function(control), integrated over its probability between the landmarks."""
    breaks = np.unique([0, 0.5, 1, *control.cdf(landmarks)])
    parts = integrate.tanhsinh(
        lambda p: function(control.ppf(p.clip(1e-14, 1 - 1e-14))),
        breaks[:-1],
        breaks[1:],
        atol=1e-11,
    )
    return parts.integral[np.diff(breaks) > 1e-14].sum()


def landmarks(arm):
    return arm.ppf([0, 1e-9, 0.01, 0.5, 0.99, 1 - 1e-9, 1])


def lift_below(control, arm, lift):
    def chance(value):
        return np.where(value < 0, arm.sf((1 + lift) * value), arm.cdf((1 + lift) * value))

    return mean_over(control, chance, [0, *landmarks(arm) / (1 + lift)])


def difference_below(control, arm, gap):
    return mean_over(control, lambda value: arm.cdf(value + gap), landmarks(arm) - gap)


@pytest.mark.parametrize("name", PAIRS)
def test_lift_and_equivalence_against_quadrature(name):
    control, arm = members(PAIRS[name])
    row = versus(column_of(PAIRS[name]), relative=True, margin=0.1)
    for column, share in (("lift", 0.5), ("lift_lower", 0.025), ("lift_upper", 0.975)):
        close(lift_below(control, arm, row[column]), share, rtol=0, atol=1e-6)
    within = lift_below(control, arm, 0.1) - lift_below(control, arm, -0.1)
    close(row["prob_equivalent"], within, rtol=0, atol=1e-6)

    margin = 0.4 * row["upper"] - 0.4 * row["lower"]
    within = difference_below(control, arm, margin) - difference_below(control, arm, -margin)
    found = versus(column_of(PAIRS[name]), margin=margin)
    close(found["prob_equivalent"], within, rtol=0, atol=1e-6)
    assert "lift" not in found


@pytest.mark.parametrize("level", [0.5, 0.999, 0.999999])
@pytest.mark.parametrize("name", ["beta", "beta with few successes", "t"])
def test_any_level(name, level):
    control, arm = members(PAIRS[name])
    row = versus(column_of(PAIRS[name]), relative=True, level=level)
    close(lift_below(control, arm, row["lift_lower"]), (1 - level) / 2, rtol=1e-3)
    close(difference_below(control, arm, row["lower"]), (1 - level) / 2, rtol=1e-3)


def test_random_beta_arms_of_every_size():
    rng = np.random.default_rng(0)
    for _ in range(40):
        trials = np.exp(rng.uniform(1, 10) + rng.normal(size=2)).astype(int)
        successes = rng.binomial(trials, special.expit(rng.normal(-1, 2)))
        pair = stats.beta(successes + 0.5, trials - successes + 0.5)
        control, arm = members(pair)
        row = versus(column_of(pair))
        close(1 - row["prob_best"], difference_below(control, arm, 0), rtol=0, atol=1e-6)
        close(difference_below(control, arm, row["lower"]), 0.025, rtol=0, atol=1e-7)
        close(difference_below(control, arm, row["upper"]), 0.975, rtol=0, atol=1e-7)


@pytest.mark.parametrize("name", ["beta", "gamma", "t", "normal, near zero"])
def test_a_tabulated_column_compares_as_its_distribution_does(name):
    options = {"relative": True, "margin": 0.1}
    exact = versus(column_of(PAIRS[name]), **options)
    close(
        list(versus(tabulated(PAIRS[name]), **options).values()), list(exact.values()), 1e-3, 1e-4
    )


@pytest.mark.parametrize("pair", [stats.norm([1.9, 5], [1, 1]), stats.t([2, 9], [-4, 5], [1, 1])])
def test_a_control_that_straddles_zero_has_no_lift(pair):
    for level in (0.5, 0.95):
        row = versus(column_of(pair), relative=True, margin=0.1, level=level)
        assert [name for name, value in row.items() if value is None] == [
            "lift",
            "lift_lower",
            "lift_upper",
            "prob_equivalent",
        ]


def test_a_margin_of_one_or_more_holds_every_fall():
    control, arm = members(PAIRS["beta with few successes"])
    row = versus(column_of(PAIRS["beta with few successes"]), relative=True, margin=2)
    close(row["prob_equivalent"], lift_below(control, arm, 2), rtol=1e-6)


def test_arms_without_a_posterior():
    frame = column_of(stats.norm([5, np.nan, 6, 7], [1, 1, 1, 1])).to_frame().with_row_index("arm")
    frame = frame.with_columns(d=pl.when(pl.col("arm") != 2).then("d"))
    result = pb.compare(frame, "d", arm="arm", control=0, relative=True, margin=0.1)
    for name in ("lift", "lift_lower", "lift_upper", "prob_equivalent"):
        assert result[name].is_nan().to_list() == [None, True, None, False]


def test_lift_intervals_cover_under_no_effect():
    rng = np.random.default_rng(0)
    tests, users = 2000, 200
    rows = pl.DataFrame(
        {
            "test": np.arange(2 * tests * users) // (2 * users),
            "arm": np.arange(2 * tests * users) % 2,
            "revenue": rng.gamma(2, 10, 2 * tests * users),
        }
    ).with_columns(converted=pl.col("revenue") > 30)
    arms = rows.group_by("test", "arm").agg(pb.posterior("revenue"), pb.posterior("converted"))
    for metric in ("revenue", "converted"):
        lifts = pb.compare(arms, metric, arm="arm", by="test", control=0, relative=True)
        covers = (lifts["lift_lower"] < 0) & (lifts["lift_upper"] > 0)
        close(covers.mean(), 0.95, rtol=0, atol=0.015)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"margin": bad}, "margin must be") for bad in (0, -1, np.nan, np.inf, "1%", True)),
        ({"margin": 0.1, "control": None}, "margin needs control"),
        ({"relative": True, "control": None}, "relative needs control"),
    ],
)
def test_refusals(options, message):
    frame = column_of(PAIRS["beta"]).to_frame().with_row_index("arm")
    with pytest.raises((ValueError, TypeError), match=message):
        pb.compare(frame, "d", **{"arm": "arm", "control": 0} | options)
