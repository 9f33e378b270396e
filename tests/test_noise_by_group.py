"""A Normal prior with `sigma_df`, under which each group has its own noise."""

import dataclasses
import pickle

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import stats
from support import ENGINES, SUMMARY, close, described, design, one, regression_frame, same, values

PRIOR = pb.Normal(1, 2, sigma=2, sigma_df=6, skew=2, growth=0.25)
T_FIELDS = ["location", "scale", "df"]
DF = regression_frame(600, groups=30).with_columns(
    pl.col("y") * (pl.col("g") / 15).exp(), k=pl.col("z").floor()
)
TABLE = DF.group_by("g").agg(n=pl.len(), m=pl.mean("y"), s=pl.std("y")).sort("g")


def by_group(expr, frame=DF):
    return frame.group_by("g").agg(p=expr).sort("g").unnest("p").drop("g")


def rounded(df):
    """To 6 significant bits."""
    fraction, exponent = np.frexp(df)
    return np.ldexp(np.floor(64 * fraction + 0.5) / 64, exponent)


def dense(x, y, w, prior):
    """The coefficients' t marginals, and the noise variance, from the formulas of the manual."""
    rows, response = np.sqrt(w)[:, None] * x, np.sqrt(w) * y
    q, r = np.linalg.qr(rows)
    q, r = q * np.sign(np.diag(r)), r * np.sign(np.diag(r))[:, None]
    z, spare = q.T @ response, len(y) - x.shape[1]
    squares, d0, typical = response @ response - z @ z, prior.sigma_df, prior.sigma**2
    noise = (d0 * typical + squares) / (d0 + spare)
    cov = np.eye(len(r)) * prior.sd**2 * (1 + prior.growth * (noise / typical - 1))
    freedom = d0 / 3 + spare
    variance = (d0 / 3 * typical + squares) / freedom
    inflated = np.full(len(r), variance * (1 + 1 / freedom))
    inflated[0] += variance * prior.skew**2 / freedom
    pull = inflated[0] / (inflated[0] + r[0] @ cov @ r[0])
    z[0] += pull * prior.skew * spare / freedom * np.sqrt(variance / len(y))
    posterior = np.linalg.inv(np.linalg.inv(cov) + r.T @ (r / inflated[:, None]))
    location = prior.mean + posterior @ r.T @ ((z - r.sum(1) * prior.mean) / inflated)
    df = rounded(max(freedom, 3) / (1 - np.linalg.det(posterior) / np.linalg.det(cov)))
    return (
        stats.t(df, location, np.sqrt(np.diag(posterior))),
        stats.invgamma((d0 + spare) / 2, scale=(d0 * typical + squares) / 2),
    )


@pytest.mark.parametrize(
    ("n", "sd", "expected"),
    [
        (0, None, [1, 2, 1e16]),
        (1, None, [1.66666667, 1.76383421, 13.5]),
        (2, 2**0.5, [2.55915056, 1.44405958, 6.375]),
        (10, 0, [3.22222222, 1.01835015, 4]),
        (10, 10**0.5, [3.45333742, 1.01234214, 14]),
    ],
)
def test_known_posteriors(n, sd, expected):
    table = pl.DataFrame({"sd": [sd]}, {"sd": pl.Float64})
    found = one(table, pb.posterior_from_stats(PRIOR, n=n, mean=4, sd="sd"))
    assert list(found) == ["n", *SUMMARY, *T_FIELDS]
    close([found[name] for name in T_FIELDS[:2]], expected[:2], rtol=1e-8)
    close(found["df"], expected[2], rtol=0 if n else 0.02)
    close([found[name] for name in SUMMARY], described(stats.t(expected[2], *expected[:2])), 1e-7)


@pytest.mark.parametrize(("n", "expected"), [(0, 1), (1, 5 / 3)])
def test_one_row_or_none_needs_no_sd(n, expected):
    close(pl.select(pb.posterior_from_stats(PRIOR, n=n, mean=4)).item()["mean"], expected)


def test_a_known_prior():
    n = np.array([4, 6, 5, 8, 1, 10])
    sd = np.sqrt(np.array([3, 20, 1.6, 112, 0, 4.5]) / np.maximum(n - 1, 1))
    table = {"g": range(6), "n": n, "mean": [1, 3.5, 2, 6, 9, 0.5], "sd": sd}
    found = pb.learn_prior(table, "mean", by="g", n="n", sd="sd")
    expected = pb.Normal(
        3.443243, 13.77478**0.5, sigma=1.047455, sigma_df=1.716445, skew=4, growth=0
    )
    assert found.parameters == pytest.approx(expected.parameters, rel=1e-5)


@pytest.mark.parametrize("columns", [(), ("x", "z")])
def test_weighted_rows_follow_the_formulas(columns):
    rows, formula = DF.filter(g=20), " + ".join(["y ~ 1", *columns])
    marginals, noise = dense(design(rows, *columns), *rows["y", "w"].to_numpy().T, PRIOR)
    fit = pb.lmb(formula, rows, PRIOR, weights="w")
    close(values(fit.summary()), described(marginals))
    close(values(fit.dispersion())[0], described(noise))
    close(np.diag(fit.vcov()), marginals.var())
    close(fit.tail_probabilities(0.5)["prob_below"], marginals.cdf(0.5), rtol=1e-7)
    listed = rows.select(pb.coefficients(formula, PRIOR, weights="w")).item()
    close(values(listed.struct.unnest()), described(marginals))
    draws = fit.sample(100_000, seed=1)
    assert stats.kstest(draws["(sigma)"] ** 2, noise.cdf).pvalue > 0.001
    assert stats.kstest(marginals.cdf(draws[fit.terms].to_numpy())[:, -1], "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"weights": "w", "counts": "k"}], ids=str
)
@pytest.mark.parametrize("shift", [0, 1e7])
def test_an_expression_agrees_with_a_fit(options, shift):
    """With a shift, the groups lie too far apart for their squares to be summed in one pass."""
    frame = DF.with_columns(pl.col("y") + shift * pl.col("g"))
    prior = pb.learn_prior(frame, "y", by="g", **options)
    assert prior.sigma_df < 10
    found = by_group(pb.posterior("y", prior, **options), frame)
    fit = pb.lmb("y ~ 1", frame, prior, by="g", **options)
    same(found.select(SUMMARY), fit.summary().select(SUMMARY), rtol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_equal_weighted_rows_say_nothing_of_their_noise(engine):
    rows = pl.DataFrame({"g": np.repeat(range(50), 7), "w": np.linspace(0.3, 3, 350)})
    rows = rows.with_columns(y=pl.col("g") * 37.1)
    prior = dataclasses.replace(PRIOR, sd=1000)
    query = rows.lazy().group_by("g").agg(pb.posterior("y", prior, weights="w")).sort("g")
    fit = pb.lmb("y ~ 1", rows, prior, by="g", weights="w")
    close(values(query.collect(engine=engine).unnest("y")), values(fit.summary()), 1e-6, 1e-9)


def test_a_table_gives_the_prior_and_posteriors_of_its_rows():
    of_rows = pb.learn_prior(DF, "y", by="g")
    of_table = pb.learn_prior(TABLE, "m", by="g", n="n", sd="s")
    assert of_table.parameters == pytest.approx(of_rows.parameters, rel=1e-6)
    expected = by_group(pb.posterior("y", of_table))
    for sd in ("s", None):
        found = TABLE.select(pb.posterior_from_stats(of_table, n="n", mean="m", sd=sd))
        same(found.unnest("posterior"), expected)


def test_parameters_may_be_columns():
    frame = DF.with_columns(**PRIOR.parameters)
    prior = pb.Normal(**{name: name for name in PRIOR.parameters})
    for call in (
        lambda own: pb.posterior("y", own),
        lambda own: pb.posterior("y", own, weights="w"),
        lambda own: pb.coefficients("y ~ x", own).list.last(),
    ):
        same(by_group(call(prior), frame), by_group(call(PRIOR)))
    with pytest.raises(TypeError, match="sigma must be given in numbers"):
        pb.lmb("y ~ 1", frame, dataclasses.replace(PRIOR, sigma="sigma"))


def test_skew_and_growth_default_to_zero():
    plain = pb.Normal(1, 2, sigma=2, sigma_df=6)
    zeros = dataclasses.replace(plain, skew=0, growth=0)
    assert repr(plain) == "Normal(mean=1, sd=2, sigma=2, sigma_df=6)"
    same(by_group(pb.posterior("y", plain)), by_group(pb.posterior("y", zeros)))
    same(pb.lmb("y ~ x", DF, plain).summary(), pb.lmb("y ~ x", DF, zeros).summary())


def test_questions_use_the_t_marginal():
    arms = DF.filter(pl.col("g") < 2).group_by("g").agg(pb.posterior("y", PRIOR)).sort("g")
    first, second = (stats.t(own["df"], own["location"], own["scale"]) for own in arms["y"])
    close(arms.select(pb.quantile("y", 0.2))["y"], [first.ppf(0.2), second.ppf(0.2)])
    close(pb.compare(arms, "y", arm="g")["prob_best"][0], first.expect(second.cdf), rtol=1e-6)
    assert stats.kstest(pb.sample(arms[:1], "y", 4000, seed=1)["y"], first.cdf).pvalue > 0.001
    assert pb.plot_arms(arms, "y", arm="g").to_dict()


def test_a_fit_updates_saves_and_pickles(tmp_path):
    prior = pb.learn_prior(DF, "y ~ x", by="g")
    whole = pb.lmb("y ~ x", DF, prior, by="g")
    whole.save(tmp_path / "fit.parquet")
    updated = pb.lmb("y ~ x", DF[:50], prior, by="g").update(DF[50:])
    for fit in (updated, pb.load(tmp_path / "fit.parquet"), pickle.loads(pickle.dumps(whole))):
        assert fit.prior == prior
        same(fit.summary(), whole.summary())
        same(fit.dispersion(), whole.dispersion())
    assert "sigma_df=" in repr(whole)


def test_an_unseen_group_and_the_checks_use_the_prior():
    fit = pb.lmb("y ~ 1", DF, PRIOR, by="g")
    expected = described(stats.norm(1, 2))
    close(values(fit.predict({"g": [-1]}))[0], expected)
    close(fit.prior_check()["prior_lower", "prior_upper"].row(0), expected[2:])
    single = pb.lmb("y ~ x", DF[:30], PRIOR)
    assert pb.plot_prior_posterior(single).to_dict()
    assert pb.plot_predictive_check(single, DF[:30], seed=1).to_dict()


def test_new_observations_are_covered_in_quiet_and_noisy_groups():
    rng, g = np.random.default_rng(0), np.tile(np.arange(2000), 21)
    sigma, truth = np.sort(rng.lognormal(0, 0.8, 2000)), rng.normal(size=2000)
    frame = pl.DataFrame({"g": g, "y": rng.normal(truth[g], sigma[g])})
    old, new = frame[:30_000], frame[30_000:].sort("g")
    fit = pb.lmb("y ~ 1", old, pb.learn_prior(old, "y", by="g"), by="g")
    ends = fit.predict(new, interval="observation")
    covered = new["y"].is_between(ends["lower"], ends["upper"]).to_numpy().reshape(5, -1).mean(1)
    assert 0.92 < covered.min() <= covered.max() < 0.99


@pytest.mark.parametrize("options", [{"noise": "shared"}, {"sigma": 2}, {"se": "w"}], ids=str)
def test_shared_or_known_noise_has_no_degrees_of_freedom(options):
    assert list(pb.learn_prior(DF, "y", by="g", **options).parameters) == ["mean", "sd", "sigma"]


def test_a_standard_error_makes_the_noise_known():
    found, expected = (
        TABLE.select(pb.posterior_from_stats(prior, mean="m", se="s")).unnest("posterior")
        for prior in (dataclasses.replace(PRIOR, growth=0), pb.Normal(1, 2, sigma=1))
    )
    same(found, expected)


def test_forty_terms_are_learned():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(100), 60)
    x = rng.normal(size=(6000, 40))
    slopes = rng.normal(5, 2, 100)
    y = rng.normal(x[:, 0] * slopes[g], rng.lognormal(0, 0.5, 100)[g])
    frame = pl.DataFrame(x).with_columns(g=g, y=y)
    prior = pb.learn_prior(frame, "y ~ 0 + .", by="g")
    spreads = np.sqrt(np.diag(prior.cov))
    close([prior.mean["column_0"], spreads[0]], [slopes.mean(), slopes.std()], rtol=0.05)
    assert spreads[1:].max() < 0.3
    with pytest.raises(ValueError, match=r"41 terms.*up to 40"):
        pb.learn_prior(frame, "y ~ .", by="g")


def of_table():
    return pb.learn_prior(TABLE, "m", by="g", n="n", sd="s")


REFUSALS = [
    (lambda: pb.Normal(0, 1, sigma=1, sigma_df=0), "sigma_df must be positive"),
    (lambda: pb.Normal(0, 1, sigma=1, skew=1), "need sigma_df"),
    (lambda: dataclasses.replace(PRIOR, growth=1), "growth must be at least 0 and below 1"),
    (lambda: pb.learn_prior(DF, "y", by="g", noise="own"), "noise must be 'group' or 'shared'"),
    (lambda: pb.posterior_from_stats(PRIOR, n="n", mean="m"), 'sd= is needed.*noise="shared"'),
    (lambda: pb.posterior_from_stats(of_table(), n="n", mean="other"), "sd= is needed"),
    (lambda: pb.posterior_from_stats(PRIOR, mean="m", se="s"), "give n= and sd="),
    (lambda: pb.posterior("m", of_table(), weights="n"), "Give the table to posterior_from"),
    (lambda: pb.lmb("m ~ 1", TABLE, of_table(), counts="n"), "Give the table to posterior_from"),
    (
        lambda: pb.posterior_from_stats(
            pb.learn_prior(DF, "y", by="g", weights="w"), n="w", mean="m", sd="s"
        ),
        "from weighted rows",
    ),
]


@pytest.mark.parametrize(("use", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_what_would_be_wrong_is_refused(use, message):
    with pytest.raises(ValueError, match=message):
        use()


def test_a_column_outside_its_domain_is_named():
    with pytest.raises(pl.exceptions.ComputeError, match=r"growth.*'bad'"):
        by_group(
            pb.posterior("y", dataclasses.replace(PRIOR, growth="bad")), DF.with_columns(bad=2)
        )
