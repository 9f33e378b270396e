"""What a GLM answers about rows and models, against brute force."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from glm_oracle import (
    FAMILIES,
    assert_accurate,
    brute_force,
    frame_of,
    log_likelihood,
    mean_response,
    responses,
)
from scipy import stats
from support import values

SD = 2


class Case:
    def __init__(self, family, link, rows):
        rng = np.random.default_rng(rows)
        self.family, self.link = family, link
        self.trials = 12 if family == "binomial" else 1
        self.x = np.c_[np.ones(rows), rng.normal(size=rows), np.arange(rows) % 2]
        level = -0.3 if family == "binomial" else 2
        self.y = responses(rng, family, link, self.x @ [level, 0.4, 0.5], 0.2, self.trials)
        self.data = frame_of(self.x, self.y).with_columns(of=self.trials, arm=pl.col("x2") == 1)
        options = {"trials": "of"} if family == "binomial" else {}
        prior = pb.Normal(0, SD)
        self.fit = pb.glmb("y ~ x1 + arm", self.data, prior, family=family, link=link, **options)
        self.truth = self.posterior(slice(None))

    def posterior(self, rows):
        x, y = self.x[rows], self.y[rows]
        return brute_force(self.family, self.link, x, y, SD, trials=self.trials, power=13)

    def log_likelihoods(self, beta, phi):
        eta = beta @ self.x.T
        return log_likelihood(self.family, self.link, self.y, eta, phi[:, None], self.trials)

    def observations(self, truth, row):
        rng = np.random.default_rng(0)
        picks = rng.choice(len(truth.weights), 100_000, p=truth.weights)
        eta = truth.beta[picks] @ self.x[row]
        return responses(rng, self.family, self.link, eta, truth.phi[picks], self.trials)

    def assert_interval(self, found, draws):
        """A whole quantile may be either of two where the probability barely reaches its level."""
        for end, probability in ((found["lower"], 0.025), (found["upper"], 0.975)):
            assert np.mean(draws < end) - 0.004 < probability < np.mean(draws <= end) + 0.004


@pytest.fixture(
    scope="module",
    params=[(*own, 15) for own in FAMILIES] + [(*FAMILIES[index], 300) for index in (0, 3, 5)],
    ids=str,
)
def case(request):
    return Case(*request.param)


def test_predictions_on_both_scales(case):
    eta, first = case.truth.beta @ case.x[0], case.data.head(1)
    assert_accurate(case.fit.predict(first, scale="link"), case.truth.summary(eta))
    assert_accurate(case.fit.predict(first), case.truth.summary(mean_response(case.link, eta)))


def test_new_observations(case):
    first, draws = case.data.head(1), case.observations(case.truth, 0)
    found = case.fit.predict(first, interval="observation").row(0, named=True)
    assert found["mean"] == pytest.approx(draws.mean(), abs=0.03 * draws.std())
    assert found["sd"] == pytest.approx(draws.std(), rel=0.03)
    case.assert_interval(found, draws)
    assert stats.ks_2samp(case.fit.simulate(first, 4000, seed=1)[:, 0], draws).pvalue > 0.001


def test_dic_and_scores(case):
    truth, kept = case.truth, case.truth.weights > 1e-15
    weights, logs = truth.weights[kept], case.log_likelihoods(truth.beta[kept], truth.phi[kept])
    means = (truth.weights @ truth.beta)[None], np.array([truth.weights @ truth.phi])
    deviance, at_means = -2 * weights @ logs.sum(axis=1), -2 * case.log_likelihoods(*means).sum()
    found = case.fit.criteria().row(0, named=True)
    assert found["pd"] == pytest.approx(deviance - at_means, abs=0.1)
    assert found["dic"] == pytest.approx(2 * deviance - at_means, abs=0.2)
    expected = np.log(weights @ np.exp(logs)).mean()
    assert case.fit.score(case.data)["log_score"].item() == pytest.approx(expected, abs=0.01)


def test_loo_is_a_refit_without_the_row(case):
    found = case.fit.loo(case.data)
    assert not found["log_density"].has_nulls()
    for row in (found["log_density"].arg_min(), found["log_density"].arg_max()):
        truth = case.posterior(np.arange(len(case.y)) != row)
        logs = np.nan_to_num(case.log_likelihoods(truth.beta, truth.phi)[:, row], nan=-np.inf)
        own, draws = found.row(row, named=True), case.observations(truth, row)
        assert own["log_density"] == pytest.approx(np.log(truth.weights @ np.exp(logs)), abs=0.05)
        assert own["mean"] == pytest.approx(draws.mean(), abs=0.03 * draws.std())
        case.assert_interval(own, draws)


def test_marginal_means(case):
    beta = case.truth.beta * (case.truth.weights > 1e-15)[:, None]
    without, with_ = (
        mean_response(case.link, beta[:, :2] @ case.x[:, :2].T + arm * beta[:, 2:]).mean(axis=1)
        for arm in (0, 1)
    )
    found = case.fit.marginal_means(case.data, "arm")
    assert_accurate(found, [case.truth.summary(without), case.truth.summary(with_)])
    found = case.fit.marginal_means(case.data, "arm", control=False).filter("arm")
    assert_accurate(found, case.truth.summary(with_ - without))


def test_deviance_residuals_and_pearsons_dispersion(case):
    import statsmodels.api as sm

    phi = case.fit.dispersion()["mean"].item()
    family = {
        "binomial": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(sm.families.links.Log()),
        "negative_binomial": sm.families.NegativeBinomial(alpha=phi),
    }[case.family]
    mean, share = case.fit.predict(case.data)["mean"].to_numpy(), case.y / case.trials
    expected = family.resid_dev(share, mean, var_weights=case.trials)
    np.testing.assert_allclose(case.fit.residuals(case.data), expected, atol=1e-6)

    criteria = case.fit.criteria()
    assert ("pearson_dispersion" in criteria) == (case.family in ("binomial", "poisson"))
    if "pearson_dispersion" in criteria:
        mean = mean_response(case.link, case.x @ case.fit.summary()["mean"].to_numpy())
        squares = case.trials * (share - mean) ** 2 / family.variance(mean)
        expected = squares.sum() / (len(share) - 3)
        assert criteria["pearson_dispersion"].item() == pytest.approx(expected)
        assert f"Pearson dispersion: {expected:.3g}" in repr(case.fit)


def test_tails_covariance_and_posterior_column(case):
    truth, summary = case.truth, case.fit.summary()
    expected = np.cov(truth.beta.T, aweights=truth.weights, ddof=0)
    sds = np.sqrt(np.diag(expected))
    assert np.abs((case.fit.vcov() - expected) / np.outer(sds, sds)).max() < 0.04
    points = truth.weights @ truth.beta + sds
    found = case.fit.tail_probabilities(points)["prob_below"]
    np.testing.assert_allclose(found, truth.weights @ (truth.beta < points), atol=0.01)
    column = case.fit.posterior("x1")
    np.testing.assert_allclose(values(column.unnest("posterior")), values(summary)[1:2])
    median = column.select(pb.quantile("posterior", 0.5)).item()
    assert truth.weights @ (truth.beta[:, 1] < median) == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize(("family", "trials"), [("poisson", None), ("binomial", "of")])
def test_a_quasi_observation_has_the_stated_variance(family, trials):
    data = pl.DataFrame({"y": [20], "of": [50], "times": [1e6]})
    fit = pb.glmb("y ~ 1", data, family=family, trials=trials, counts="times", dispersion=4)
    variance = 4 * (12 if trials else 20)
    found, draws = fit.predict(data, interval="observation"), fit.simulate(data, 20_000, seed=0)
    assert found["sd"].item() ** 2 == pytest.approx(variance, rel=0.01)
    assert draws.var() == pytest.approx(variance, rel=0.05)
    ends = values(found, ["lower", "upper"])[0]
    np.testing.assert_allclose(ends, np.quantile(draws, [0.025, 0.975]), atol=1)
    assert fit.criteria()["log_evidence"].item() is None
