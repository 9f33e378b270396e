"""`learn_prior`: safe with few groups, and the usual mixed model with many."""

import math

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats
from support import SUMMARY, close, dataset, same, shared, values

REPLICATES = 300

#: By spread. Few groups cannot show that a spread is small, so those intervals are wide.
MOST_COVERAGE = {0.3: 0.99, 1: 0.96, 3: 0.96}


def normal_groups(rng, groups, spread):
    truth = rng.normal(10, spread / 5**0.5, groups)
    return (
        truth,
        {"g": np.repeat(np.arange(groups), 5), "y": rng.normal(np.repeat(truth, 5))},
        {"noise": "shared"},
        {},
    )


def known_errors(rng, groups, spread):
    truth, se = rng.normal(10, spread, groups), rng.uniform(0.7, 1.3, groups)
    return truth, {"g": range(groups), "y": rng.normal(truth, se), "se": se}, {"se": "se"}, {}


def beta_groups(rng, groups, spread):
    size, trials = 100 / spread**2 - 1, rng.integers(60, 140, groups)
    truth = rng.beta(0.3 * size, 0.7 * size, groups)
    rows = {"g": range(groups), "y": rng.binomial(trials, truth), "t": trials}
    return truth, rows, {"family": "beta"}, {"trials": "t"}


def gamma_groups(rng, groups, spread):
    shape, exposure = 20 / spread**2, rng.uniform(6, 14, groups)
    truth = rng.gamma(shape, 2 / shape, groups)
    rows = {"g": range(groups), "y": rng.poisson(truth * exposure), "t": exposure}
    return truth, rows, {"family": "gamma"}, {"exposure": "t"}


@pytest.mark.parametrize("simulate", [normal_groups, known_errors, beta_groups, gamma_groups])
@pytest.mark.parametrize("groups", [8, 30])
@pytest.mark.parametrize("spread", [0.3, 1, 3])
def test_intervals_cover_with_few_groups(simulate, groups, spread):
    """`spread` is the sd between groups, in standard errors of one group."""
    rng, covered = np.random.default_rng(groups), []
    for _ in range(REPLICATES):
        truth, rows, learning, sizes = simulate(rng, groups, spread)
        df = pl.DataFrame(rows)
        prior = pb.learn_prior(df, "y", by="g", **learning, **sizes)
        result = (
            df.group_by("g", maintain_order=True).agg(pb.posterior("y", prior, **sizes))["y"].struct
        )
        covered.append((result["lower"].to_numpy() < truth) & (truth < result["upper"].to_numpy()))
    print(f"coverage {np.mean(covered):.3f}")
    assert 0.91 <= np.mean(covered) <= MOST_COVERAGE[spread]


def random_slopes(rng, groups, spread, rows=10):
    truth = rng.normal([1, 2], spread / rows**0.5, (groups, 2))
    g, x = np.repeat(np.arange(groups), rows), rng.normal(size=groups * rows)
    return truth, pl.DataFrame({"g": g, "x": x, "y": rng.normal(truth[g, 0] + truth[g, 1] * x)})


@pytest.mark.parametrize("groups", [8, 30])
@pytest.mark.parametrize("spread", [0.3, 1, 3])
@pytest.mark.parametrize("noise", ["group", "shared"])
def test_coefficient_intervals_cover_with_few_groups(groups, spread, noise):
    rng, covered = np.random.default_rng(groups), []
    for _ in range(REPLICATES):
        truth, df = random_slopes(rng, groups, spread)
        fit = pb.lmb("y ~ x", df, pb.learn_prior(df, "y ~ x", by="g", noise=noise), by="g")
        lower, upper = values(fit.summary(), ["lower", "upper"]).T
        covered.append((lower < truth.ravel()) & (truth.ravel() < upper))
    print(f"coverage {np.mean(covered):.3f}")
    assert 0.91 <= np.mean(covered) <= MOST_COVERAGE[spread]


def test_eight_schools_is_the_penalised_reml_optimum():
    schools = dataset("eight_schools")
    y, se = schools["effect"].to_numpy(), schools["se"].to_numpy()

    def deviance(spread):
        weight = 1 / (spread**2 + se**2)
        misfit = weight @ (y - np.average(y, weights=weight)) ** 2
        return misfit - np.log(weight).sum() + np.log(weight.sum()) - 2 * np.log(spread)

    spread = optimize.minimize_scalar(deviance, bounds=(0.1, 50), options={"xatol": 1e-8}).x
    weight = 1 / (spread**2 + se**2)
    prior = pb.learn_prior(schools, "effect", by="school", se="se")
    close(
        [prior.mean, prior.sd**2],
        [np.average(y, weights=weight), spread**2 + 1 / weight.sum()],
        rtol=1e-5,
    )
    close(
        pb.learn_prior(schools, "effect", by="school", weights="precision", sigma=1).sd,
        prior.sd,
        rtol=1e-5,
    )
    result = (
        schools.group_by("school")
        .agg(pb.posterior("effect", prior))
        .sort("school")
        .unnest("effect")
    )
    assert (result["upper"] - result["lower"]).min() > 20
    same(pb.lmb("effect ~ 1", schools, prior, by="school").summary().drop("term"), result)


def test_batting_averages_predict_the_rest_of_the_season():
    players = pl.read_csv(shared("data/efron_morris.csv"))
    prior = pb.learn_prior(players, "hits", by="player", family="beta", trials="at_bats")
    pooled = players.select(pb.posterior("hits", prior, trials="at_bats").over("player")).unnest(
        "hits"
    )["mean"]
    rest, raw = players["rest_hits"] / players["rest_at_bats"], players["hits"] / players["at_bats"]
    ratio = ((pooled - rest) ** 2).sum() / ((raw - rest) ** 2).sum()
    print(f"error ratio {ratio:.3f}")
    assert ratio < 0.5


@pytest.mark.parametrize("right", ["1", "x"])
def test_many_groups_agree_with_mixedlm(right):
    _, df = random_slopes(np.random.default_rng(1), 1000, 3, rows=6)
    df = df.sample(fraction=0.7, seed=1).with_columns(pl.col("x") + 1)
    prior = pb.learn_prior(df.lazy(), f"y ~ {right}", by="g", noise="shared")
    truth = smf.mixedlm(f"y ~ {right}", df.to_pandas(), groups="g", re_formula=right).fit()
    mean, cov = (
        ([prior.mean], [[prior.sd**2]]) if right == "1" else (list(prior.mean.values()), prior.cov)
    )
    close(mean, truth.fe_params, rtol=0, atol=1e-3)
    close(cov, truth.cov_re, rtol=0.01)
    close(prior.sigma**2, truth.scale, rtol=0.002)


@pytest.mark.parametrize("simulate", [beta_groups, gamma_groups])
def test_many_groups_agree_with_maximum_likelihood(simulate):
    _, rows, learning, sizes = simulate(np.random.default_rng(2), 5000, 2)
    prior = pb.learn_prior(rows, "y", by="g", **learning, **sizes)

    def cost(logs):
        a, b = np.exp(logs)
        marginal = (
            stats.betabinom(rows["t"], a, b)
            if simulate is beta_groups
            else stats.nbinom(a, b / (b + rows["t"]))
        )
        return -marginal.logpmf(rows["y"]).sum()

    close(
        list(prior.parameters.values()),
        np.exp(optimize.minimize(cost, [1, 1], method="Nelder-Mead").x),
        rtol=0.002,
    )


def test_a_table_of_means_gives_the_prior_of_its_rows():
    df = random_slopes(np.random.default_rng(3), 40, 3)[1].sample(100, seed=1)
    table = df.group_by("g").agg(n=pl.len(), mean=pl.col("y").mean(), sd=pl.col("y").std())
    assert table["sd"].has_nulls()
    expected = pb.learn_prior(df, "y", by="g").parameters
    assert pb.learn_prior(table, "mean", by="g", n="n", sd="sd").parameters == pytest.approx(
        expected, rel=1e-6
    )


def test_learning_follows_shifts_and_scales():
    _, df = random_slopes(np.random.default_rng(4), 50, 2)
    base = pb.learn_prior(df, "y", by="g")
    for shift, scale in ((1e9, 1), (0, 1e-100), (0, 1e100)):
        moved = pb.learn_prior(df, pl.col("y") * scale + shift, by="g")
        close(
            [moved.mean - shift, moved.sd, moved.sigma],
            scale * np.array([base.mean, base.sd, base.sigma]),
            rtol=1e-5,
        )
    slopes = [
        pb.learn_prior(df.with_columns(pl.col("x") * 1000 + shift), "y ~ x", by="g").cov[1][1]
        for shift in (0, 1e6)
    ]
    close(slopes[1], slopes[0], rtol=1e-4)


def test_spreads_of_very_different_sizes_converge():
    rng = np.random.default_rng(5)
    spreads, g = np.array([1e4, 1e-2, 1, 30]), np.repeat(np.arange(300), 12)
    x = np.column_stack([np.ones(3600), rng.normal(2, 1, (3600, 3))])
    y = rng.normal((x * rng.normal(0, spreads, (300, 4))[g]).sum(1))
    prior = pb.learn_prior(pl.DataFrame(x[:, 1:]).with_columns(g=g, y=y), "y ~ .", by="g")
    close(np.sqrt(np.diag(prior.cov))[[0, 2, 3]], spreads[[0, 2, 3]], rtol=0.15)


def test_equal_groups_give_a_usable_prior():
    df = pl.DataFrame({"g": np.repeat(range(6), 4), "y": [0.0, 1, 1, 0] * 6})
    for family in ("normal", "beta", "gamma"):
        prior = pb.learn_prior(df, "y", by="g", family=family)
        assert (df.group_by("g").agg(pb.posterior("y", prior)).unnest("y")["sd"] > 0.05).all()


def flawed_frame(flaw):
    """`bad` holds `flaw` in three rows of two groups, and in a row that a null drops."""
    row = np.arange(60)
    df = pl.DataFrame({"g": row // 6, "y": row % 4 // 3, "x": 1.0 + row % 5, "one": 1, "two": 2})
    df = df.with_columns(bad=np.where(np.isin(row, [0, 1, 30, 59]), flaw, 1.0))
    return df.with_columns(pl.when(pl.int_range(60) < 59).then(pl.col("y", "x", "one", "two")))


@pytest.mark.parametrize("flaw", [math.nan, math.inf])
@pytest.mark.parametrize("hold", [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_arrow])
@pytest.mark.parametrize(
    ("y", "options"),
    [
        ("bad", {"weights": "x"}),
        (pl.col("bad") * 2, {"weights": "x"}),
        ("y ~ x + bad", {}),
        ("y ~ x + offset(bad)", {}),
        ("y", {"weights": "bad"}),
        ("y", {"counts": pl.col("bad") * 2}),
        ("bad", {"family": "beta", "trials": "one"}),
        ("y", {"family": "beta", "trials": "bad"}),
        ("bad", {"family": "gamma", "exposure": "x"}),
        ("y", {"family": "gamma", "exposure": "bad"}),
        ("bad", {"n": "two", "sd": "x"}),
        ("y", {"n": "bad", "sd": "x"}),
        ("y", {"n": "two", "sd": "bad"}),
    ],
    ids=str,
)
def test_nan_or_infinity_is_named_and_counted(flaw, hold, y, options):
    with pytest.raises(ValueError, match=r"'bad'.* in 3 rows.* 2 of the 10 groups; drop"):
        pb.learn_prior(hold(flawed_frame(flaw)), y, by="g", **options)


@pytest.mark.parametrize("formula", ["log(bad) ~ x", "y ~ log(bad)"])
def test_the_log_of_zero_is_named_and_counted(formula):
    with pytest.raises(ValueError, match=r"log\(bad\) holds NaN or infinity in 3 rows"):
        pb.learn_prior(flawed_frame(0), formula, by="g")


@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_nan_in_a_stream_is_named(family):
    stream = pl.scan_arrow_c_stream(flawed_frame(math.nan).to_arrow().to_reader())
    with pytest.raises(ValueError, match=r"'bad'.*NaN.* 3 of the 10 groups"):
        pb.learn_prior(stream, "bad", by="g", family=family)


def test_values_that_overflow_are_refused():
    with pytest.raises(ValueError, match=r"too large.*rescale"):
        pb.learn_prior(flawed_frame(1e200), "bad", by="g")


@pytest.mark.parametrize(
    ("y", "options"),
    [
        ("t", {}),
        ("t ~ x", {}),
        ("t", {"se": "s"}),
        ("t", {"n": "two", "sd": "s"}),
        ("y", {"family": "gamma", "exposure": "t"}),
    ],
    ids=str,
)
def test_a_duration_is_learned_in_seconds(y, options):
    noise = np.random.default_rng(7).integers(1, 40, 60)
    seconds = flawed_frame(1).with_columns(t=pl.col("g") * 4 + noise, s=pl.lit(3))
    durations = seconds.with_columns(t=pl.duration(seconds="t"), s=pl.duration(seconds="s"))
    assert repr(pb.learn_prior(durations, y, by="g", **options)) == repr(
        pb.learn_prior(seconds, y, by="g", **options)
    )


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ("zero", {"family": "beta"}, "same outcome"),
        ("zero", {"family": "gamma"}, "fewer than two groups have any events"),
        ("zero", {}, "nothing varies within groups"),
        ("y", {"by": "zero"}, "at least 3 groups.*got 1"),
        ("y", {"by": "row"}, "se= or sigma="),
        ("y", {"by": "row", "family": "beta"}, "more than one trial"),
        ("y ~ row + I(2 * row)", {}, "collinear"),
        ("y ~ I(row * (g == 0))", {}, "did not converge"),
        ("y ~ row", {"family": "beta"}, "family='normal'"),
        ("y", {"family": "poisson"}, "family must be"),
        ("y", {"trials": "row"}, "trials= does not apply"),
        ("yy", {}, "no column 'yy'"),
    ],
)
def test_what_cannot_be_learned_says_why(y, options, message):
    df = pl.DataFrame(
        {"g": np.repeat(range(6), 4), "y": [0, 1, 1, 0] * 6, "zero": 0, "row": range(24)}
    )
    with pytest.raises(ValueError, match=message):
        pb.learn_prior(df, y, **{"by": "g"} | options)


@pytest.mark.parametrize(("se", "is_nan"), [(0, None), (math.inf, True)])
@pytest.mark.parametrize("rows", [1, 3])
def test_an_extreme_standard_error_affects_its_group_alone(se, is_nan, rows):
    rng = np.random.default_rng(6)
    df = pl.DataFrame({"g": np.repeat(range(9), rows), "y": rng.normal(0, 3, 9 * rows)})
    df = df.with_columns(se=np.r_[se, np.ones(9 * rows - 1)])
    prior = pb.learn_prior(df, "y", by="g", se="se")
    without = pb.learn_prior(df.filter(pl.col("g") > 0), "y", by="g", se="se")
    close([prior.mean, prior.sd], [without.mean, without.sd], rtol=1e-6)
    result = df.group_by("g").agg(pb.posterior("y", prior)).sort("g").unnest("y")
    assert result["mean"].is_nan().to_list() == [is_nan, *[False] * 8]
    same(pb.lmb("y ~ 1", df, prior, by="g").summary().select(SUMMARY), result.select(SUMMARY))
    with pytest.raises(ValueError, match=r"se \(column 'se'\) holds NaN"):
        pb.learn_prior(df.with_columns(pl.col("se").replace(se, math.nan)), "y", by="g", se="se")
