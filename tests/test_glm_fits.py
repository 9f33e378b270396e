"""A GLM's arguments, groups, default prior and files."""

import pickle

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from glm_oracle import assert_accurate
from polars.testing import assert_frame_equal
from scipy import special
from support import values

PRIOR = pb.Normal(0, 2)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, of = rng.normal(3, 2, 90), rng.integers(1, 6, 90)
    columns = {"x": x, "of": of, "wins": rng.binomial(of, special.expit(0.4 * x - 1))}
    texts = {"f": rng.choice(["a", "b", "c"], 90), "key": rng.choice(["u", "v", "w"], 90)}
    return pl.DataFrame(columns | texts | {"size": rng.gamma(3, 2, 90)})


def binomial(data, formula="wins ~ x + f", prior=PRIOR, **options):
    return pb.glmb(formula, data, prior, family="binomial", **{"trials": "of"} | options)


def assert_same(ours, theirs, tolerance=1e-4):
    assert_frame_equal(ours, theirs, rel_tol=tolerance, abs_tol=tolerance)


def test_every_way_to_write_a_binomial(data):
    expected = binomial(data).summary().drop("n")
    paired = binomial(data, "cbind(wins, of - wins) ~ x + f", trials=None)
    assert_same(paired.summary().drop("n"), expected)
    counted = pl.concat(
        data.with_columns(won=won, times=times)
        for won, times in ((True, "wins"), (False, pl.col("of") - pl.col("wins")))
    )
    fit = binomial(counted, "won ~ x + f", trials=None, counts="times")
    assert_same(fit.summary().drop("n"), expected)
    assert fit.n == data["of"].sum()
    assert_same(binomial(data.to_pandas()).summary().drop("n"), expected)
    assert_same(binomial(data.lazy()).summary().drop("n"), expected)


def test_exposure_is_a_log_offset(data):
    ours = pb.glmb("wins ~ x", data, family="poisson", exposure="size")
    theirs = pb.glmb("wins ~ x + offset(log(size))", data, family="poisson")
    assert_same(ours.summary(), theirs.summary())
    means = ours.predict({"x": [1, 1], "size": [1, 10]})["mean"]
    assert means[1] == pytest.approx(10 * means[0])


def test_the_default_prior(data):
    prior = binomial(data, prior=None, by="key").prior
    x = data.select(1, "x", b=pl.col("f") == "b", c=pl.col("f") == "c").to_numpy().astype(float)
    mean, covariance, centre = np.array([*prior.mean.values()]), np.array(prior.cov), x.mean(axis=0)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance))[1:], [2.5 / x[:, 1].std(), 2.5, 2.5])
    assert centre @ mean == pytest.approx(special.logit(data["wins"].sum() / data["of"].sum()))
    np.testing.assert_allclose(covariance @ centre, [2.5**2, 0, 0, 0], atol=1e-9)
    assert not mean[1:].any()
    assert_same(binomial(data, prior=prior).summary(), binomial(data, prior=None).summary())


def test_the_default_prior_finds_the_level_without_an_intercept(data):
    large = data.with_columns(pl.col("size") * 1e9)
    prior = pb.glmb("size ~ 0 + f", large, family="gamma").prior
    np.testing.assert_allclose([*prior.mean.values()], np.log(large["size"].mean()))
    zeros = pb.glmb("y ~ 1", {"y": [0] * 10}, family="poisson")
    assert zeros.prior.mean["(Intercept)"] == pytest.approx(np.log(0.05))


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_a_group_is_fitted_and_sampled_as_if_alone(data, family):
    def fit(rows):
        trials = "of" if family == "binomial" else None
        return pb.glmb("wins ~ x", rows, PRIOR, family=family, trials=trials, by="key")

    together, alone = fit(data), fit(data.filter(key="v"))
    assert_frame_equal(together.summary().filter(key="v"), alone.summary(), check_exact=True)
    assert_frame_equal(together.sample(40, seed=1).filter(key="v"), alone.sample(40, seed=1))
    assert ("(sigma)" in alone.sample(1)) == (family == "negative_binomial")


def test_groups_without_an_answer(data):
    odd = {"key": ["empty", "nan", None], "x": [None, np.nan, 1.0], "wins": 1, "of": 1}
    rows = pl.concat([data, pl.DataFrame(odd)], how="diagonal_relaxed")
    fit = binomial(rows, "wins ~ x", by="key")
    assert dict(fit.status().rows()) == dict.fromkeys([None, "empty", *"uvw"], "ok") | {
        "nan": "not finite"
    }
    summary = fit.summary()
    assert summary.filter(key="nan")["mean"].is_nan().all()
    np.testing.assert_allclose(
        values(summary.filter(key="empty")), [[0, 2, -3.92, 3.92]] * 2, atol=1e-3
    )
    new = fit.predict({"key": ["unseen", "u", "u", "nan"], "x": [0, None, np.inf, 0]})["mean"]
    assert new[0] == pytest.approx(0.5)
    assert new[1] is None
    assert new[2:].is_nan().all()
    assert np.isfinite(binomial(rows, "wins ~ x", None, by="key").prior.cov).all()
    with pytest.raises(ValueError, match="the term 'x' holds NaN"):
        binomial(rows, "wins ~ x")


def test_a_gamma_fit_that_is_exact_has_only_estimates():
    fit = pb.glmb("y ~ 1", {"y": [2.0] * 5}, family="gamma")
    assert fit.status().item() == "exact fit"
    assert fit.summary().row(0)[2:] == (pytest.approx(np.log(2)), None, None, None)
    assert fit.predict({"y": [1]}).row(0) == (pytest.approx(2), None, None, None)


def test_update_merge_and_discount(data):
    first, second, whole = data.head(50), data.tail(40), binomial(data, by="key")
    fit = binomial(first, by="key")
    assert_same(fit.update(second).summary(), whole.summary())
    assert_same(fit.merge(binomial(second, by="key")).summary(), whole.summary())
    aged = pl.concat([first.with_columns(times=0.5), second.with_columns(times=1.0)])
    expected = binomial(aged, by="key", counts="times").summary()
    assert_same(fit.update(second, discount=0.5).summary(), expected)
    with pytest.raises(ValueError, match="differ in link"):
        fit.merge(binomial(second, by="key", link="probit"))


@pytest.mark.parametrize("by", [None, "key"])
def test_a_fit_survives_a_file_and_a_pickle(data, by, tmp_path):
    from polars_bayes.results.loading import load

    fit = pb.glmb("wins ~ x + f", data, family="poisson", exposure="size", dispersion=2, by=by)
    fit.save(tmp_path / "fit.parquet")
    for copy in (load(tmp_path / "fit.parquet"), pickle.loads(pickle.dumps(fit))):
        assert (copy.prior, copy.family, copy.n) == (fit.prior, "poisson", 90)
        assert_frame_equal(copy.summary(), fit.summary(), check_exact=True)
        assert_frame_equal(copy.update(data).summary(), fit.update(data).summary())


def test_equal_rows_are_kept_once(data, tmp_path):
    many = data.select("f", "key", won=pl.col("wins") > 1).sample(
        300_000, with_replacement=True, seed=0
    )
    fit = pb.glmb("won ~ f", many, family="binomial", by="key")
    fit.save(tmp_path / "fit.parquet")
    assert pl.read_parquet(tmp_path / "fit.parquet").height == 18
    counted = many.group_by(pl.all()).len()
    assert_same(
        fit.summary(),
        pb.glmb("won ~ f", counted, family="binomial", by="key", counts="len").summary(),
    )


def test_names_are_never_patterns(data):
    renamed = data.rename({"x": "^x.*$", "of": "*", "key": ""})
    found = binomial(renamed, "wins ~ `^x.*$`", trials="*", by="")
    np.testing.assert_array_equal(
        values(found.summary()), values(binomial(data, "wins ~ x", by="key").summary())
    )


def test_fits_of_different_families_are_compared(data):
    fits = {
        name: pb.glmb("wins ~ x", data, family=name) for name in ("poisson", "negative_binomial")
    }
    assert pb.compare_fits(fits)["probability"].sum() == pytest.approx(1)
    assert fits["negative_binomial"].to_xarray(10, seed=0)["sigma"].shape == (4, 10)
    for chart in (pb.plot_coefficients, pb.plot_prior_posterior):
        assert chart(fits["poisson"]).to_dict()
    assert pb.plot_predictive_check(fits["poisson"], data, seed=0).to_dict()


def test_rglmb_draws_as_glmb_does(data):
    x = data.select(1.0, "x").to_numpy()
    draws = pb.rglmb(
        x, data["wins"], pb.dNormal(0, 4), 500, family="binomial", trials=data["of"], seed=3
    )
    np.testing.assert_allclose(draws, binomial(data, "wins ~ x").sample(500, seed=3), atol=1e-6)
    with pytest.raises(ValueError, match="y holds NaN"):
        pb.rglmb(x, np.full(90, np.nan), PRIOR, 1, family="poisson")


def test_the_dispersion_of_dnormal_is_the_glms(data):
    ours = pb.glmb("size ~ x", data, pb.dNormal(0, 4, 0.25), family="gamma")
    assert_same(
        ours.summary(), pb.glmb("size ~ x", data, PRIOR, family="gamma", dispersion=0.25).summary()
    )
    assert ours.dispersion().row(0) == (0.25, 0, 0.25, 0.25)
    with pytest.raises(TypeError, match="needs sigma="):
        pb.lmb("size ~ x", data, PRIOR)
    with pytest.raises(TypeError, match="needs sigma="):
        pb.posterior("size", PRIOR)


def test_prior_setup_widens_the_classical_covariance(data):
    import statsmodels.api as sm

    x, y = data.select(1.0, "x").to_numpy(), data["wins"].to_numpy()
    classical = sm.GLM(y, x, sm.families.Poisson()).fit(tol=1e-12)
    setup = pb.prior_setup("wins ~ x", data, family="poisson")
    np.testing.assert_allclose(setup.mu, [np.log(y.mean()), 0])
    np.testing.assert_allclose(setup.Sigma, 99 * classical.cov_params(), rtol=1e-4)
    np.testing.assert_allclose(
        setup.coefficients, 0.99 * classical.params + 0.01 * setup.mu, atol=1e-5
    )
    fit = pb.glmb(
        "wins ~ x", data, pb.dNormal(setup.mu, setup.Sigma, setup.dispersion), family="poisson"
    )
    assert_accurate(
        fit.summary(),
        values(
            pb.glmb(
                "wins ~ x", data, pb.Normal(setup.mu, cov=setup.Sigma), family="poisson"
            ).summary()
        ),
    )
    with pytest.raises(ValueError, match="separated"):
        pb.prior_setup("I(x > 3) ~ x", data, family="binomial")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("wins ~ x", {"family": "binomial"}, "response 'wins' must be 0 or 1 .*trials"),
        (
            "of ~ x",
            {"family": "binomial", "trials": "wins"},
            "response 'of' must be at most .*wins",
        ),
        ("size ~ x", {"family": "poisson"}, "response 'size' must be a whole number"),
        ("I(-of) ~ x", {"family": "negative_binomial"}, "zero or more, got -"),
        ("wins ~ x", {"family": "gamma"}, "response 'wins' must be positive, got 0"),
        ("of ~ x", {"family": "poisson", "exposure": "wins"}, "0 where there is no .*wins"),
        ("of ~ x", {"family": "poisson", "exposure": "x"}, "'x'.* must be zero or more"),
        ("of ~ x", {"family": "poisson", "counts": "x"}, "'x'.* must be zero or more"),
        ("f ~ x", {"family": "binomial"}, r'choose which value is the success: write I\(f == "'),
        ("cbind(wins, -of) ~ x", {"family": "binomial"}, "must be a whole number"),
        ("cbind(wins, of) ~ x", {"family": "poisson"}, "successes and the failures"),
        ("cbind(wins, of) ~ x", {"family": "binomial", "trials": "of"}, "leave out trials"),
        ("wins ~ x", {"family": "poisson", "trials": "of"}, "use exposure="),
        ("wins ~ x", {"family": "binomial", "exposure": "of"}, "use trials="),
        ("wins ~ x", {"family": "gaussian"}, r"use lmb\(\)"),
        ("wins ~ x", {"family": "poisson", "link": "logit"}, "link must be log"),
        ("wins ~ x", {"family": "poisson", "dispersion": 0}, "dispersion must be positive"),
        ("wins ~ x", {"family": "poisson", "prior": pb.Flat()}, "prior must be Normal"),
        ("wins ~ x", {"family": "poisson", "prior": pb.Normal([0, 0, 0], 1)}, "prior's mean"),
        ("wins ~ x + (1 | f)", {"family": "poisson"}, "glmerb"),
    ],
)
def test_refusals(data, formula, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pb.glmb(formula, data, **options)


def test_a_slow_fit_shows_its_progress(monkeypatch):
    from polars_bayes._data import progress
    from polars_bayes.results.glm import solving

    rows = {"key": np.arange(200), "y": np.arange(200) % 5}
    expected = pb.glmb("y ~ 1", rows, family="poisson", by="key").summary()
    for module in (progress, solving):
        monkeypatch.setattr(module, "PROGRESS_DELAY", 0)
    counts = []
    monkeypatch.setattr(
        progress, "_progress_bar", lambda: lambda **own: Bar(counts, own["initial"])
    )
    assert_frame_equal(pb.glmb("y ~ 1", rows, family="poisson", by="key").summary(), expected)
    assert sum(counts) == 200


class Bar:
    def __init__(self, counts, initial):
        self.update, self.close = counts.append, lambda: None
        counts.append(initial)
