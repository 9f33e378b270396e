"""Running posteriors equal refits, and surprises equal SciPy's predictive tails."""

import datetime
import doctest
import inspect

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from families import MODELS, keys_of_every_dtype, rows
from polars.exceptions import ComputeError
from polars.testing import assert_frame_equal
from scipy import stats

ROWS = rows(120, 3).with_columns(at=np.random.default_rng(0).integers(0, 4, 120).cumsum())
FULL = rows(400, 1, null_share=0)


def with_past(frame):
    """Each row's number, beside itself and every earlier row of its group."""
    frame = frame.with_row_index("row")
    pairs = frame.select("g", now="row", at_now="at").join(frame, on="g")
    return pairs.filter(pl.col("row") <= pl.col("now")).sort("now", "row")


def assert_same(found, expected):
    assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize(("y", "prior", "options"), MODELS)
def test_each_row_has_the_posterior_of_the_rows_up_to_it(y, prior, options):
    refits = with_past(ROWS).group_by("now").agg(pb.posterior(y, prior, level=0.8, **options))
    expected = refits.sort("now").drop("now")
    assert_same(ROWS.select(pb.running_posterior(y, prior, by="g", level=0.8, **options)), expected)
    over = pb.running_posterior(y, prior, level=0.8, **options).over("g")
    assert_same(ROWS.lazy().select(over).collect(engine="streaming"), expected)


@pytest.mark.parametrize("time", [None, "at"])
@pytest.mark.parametrize(
    ("y", "prior", "options"),
    [model for model in MODELS if model[0] in ("y", "won") and "counts" not in model[2]],
)
def test_forgetting_is_a_refit_with_counts(y, prior, options, time):
    frame = ROWS.drop_nulls([y, "w"])
    age = pl.col("at_now") - pl.col("at") if time else pl.col("row").cum_count(reverse=True) - 1
    past = with_past(frame).with_columns(share=0.5 ** (age.over("now") / 7))
    refits = past.group_by("now").agg(pb.posterior(y, prior, counts="share", **options))
    found = frame.select(pb.running_posterior(y, prior, by="g", half_life=7, time=time, **options))
    assert_same(found, refits.sort("now").drop("now"))


def test_counts_of_events_fade_but_the_prior_does_not():
    shares = np.tril(0.5 ** (np.subtract.outer(range(400), range(400)) / 12))
    events, trials = (shares @ FULL[name].to_numpy() for name in "kt")
    beta = pb.running_posterior("k", pb.Beta(2, 3), trials="t", half_life=12)
    found = FULL.select(beta).unnest("k")
    np.testing.assert_allclose(found["alpha"], 2 + events)
    np.testing.assert_allclose(
        found["lower"], stats.beta.ppf(0.025, 2 + events, 3 + trials - events)
    )
    gamma = pb.running_posterior("k", pb.Gamma(2, 3), exposure="t", half_life=12)
    np.testing.assert_allclose(FULL.select(gamma).unnest("k")["mean"], (2 + events) / (3 + trials))


def twice_the_smaller_tail(law, y, *, is_count=False):
    return np.minimum(1, 2 * np.minimum(law.cdf(y), law.sf(y - is_count)))


@pytest.mark.parametrize("half_life", [None, 3, 25])
def test_surprise_is_twice_the_smaller_predictive_tail(half_life):
    frame = FULL.with_columns(t=pl.col("t") + 1)
    y, w, k, t, won = (frame[name].to_numpy() for name in ("y", "w", "k", "t", "won"))
    ages = np.subtract.outer(range(400), range(400))
    past = np.tril(0.5 ** (ages / (half_life or np.inf)), -1)[3:]

    def check(name, prior, law, *, is_count=False, **options):
        found = frame.select(pb.surprise(name, prior, half_life=half_life, **options))[name]
        expected = twice_the_smaller_tail(law, frame[name].to_numpy()[3:] + 0, is_count=is_count)
        np.testing.assert_allclose(found[3:], expected, rtol=1e-9)

    n, weight = past.sum(1), past @ w
    mean = past @ (w * y) / weight
    variance = (past * w * (y - mean[:, None]) ** 2).sum(1) / (n - 1)
    check(
        "y", None, stats.t(n - 1, mean, np.sqrt(variance * (1 / w[3:] + 1 / weight))), weights="w"
    )
    precision = 1 + n / 4
    known = stats.norm(past @ y / 4 / precision, np.sqrt(4 + 1 / precision))
    check("y", pb.Normal(0, 1, sigma=2), known)
    check("won", None, stats.bernoulli((0.5 + past @ won) / (1 + n)), is_count=True)
    successes = stats.betabinom(t[3:], 2 + past @ k, 3 + past @ (t - k))
    check("k", pb.Beta(2, 3), successes, is_count=True, trials="t")
    events = stats.nbinom(2 + past @ k, (3 + weight) / (3 + weight + w[3:]))
    check("k", pb.Gamma(2, 3), events, is_count=True, exposure="w")
    waits = stats.betaprime(1.5, 2 + 1.5 * n, scale=3 + weight)
    check("w", pb.Gamma(2, 3, response_shape=1.5), waits)


def test_many_trials_and_far_tails():
    for alpha, beta in [(0.5, 0.5), (30, 70), (3e5, 7e5)]:
        law = stats.betabinom(100_000, alpha, beta)
        masses = law.pmf(np.arange(100_001))
        for k in (0, 17, 26_000, 29_900, 33_000, 100_000):
            frame = pl.DataFrame({"k": [k]})
            found = frame.select(pb.surprise("k", pb.Beta(alpha, beta), trials=100_000)).item()
            expected = min(1, 2 * masses[: k + 1].sum(), 2 * masses[k:].sum())
            assert found == pytest.approx(expected, rel=1e-7, abs=1e-290)


def sensors(count=200, length=1500):
    """Their noise differs a hundredfold, and their rows are interleaved."""
    rng = np.random.default_rng(1)
    g = np.tile(np.arange(count), length)
    noise = np.geomspace(0.1, 10, count)
    return pl.DataFrame({"g": g, "y": rng.normal(rng.normal(50, 5, count)[g], noise[g])})


def test_surprise_is_uniform_whatever_the_noise():
    found = sensors().select("g", pb.surprise("y", by="g")).drop_nulls()
    for part in (
        found,
        found.filter(pl.col("g") < 40),
        found.filter(pl.col("g") >= 160),
        found[:600],
    ):
        assert stats.kstest(part["y"], "uniform").pvalue > 0.01


@pytest.mark.parametrize("half_life", [20, 50, 500])
@pytest.mark.parametrize("is_learned", [False, True])
def test_a_nominal_alarm_of_one_percent(half_life, is_learned):
    frame = sensors()
    prior = pb.learn_prior(frame[:4000], "y", by="g") if is_learned else None
    alarms = frame.select(pb.surprise("y", prior, by="g", half_life=half_life) < 0.01)["y"]
    assert 0.005 < alarms.mean() < 0.015


@pytest.mark.parametrize("family", ["beta", "gamma", "ratio"])
def test_overdispersed_counts_and_ratios_raise_few_false_alarms(family):
    rng = np.random.default_rng(2)
    g, t = np.tile(np.arange(100), 400), rng.integers(200, 600, 40_000)
    rate = rng.beta(20, 60, 100)[g]
    k, option = {
        "beta": (rng.binomial(t, rng.beta(30 * rate, 30 * (1 - rate))), "trials"),
        "gamma": (rng.poisson(t * rate * rng.gamma(5, 0.2, 40_000)), "exposure"),
        "ratio": (rng.normal(t * rate, 9), "per"),
    }[family]
    frame, options = pl.DataFrame({"g": g, "k": k, "t": t}), {option: "t"}
    prior = (
        None if option == "per" else pb.learn_prior(frame, "k", by="g", family=family, **options)
    )
    alarms = frame.select(pb.surprise("k", prior, by="g", **options) < 0.01)["k"]
    assert 0.005 < alarms.mean() < 0.015


@pytest.mark.parametrize("time", [None, "at"])
def test_a_dropped_row_changes_nothing(time):
    frame = ROWS.with_columns(pl.when(pl.col("at") % 11 > 0).then("at"))
    options = {"by": "g", "half_life": 5, "time": time, "counts": "t"}
    both = {"now": pb.running_posterior("y", **options), "p": pb.surprise("y", **options)}
    is_used = pl.col("y").is_not_null() & (pl.col("t") > 0) & pl.col(time or "g").is_not_null()
    found = frame.with_columns(**both, used=is_used.fill_null(False))
    assert_same(found.filter("used").drop("used"), frame.filter(is_used).with_columns(**both))
    dropped = found.with_columns(last=pl.col("now").shift().over("g")).filter(~pl.col("used"))
    assert dropped["p"].count() == 0
    later = dropped.drop_nulls("last")
    assert later["now"].to_list() == later["last"].to_list()


def test_nan_marks_the_rest_of_its_group_and_equal_rows_judge_nothing():
    y = [1.0, 2.0, np.nan, 3.0, 5.0, 5.0, 5.0, 6.0]
    frame = pl.DataFrame({"g": [0] * 4 + [1] * 4, "y": y})
    found = frame.select(pb.running_posterior("y", by="g")).unnest("y")
    assert found["location"].is_nan().to_list() == [
        None,
        False,
        True,
        True,
        None,
        False,
        False,
        False,
    ]
    assert (
        frame.select(pb.surprise("y", by="g").is_nan())["y"].to_list()[2:]
        == [True] * 2 + [None] * 4
    )


def test_a_duration_means_the_same_in_every_unit():
    expected = ROWS.select(pb.surprise("y", by="g", half_life=1.5, time="at"))
    days = pl.col("at").cast(pl.Int32).cast(pl.Date)
    times = [
        days,
        days.cast(pl.Datetime("ns", "Asia/Tokyo")),
        pl.duration(days="at", time_unit="ms"),
    ]
    for time in times:
        for half_life in ("36h", "1d12h", datetime.timedelta(hours=36), np.timedelta64(36, "h")):
            found = ROWS.select(pb.surprise("y", by="g", half_life=half_life, time=time))
            assert_same(found, expected)
    for time, half_life in ((pl.col("at") / 4, 1.5 / 4), (pl.col("at") + 2**62, 1.5)):
        assert_same(ROWS.select(pb.surprise("y", by="g", half_life=half_life, time=time)), expected)


def test_a_very_long_gap_leaves_the_prior():
    frame = pl.DataFrame({"y": [9.0, 8.0, 1.0], "at": [0, 1, 10**9]})
    prior = pb.NormalGamma(0, 1, shape=2, rate=2)
    for call in (pb.running_posterior, pb.surprise):
        found = frame.select(call("y", prior, half_life=2, time="at"))
        assert_same(found[2:], frame[2:].select(call("y", prior)))


@pytest.mark.parametrize("half_life", [None, 1000])
def test_millions_of_rows_far_from_zero(half_life):
    near = pl.DataFrame({"y": np.random.default_rng(3).integers(0, 9, 2_000_000) / 8})
    found = [
        own.select(pb.running_posterior("y", half_life=half_life).last()).unnest("y")
        for own in (near, near + 1e12)
    ]
    assert found[1]["sd"].item() == pytest.approx(found[0]["sd"].item(), rel=1e-10)
    assert found[1]["mean"].item() == 1e12 + found[0]["mean"].item()


@pytest.mark.parametrize("key", keys_of_every_dtype(), ids=lambda key: str(key.dtype))
def test_keys_of_every_dtype(key):
    frame = FULL.with_columns(key.gather(FULL["t"] % 4))
    for by in ("key", ["won", "key"]):
        assert_same(frame.select(pb.surprise("y", by=by)), frame.select(pb.surprise("y").over(by)))


@pytest.mark.parametrize("name", ["", "*", "^y.*$"])
def test_a_name_is_never_a_pattern(name):
    expected = ROWS.select(pb.surprise("y", by="g", time="at", half_life=9))["y"].to_list()
    for old in ("y", "g", "at"):
        frame = pl.DataFrame({name if own == old else own: ROWS[own] for own in ("y", "g", "at")})
        y, by, time = frame.columns
        found = frame.select(pb.surprise(y, by=by, time=time, half_life=9))
        assert found.to_dict(as_series=False) == {y: expected}


def test_objects_are_no_keys():
    with pytest.raises(pl.exceptions.InvalidOperationError, match="objects"):
        ROWS.with_columns(g=pl.Series([object()] * 120)).select(pb.surprise("y", by="g"))


def test_chunks_queries_and_expressions():
    frame = rows(30_000, 50)
    chunked = pl.concat([own.rechunk() for own in frame.iter_slices(701)], rechunk=False)
    changes = pl.col("y").diff()
    expected = frame.with_columns(p=pb.surprise(changes, half_life=9).over("g"))
    query = chunked.lazy().with_columns(p=pb.surprise(changes, by="g", half_life=9))
    for engine in ("streaming", "in-memory"):
        assert_same(
            query.filter("won").tail(900).collect(engine=engine), expected.filter("won")[-900:]
        )
    assert frame.clear().select(pb.running_posterior("won", by="g", counts=2)).is_empty()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"time": "back"}, ComputeError, "column 'back'.*backwards"),
        ({"time": "text"}, ComputeError, "column 'text'.*a date, a time or a number"),
        ({"time": "at", "half_life": "2h"}, ComputeError, "must be a number too"),
        ({"time": pl.col("at").cast(pl.Date), "half_life": 2}, ComputeError, "must be a duration"),
        ({"half_life": "2h"}, ValueError, "needs time="),
        ({"half_life": "1mo", "time": "at"}, ValueError, "months and years in days"),
        ({"half_life": 0}, ValueError, "positive"),
        ({"half_life": True}, TypeError, "half_life must be"),
        ({"prior": pb.Gamma(1, 1)}, ComputeError, "column 'y'.*whole number"),
        ({"prior": pb.Normal("w", 1, sigma=1)}, ComputeError, "constant within each group"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    frame = ROWS.with_columns(back=-pl.col("at"), text=pl.lit("a"))
    with pytest.raises(error, match=message):
        frame.select(pb.surprise("y", by="g", **arguments))


@pytest.mark.parametrize("call", [pb.running_posterior, pb.posterior_by])
def test_docstring_examples(call):
    failed, attempted = doctest.testmod(inspect.getmodule(call))
    assert attempted > failed == 0
