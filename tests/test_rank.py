"""`rank` against quadrature, exact counts and simulation."""

import numpy as np
import pandas as pd
import polars as pl
import polars_bayes as pb
import pytest
from posteriors import column_of, tabulated
from scipy import integrate, interpolate, special, stats
from support import close, same

COLUMNS = ["rank", "rank_lower", "rank_upper", "prob_top"]


def log_uniform(rng, low, high, count):
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def family(name, count, seed=0):
    """Independent posteriors, as one SciPy distribution with a parameter for each."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=count)
    trials = rng.integers(0, 60, count)
    successes = rng.binomial(trials, rng.beta(1, 9, count))
    return {
        "normal": lambda: stats.norm(centres, rng.uniform(0.2, 1, count)),
        "unequal widths": lambda: stats.norm(centres, log_uniform(rng, 1e-6, 10, count)),
        "far apart": lambda: stats.norm(centres * count, rng.uniform(0.2, 1, count)),
        "clusters": lambda: stats.norm(centres.round() * 9, rng.choice([0.01, 1], count)),
        "t": lambda: stats.t(rng.choice([1, 2, 5, 40], count), centres, rng.uniform(0.1, 1, count)),
        "beta": lambda: stats.beta(successes + 0.5, trials - successes + 0.5),
        "gamma": lambda: stats.gamma(successes + 0.2, scale=1 / (trials + 1)),
    }[name]()


FAMILIES = ["normal", "unequal widths", "far apart", "clusters", "t", "beta", "gamma"]


def member(groups, index):
    options = {name: value[index] for name, value in groups.kwds.items()}
    return groups.dist(*(value[index] for value in groups.args), **options)


def ranked(groups, **options):
    return pb.rank(column_of(groups).to_frame(), "d", **options)


def rank_masses(groups, index, scores):
    """The probability of each rank, by the trapezoid rule over the group's own Normal scores."""
    own = member(groups, index)
    values = np.where(scores < 0, own.ppf(special.ndtr(scores)), own.isf(special.ndtr(-scores)))
    above = np.delete(groups.sf(values[:, None]), index, axis=1)
    masses = np.zeros((len(scores), above.shape[1] + 1))
    masses[:, 0] = 1
    for chance in above.T[:, :, None]:
        masses = masses * (1 - chance) + np.roll(masses, 1, axis=1) * chance
    return np.average(masses, axis=0, weights=stats.norm.pdf(scores))


@pytest.mark.parametrize("name", ["normal", "far apart", "t", "beta", "gamma"])
@pytest.mark.parametrize(("count", "tolerance"), [(2, 1e-6), (9, 1e-6), (150, 5e-4)])
def test_against_quadrature(name, count, tolerance):
    groups = family(name, count)
    top = 1 + count // 9
    result = ranked(groups, top=top, level=0.9)
    scores = np.linspace(-6, 6, 20_001 if count < 10 else 401)
    nearest_top = np.abs(result["prob_top"] - 0.5).arg_min()
    for index in {0, 1, nearest_top, result["rank"].arg_min()}:
        masses = rank_masses(groups, index, scores)
        rank, lower, upper, prob_top = result.select(COLUMNS).row(index)
        close(rank, masses @ np.arange(1, count + 1), rtol=0, atol=tolerance * count**0.5)
        close(prob_top, masses[:top].sum(), rtol=0, atol=tolerance)
        reached = np.cumsum([0, *masses])
        for end, share in ((int(lower), 0.05), (int(upper), 0.95)):
            assert reached[end - 1] - tolerance < share < reached[end] + tolerance


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("count", "top"), [(30, 3), (400, 1)])
def test_against_simulation(name, count, top):
    groups, draws = family(name, count), 5000
    values = groups.rvs((draws, count), random_state=np.random.default_rng(1))
    ranks = stats.rankdata(-values, axis=1)
    result = ranked(groups, top=top)
    error = np.abs(result["rank"].to_numpy() - ranks.mean(0))
    assert (error < 4.5 * ranks.std(0) / draws**0.5 + 0.003).all()
    close(result["prob_top"], (ranks <= top).mean(0), rtol=0, atol=4 * 0.5 / draws**0.5)
    close(result["prob_top"].sum(), top, rtol=2e-3)
    for end, share in (("rank_lower", 0.025), ("rank_upper", 0.975)):
        assert ((ranks <= result[end].to_numpy()).mean(0) > share - 0.011).all()
        assert ((ranks < result[end].to_numpy()).mean(0) < share + 0.011).all()


def chance_within(groups, index, limits):
    """That of a rank within each limit, among Normal groups so many that their count is Normal."""
    means, sds = groups.args
    knots, scores = np.linspace(-5, 5, 41), np.linspace(-5, 5, 20_001)
    values = means[index] + sds[index] * knots
    above = special.ndtr(np.delete((means - values[:, None]) / sds, index, axis=1))
    moments = np.stack([above.sum(1), (above * (1 - above)).sum(1) ** 0.5])
    others = stats.norm(*interpolate.CubicSpline(knots, moments, axis=1)(scores))
    return np.average(others.cdf(limits[:, None] - 0.5), axis=1, weights=stats.norm.pdf(scores))


@pytest.mark.parametrize("name", ["normal", "unequal widths"])
def test_a_hundred_thousand_groups(name):
    count = 100_000
    groups = family(name, count)
    means, sds = groups.args
    result = ranked(groups)
    close(result["rank"].mean(), (count + 1) / 2, rtol=1e-7)
    close(result["prob_top"].sum(), count / 10, rtol=2e-4)
    for index in range(10):
        beaten = special.ndtr((means - means[index]) / np.hypot(sds, sds[index]))
        close(result["rank"][index], 0.5 + beaten.sum(), rtol=0, atol=0.2)
    for index in np.argsort(np.abs(result["prob_top"] - 0.5))[:2]:
        _, lower, upper, prob_top = result.select(COLUMNS).row(int(index))
        found = chance_within(groups, index, np.array([lower, upper, count / 10]))
        close(found, [0.025, 0.975, prob_top], rtol=0, atol=1e-3)


@pytest.mark.parametrize("count", [1, 2, 7, 101, 5000])
@pytest.mark.parametrize(
    "one",
    [stats.norm(1e9, 1e-3), stats.t(0.7, 0, 1), stats.beta(0.01, 0.02), stats.gamma(0.001)],
    ids=lambda one: one.dist.name,
)
def test_equal_groups_have_every_rank_alike(one, count):
    result = ranked(one.dist(*(np.full(count, value) for value in one.args)), top=1)
    assert result.select(COLUMNS).n_unique() == 1
    rank, lower, upper, prob_top = result.select(COLUMNS).row(0)
    close(rank, (count + 1) / 2, rtol=1e-6)
    close(prob_top, 1 / count, rtol=2e-3)
    close([lower, upper], np.ceil([0.025 * count, 0.975 * count]), rtol=0, atol=count // 2500)


def test_a_narrow_group_beside_a_heavy_tailed_one():
    groups = stats.t([1, 30], [0, 3], [1, 1e-6])
    above = integrate.quad(lambda z: stats.t.pdf(z, 30) * stats.t.sf(3 + 1e-6 * z, 1), -50, 50)[0]
    close(ranked(groups, top=1)["prob_top"], [above, 1 - above], rtol=1e-6)


def test_rivals_too_narrow_for_a_float_get_nulls():
    assert ranked(stats.norm(np.ones(300), np.full(300, 1e-20)), top=1)["rank"].is_null().all()
    assert ranked(stats.norm(np.arange(300), np.full(300, 1e-20)), top=1)["prob_top"][-1] == 1


def test_a_tabulated_column_ranks_as_its_distribution_does():
    groups = stats.gamma(np.linspace(2, 9, 12))
    found = pb.rank(tabulated(groups).to_frame(), "d", top=3)
    close(found["rank"], ranked(groups, top=3)["rank"], rtol=0, atol=1e-3)
    close(found["prob_top"], ranked(groups, top=3)["prob_top"], rtol=0, atol=1e-3)


@pytest.mark.parametrize("count", [12, 300])
def test_lower_is_better_turns_the_ranks_around(count):
    groups = family("beta", count)
    high, low = ranked(groups, top=count - 2), ranked(groups, top=2, lower_is_better=True)
    close(low["rank"], count + 1 - high["rank"], rtol=1e-5)
    close(low["rank_lower"], count + 1 - high["rank_upper"], rtol=0, atol=count // 300)
    close(low["prob_top"], 1 - high["prob_top"], rtol=0, atol=3e-4)


@pytest.mark.parametrize(
    ("top", "size"), [(0.1, 3), (0.29, 8), (0.001, 1), (4, 4), (np.int8(4), 4), (4.0, 4), (99, 30)]
)
def test_top_is_a_share_or_a_number(top, size):
    close(ranked(family("normal", 30), top=top)["prob_top"].sum(), size, rtol=1e-6)


def test_segments_are_ranked_apart_and_the_frame_keeps_its_order():
    segment = pl.Series("^a.*$", ["x", None, "y"] * 20)
    frame = pl.DataFrame([segment, column_of(family("t", 60)).alias("*")]).with_row_index()
    result = pb.rank(frame.lazy(), "*", by="^a.*$", top=2)
    assert result.columns == [*frame.columns, *COLUMNS]
    assert result["index"].equals(frame["index"])
    for start in range(3):
        same(result[start::3, COLUMNS], pb.rank(frame[start::3], "*", top=2)[COLUMNS])
    assert pb.rank(frame.clear(), "*", by="^a.*$").schema == result.schema
    assert pb.rank(frame.clear(), "*").schema == result.schema


def test_groups_without_a_posterior_are_left_out():
    rows = {"g": [*"aaabbbcdddeee"], "y": [1, 2, 4, 3, 4, 6, 9, 7, 7, 7, 1, 2, np.nan]}
    frame = pl.DataFrame(rows, strict=False).group_by("g").agg(pb.posterior("y")).sort("g")
    result = pb.rank(frame, "y")
    same(result[:2], pb.rank(frame[:2], "y"))
    for name in COLUMNS:
        assert result[name].is_nan().to_list() == [False, False, None, None, True]


def test_a_pandas_table():
    frame = column_of(family("gamma", 8)).to_frame().with_columns(name=pl.Series([*"abcdefgh"]))
    table = frame.to_pandas()
    assert isinstance(table, pd.DataFrame)
    same(pb.rank(table, "d").drop("d"), pb.rank(frame, "d").drop("d"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"top": top}, "top") for top in (0, -1, 1.0, 1.5, np.nan, np.inf, True, "3", None)),
        ({"level": 1}, "level"),
        ({"by": "q"}, "no column 'q'"),
        ({"column": "k"}, "'k' must be a struct"),
        ({"column": pl.col("d")}, "column must be a column name"),
    ],
)
def test_refusals(options, message):
    frame = column_of(family("normal", 3)).to_frame().with_columns(k=1)
    with pytest.raises((ValueError, TypeError), match=message):
        pb.rank(frame, **{"column": "d"} | options)


def test_a_column_of_the_frame_is_never_replaced():
    with pytest.raises(ValueError, match="already has a column 'rank'"):
        pb.rank(ranked(family("normal", 3)), "d")
