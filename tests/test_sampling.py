"""Draws have the right distribution, and depend on nothing but the seed, the data and the keys."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import stats
from support import NN, close, dense_posterior, design, regression_frame, run_python, values

DRAWS = 200_000
PRIORS = [pb.Flat(), pb.Normal(0, 2, sigma=1.5), pb.NormalGamma(0, 0.5, shape=3, rate=2)]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("interface", ["lmb", "rlmb"])
def test_marginals_and_covariance(prior, interface):
    df = regression_frame(25)
    x, y, fit = design(df, "x", "z"), df["y"].to_numpy(), pb.lmb("y ~ x + z", df, prior)
    draws = (
        values(fit.sample(DRAWS, seed=1), fit.terms)
        if interface == "lmb"
        else pb.rlmb(x, y, prior, DRAWS, seed=2)
    )
    assert draws.shape == (DRAWS, 3)
    for uniforms in dense_posterior(x, y, prior).cdf(draws).T:
        assert stats.kstest(uniforms, "uniform").pvalue > 1e-3
        assert len(np.unique(uniforms)) == DRAWS
        assert abs(np.corrcoef(uniforms[1:], uniforms[:-1])[0, 1]) < 4 / DRAWS**0.5
    whitened = draws @ np.linalg.inv(np.linalg.cholesky(fit.vcov())).T
    close(np.cov(whitened.T), np.eye(3), rtol=0, atol=7 / DRAWS**0.5)


def test_sigma_is_drawn_with_the_coefficients():
    df = regression_frame(10)
    draws = pb.lmb("y ~ 1", df).sample(DRAWS, seed=1)
    assert stats.kstest(9 * df["y"].var() / draws["(sigma)"] ** 2, stats.chi2(9).cdf).pvalue > 1e-3
    assert (
        stats.kstest(
            (draws["(Intercept)"] - df["y"].mean()) / draws["(sigma)"] * 10**0.5, "norm"
        ).pvalue
        > 1e-3
    )
    assert pb.lmb("y ~ 1", df, NN).sample(1).columns == ["(Intercept)"]


@pytest.mark.parametrize(
    "prior", [*PRIORS, pb.IndependentNormalGamma(0, 0.5, shape=2, rate=1)], ids=repr
)
def test_draws_and_simulations_agree_with_the_exact_intervals(prior):
    df = regression_frame(60, 2)
    fit, new = pb.lmb("y ~ x + offset(z)", df, prior, by="g", weights="w"), df.head(4)
    draws = (
        values(fit.sample(DRAWS, seed=1), fit.terms)
        .reshape(2, DRAWS, 2)
        .transpose(1, 0, 2)
        .reshape(DRAWS, 4)
    )
    for found, exact in (
        (draws, fit.summary(0.9)),
        (fit.simulate(new, DRAWS, seed=1), fit.predict(new, level=0.9, interval="observation")),
    ):
        for end, share in (("lower", 0.05), ("upper", 0.95)):
            close(
                (found < exact[end].to_numpy()).mean(0),
                share,
                rtol=0,
                atol=4 * (0.0475 / DRAWS) ** 0.5,
            )


def test_groups_never_share_a_stream_and_keep_their_own():
    df = pl.DataFrame({"g": ["a", "b"], "y": [1.0, 1.0]})
    draws = pb.lmb("y ~ 1", df, NN, by="g").sample(DRAWS, seed=5)
    assert abs(np.corrcoef(draws["(Intercept)"].to_numpy().reshape(2, -1))[0, 1]) < 4 / DRAWS**0.5
    alone = pb.lmb("y ~ 1", df.tail(1).cast({"g": pl.Categorical}), NN, by="g").sample(
        DRAWS, seed=5
    )
    assert alone["(Intercept)"].equals(draws["(Intercept)"].tail(DRAWS))


def test_seeds():
    fit = pb.lmb("y ~ x", regression_frame(10))
    assert fit.sample(5, seed=1).equals(fit.sample(5, seed=np.int64(1)))
    assert not fit.sample(5, seed=1).equals(fit.sample(5, seed=2))
    assert not fit.sample(5).equals(fit.sample(5))
    generator = np.random.default_rng(1)
    assert not fit.sample(5, seed=generator).equals(fit.sample(5, seed=generator))


FITS = """
import polars as pl, polars_bayes as pb
from support import regression_frame
for groups, by in ((1, None), (7, "g"), (30_000, "g"), (5000, ["f", "g"]), (2, "s"), (3000, "s")):
    df = regression_frame(300_000, groups).with_columns(s=pl.col("g").sort())
    df = pl.concat(df.iter_slices({chunk}), rechunk=False)
    fit = pb.lmb("y ~ x + z", df, pb.NormalGamma(0, 1, shape=2, rate=2), by=by)
    draws = fit.sample(60_000 // groups, seed=1)
    print({report})
draws = pb.lmb("y ~ factor(g) + x + z", df.with_columns(pl.col("g") % 50)).sample(99, seed=1)
print({report})
"""


def test_draws_are_the_same_bits_for_any_threads_and_chunks():
    runs = [
        run_python(
            FITS.format(chunk=chunk, report="hash(tuple(draws['x']))"), POLARS_MAX_THREADS=threads
        )
        for threads, chunk in (("1", 300_000), ("2", 777), ("7", 50_001))
    ]
    assert len(runs[0].split()) == 7
    assert runs[0] == runs[1] == runs[2]


def test_the_instruction_set_is_the_one_asked_for():
    def in_use(name):
        code = "from polars_bayes import _core; print(_core.instruction_set())"
        return run_python(code, POLARS_BAYES_SIMD=name).strip()

    assert in_use("off") == "off"
    widest = in_use("")
    if np._core._multiarray_umath.__cpu_features__.get("AVX2"):
        assert widest in ("avx2", "avx512")
        assert in_use("avx2") == "avx2"


def test_every_instruction_set_gives_the_same_draws():
    code = FITS.format(chunk=300_000, report="*draws['x'].tail(5), draws['z'].std()")
    widest, *others = (
        np.array(run_python(code, POLARS_BAYES_SIMD=name).split(), float)
        for name in ("", "avx2", "off")
    )
    for other in others:
        close(other, widest, rtol=1e-10)


def test_rlmb_reads_any_array():
    df = regression_frame(30).with_columns(pl.col("x", "z").round())
    x, y = design(df, "x", "z"), df["y"].to_numpy()
    expected = pb.rlmb(x, y, NN, 4, seed=1)
    for form in (
        np.asfortranarray(x),
        x.astype(np.int16),
        x.tolist(),
        np.repeat(x, 2, axis=1)[:, ::2],
    ):
        np.testing.assert_array_equal(pb.rlmb(form, np.repeat(y, 2)[::2], NN, 4, seed=1), expected)
    assert pb.rlmb(x[:0], y[:0], NN, 0).shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones(4)}, "x must have 2 dimensions"),
        ({"y": np.ones(3)}, "x has 4 rows, but y has 3"),
        ({"y": ["a"] * 4}, "y must be a plain array of numbers"),
        ({"y": [1, np.nan, 2, 3]}, "y holds NaN"),
        ({"x": [[1, np.inf]] * 4}, "column 1 of x holds NaN"),
        ({"x": np.ones((4, 2))}, "column 1 of x is collinear"),
        ({"n": -1}, "n must be zero or more"),
        ({"n": 2.5}, "n must be a whole number"),
        ({"n": 10**15}, "GB"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_rlmb_refusals(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pb.rlmb(**{"x": np.eye(4, 2), "y": np.arange(4), "prior": pb.Flat(), "n": 1} | change)


def test_more_draws_than_memory_are_refused():
    df = regression_frame(5000, 1000)
    fit = pb.lmb("y ~ x", df, NN, by="g")
    for request in (fit.sample, fit.to_xarray, lambda n: fit.simulate(df, n)):
        with pytest.raises(ValueError, match="GB"):
            request(10**10)
