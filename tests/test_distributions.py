"""Quantiles and tails against mpmath, and queries on a posterior column."""

import itertools
import math

import mpmath as mp
import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from posteriors import whole
from scipy import stats
from support import NN, close

SHAPES = [0.01, 0.13, 0.5, 1.0, 2.5, 17.0, 420.0, 3e4, 1e6, 1e9]
PROBABILITIES = [1e-10, 1e-5, 0.025, 0.3, 0.5001, 0.9, 0.999, 1 - 1e-10]


def fraction(terms):
    """1 / (1 + a1 / (1 + a2 / ...)), by Lentz's method."""
    value, c, d = mp.mpf(1), mp.mpf(1), mp.mpf(0)
    for a in terms:
        c, d = 1 + a / c, 1 / (1 + a * d)
        value *= c * d
        if abs(c * d - 1) < 1e-25:
            return 1 / value
    raise AssertionError


def beta_below(a, b, x, y):
    """DLMF 8.17.22, which unlike mpmath's own series copes with shapes of 1e9."""
    if x > (a + 1) / (a + b + 2):
        return 1 - beta_below(b, a, y, x)

    def terms():
        for m in itertools.count():
            yield -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
            yield (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))

    return x**a * y**b / (a * mp.beta(a, b)) * fraction(terms())


def beta_cdf(a, b, x):
    return mp.mpf(x > 0) if not 0 < x < 1 else beta_below(mp.mpf(a), mp.mpf(b), x, 1 - x)


def gamma_cdf(a, x):
    if a < 1e4:
        return mp.gammainc(a, 0, x, regularized=True)
    constant, steps = mp.loggamma(a), mp.linspace(a - 14 * mp.sqrt(a), x, 8)
    return mp.quad(
        lambda t: mp.exp((a - 1) * mp.log(t) - t - constant), steps, method="gauss-legendre"
    )


def t_cdf(df, t):
    tail = beta_below(mp.mpf(df) / 2, mp.mpf(0.5), df / (df + t * t), t * t / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def check_quantiles(parameters, cdf):
    """The true quantile is within 1e-9 of ours if the true cdf crosses p in that range."""
    frame = pl.DataFrame({"d": [whole(parameters)] * len(PROBABILITIES), "p": PROBABILITIES})
    frame = frame.with_columns(x=pb.quantile("d", "p"))
    frame = frame.with_columns(below=pb.prob_below("d", "x"), above=pb.prob_above("d", "x"))
    with mp.workdps(50):
        for p, x, below, above in frame.drop("d").rows():
            if math.isinf(x):
                assert (cdf(mp.mpf(math.copysign(1e308, x))) > p) == (x < 0)
            elif abs(x) < 1e-300:
                assert cdf(mp.mpf(1e-300)) > p
            else:
                margin, truth = abs(mp.mpf(x)) * 1e-9, cdf(mp.mpf(x))
                assert cdf(x - margin) <= p <= cdf(x + margin), (parameters, p, x)
                close([below, above], [float(truth), float(1 - truth)], rtol=1e-9)


@pytest.mark.parametrize(("alpha", "beta"), list(itertools.product(SHAPES, SHAPES)))
def test_beta(alpha, beta):
    check_quantiles({"alpha": alpha, "beta": beta}, lambda x: beta_cdf(alpha, beta, x))


@pytest.mark.parametrize("shape", SHAPES)
def test_gamma(shape):
    check_quantiles({"shape": shape, "rate": 1.0}, lambda x: gamma_cdf(shape, x))


@pytest.mark.parametrize("df", SHAPES)
def test_student(df):
    check_quantiles(
        {"location": 0.0, "n0": 1.0, "shape": df / 2, "rate": df / 2}, lambda t: t_cdf(df, t)
    )


def test_normal():
    check_quantiles({"mean": 0.0, "sd": 1.0}, mp.ncdf)


@pytest.mark.parametrize("seed", range(25))
def test_shapes_off_the_grid(seed):
    a, b = 10 ** np.random.default_rng(seed).uniform(-2, [3, 9])
    check_quantiles({"alpha": a, "beta": b}, lambda x: beta_cdf(a, b, x))
    check_quantiles({"shape": a, "rate": 1.0}, lambda x: gamma_cdf(a, x))
    check_quantiles(
        {"location": 0.0, "n0": 1.0, "shape": a / 2, "rate": a / 2}, lambda t: t_cdf(a, t)
    )


def test_cached_quantiles_belong_to_their_own_row():
    alpha, beta = np.random.default_rng(0).integers(1, 150, (2, 50_000)).astype(float)
    result = pl.DataFrame(whole({"alpha": alpha, "beta": beta})).select(
        pb.quantile(pl.struct(pl.all()), 0.1)
    )
    close(result.to_series(), stats.beta(alpha, beta).ppf(0.1))


FAMILIES = [
    (NN, stats.norm(0.6, 0.2**0.5)),
    (pb.Flat(), stats.t(3, 0.75, 0.25)),
    (pb.Beta(1, 2), stats.beta(4, 3)),
    (pb.Gamma(1, 2), stats.gamma(4, scale=1 / 6)),
]


@pytest.mark.parametrize(("prior", "truth"), FAMILIES)
def test_a_column_answers_after_a_trip_through_parquet(prior, truth, tmp_path):
    df = pl.DataFrame({"g": ["a"] * 4 + ["b"] * 4, "y": [1, 0, 1, 1] * 2})
    df.group_by("g").agg(pb.posterior("y", prior)).write_parquet(tmp_path / "p.parquet")
    stored = pl.read_parquet(tmp_path / "p.parquet")
    answers = stored.select(
        a=pb.quantile("y", 0.2), b=pb.prob_above("y", 0.4), c=pb.prob_below("y", -1)
    )
    close(answers.row(0), [truth.ppf(0.2), truth.sf(0.4), truth.cdf(-1)])
    draws = pb.sample(stored, "y", 20_000, by="g", seed=1)
    first, second = draws["y"].to_numpy().reshape(2, -1)
    assert stats.kstest(first, truth.cdf).pvalue > 1e-3
    assert abs(stats.spearmanr(first, second).statistic) < 4 / 20_000**0.5
    assert draws.equals(pb.sample(stored.reverse(), "y", 20_000, by="g", seed=1))
    assert draws.tail(20_000).equals(pb.sample(stored.filter(g="b"), "y", 20_000, by="g", seed=1))


@pytest.mark.parametrize(("prior", "truth"), FAMILIES)
def test_tails_at_the_ends_of_the_line(prior, truth):
    posterior = pl.DataFrame({"y": [1, 0, 1, 1]}).select(pb.posterior("y", prior))
    points = pl.DataFrame({"x": [-math.inf, -1e300, 0, 1, 1e300, math.inf]})
    close(
        posterior.join(points, how="cross").select(pb.prob_below("y", "x"))["y"],
        truth.cdf(points["x"]),
    )


def test_nulls_and_nans_pass_through_queries():
    df = pl.DataFrame({"g": [1, 2, 2, 3, 3], "y": [1.0, 1, math.nan, 1, 2]})
    result = df.group_by("g").agg(pb.posterior("y")).sort("g")
    for answers in (
        result.select(pb.prob_above("y", 0))["y"],
        pb.sample(result, "y", 1, by="g")["y"],
    ):
        assert answers.is_nan().to_list() == [None, True, False]


def test_bad_queries():
    posterior = whole({"alpha": 1.0, "beta": 2.0})
    df = pl.DataFrame({"g": [1, 1], "y": [posterior] * 2, "p": [0.5, 2.0]})
    with pytest.raises(ValueError, match=r"p must be.*1\.5"):
        pb.quantile("y", 1.5)
    with pytest.raises(pl.exceptions.PolarsError, match=r"column 'p'.*got 2"):
        df.select(pb.quantile("y", "p"))
    with pytest.raises(pl.exceptions.PolarsError, match="column 'p' must be a struct"):
        df.select(pb.prob_above("p", 0))
    with pytest.raises(ValueError, match="more than one row"):
        pb.sample(df, "y", 3, by="g")
    with pytest.raises(ValueError, match="GB"):
        pb.sample(df.head(1), "y", 10**13, by="g")


@pytest.mark.parametrize(
    "fields",
    [
        ["mean", "sd"],
        ["mean", "sd", "lower", "upper"],
        ["shape", "rate"],
        ["n", "mean", "sd", "lower", "upper", "location"],
    ],
    ids=str,
)
def test_part_of_a_posterior_is_not_taken_for_another(fields):
    summary = pl.DataFrame({"y": [1, 2, 4, 5, 9]}).select(pb.posterior("y")).unnest("y")
    frame = summary.select(arm=0, d=pl.struct(fields))
    message = "column 'd' must be a struct made by posterior.*all its fields"
    with pytest.raises(pl.exceptions.ComputeError, match=message):
        frame.select(pb.prob_above("d", 10))
    with pytest.raises(TypeError, match=message):
        pb.sample(frame, "d", 1)
    with pytest.raises(TypeError, match=message):
        pb.compare(frame, "d", arm="arm")


@pytest.mark.parametrize("large", [1e15, 1e40, 1e150, 1e300])
def test_enormous_shapes_give_their_limits(large):
    columns = {
        "beta": {"alpha": large, "beta": 3 * large},
        "lopsided": {"alpha": 1.0, "beta": large},
        "gamma": {"shape": large, "rate": large},
        "t": {"location": 0.0, "n0": 1.0, "shape": large, "rate": large},
    }
    frame = pl.DataFrame([{name: whole(parameters) for name, parameters in columns.items()}])
    found = frame.select(pb.quantile(name, 0.9) for name in columns)
    close(found.row(0), [0.25, math.log(10) / large, 1, stats.norm.ppf(0.9)], rtol=1e-7)
