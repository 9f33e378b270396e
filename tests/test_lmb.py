"""Ungrouped fits against the reference figures, statsmodels and dense formulas."""

import math

import arviz
import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, stats
from support import (
    SUMMARY,
    cases,
    close,
    dataset,
    dense_posterior,
    described,
    design,
    regression_frame,
    same,
    values,
)

KNOWN = pb.Normal([1, 0, -1], cov=[[4, 1, 0], [1, 2, 0.5], [0, 0.5, 1]], sigma=1.3)
CONJUGATE = pb.NormalGamma(KNOWN.mean, cov=KNOWN.cov, shape=3, rate=2)
INDEPENDENT = pb.IndependentNormalGamma(KNOWN.mean, cov=KNOWN.cov, shape=3, rate=2)
FIXED = pb.dGamma(3, 2, [1, 0.5, -1])


def reference_prior(case):
    arguments = dict(case["prior"])
    kind = arguments.pop("kind")
    if kind == "dNormal_Gamma":
        arguments["Sigma_0"] = arguments.pop("Sigma")
    return getattr(pb, kind)(**arguments)


@pytest.mark.parametrize("case", cases("lmb"), ids=lambda case: case["name"])
def test_reference_cases(case):
    fit = pb.lmb(case["formula"], dataset(case["data"]), reference_prior(case), **case["options"])
    assert [term.replace("[", "").replace("]", "") for term in fit.terms] == case["r_terms"]
    found = fit.summary().to_dict() | fit.criteria().to_dict() | {"cov": fit.vcov()}
    found["prediction_mean"] = fit.predict(pl.DataFrame(case["new_rows"]))["mean"]
    for name, expected in case["expected"].items():
        if name == "dispersion":
            # The figures from quadrature are good to 5e-8; the next test holds ours to 1e-10.
            accuracy = 1e-7 if isinstance(fit.prior, pb.IndependentNormalGamma) else 1e-8
            assert fit.dispersion().row(0, named=True) == pytest.approx(expected, rel=accuracy)
        else:
            close(found[name], expected, rtol=1e-8, atol=1e-14)


def test_the_independent_priors_dispersion_interval_by_adaptive_quadrature():
    plants, cov = dataset("PlantGrowth"), np.diag([1, 0.25, 0.25])
    fit = pb.lmb("weight ~ group", plants, pb.dIndependent_Normal_Gamma([5, 0, 0], cov, 3, 1))
    x = design(plants.to_dummies("group"), "group_trt1", "group_trt2")

    def joint(variance):
        marginal = stats.multivariate_normal(np.full(30, 5), x @ cov @ x.T + variance * np.eye(30))
        return marginal.pdf(plants["weight"]) * stats.invgamma(3, scale=1).pdf(variance)

    ends = [0.02, *fit.dispersion().row(0)[2:], 30]
    masses = [integrate.quad(joint, *ends[i : i + 2], epsabs=0, epsrel=1e-12)[0] for i in range(3)]
    close(np.divide(masses, sum(masses)), [0.025, 0.95, 0.025], rtol=1e-10)


PIECES = {
    "x": "x",
    "log(z)": "np.log(z)",
    "I(x^2)": "I(x**2)",
    "f": "f",
    "f * z": "f * z",
    "x:w": "x:w",
    "factor(g)": "C(g)",
    "f * factor(g)": "f * C(g)",
    "f / sqrt(w)": "f / np.sqrt(w)",
    "scale(exp(w))": "np.exp(w)",
    "poly(abs(x - z), 2)": "np.abs(x - z) + I(np.abs(x - z)**2)",
}


@pytest.mark.parametrize("seed", range(30))
def test_flat_reproduces_statsmodels_on_random_formulas(seed):
    rng = np.random.default_rng(seed)
    chosen = rng.choice(list(PIECES), rng.integers(1, 5), replace=False)
    df, new = regression_frame(int(rng.choice([150, 20_000])), 3, seed), regression_frame(40, 3, 99)
    weights = "w" if seed % 2 else None
    fit = pb.lmb("y ~ " + " + ".join(chosen), df, weights=weights)
    formula = "y ~ " + " + ".join(PIECES[piece] for piece in chosen)
    truth = smf.wls(formula, df.to_pandas(), weights=df["w"].to_numpy() if weights else 1.0).fit()
    assert len(fit.terms) == len(truth.params)
    if not any(piece.startswith(("scale", "poly")) for piece in chosen):
        ours = values(fit.summary(0.9).sort("mean"), ["mean", "lower", "upper"])
        theirs = np.column_stack([truth.params, truth.conf_int(0.1)])
        close(ours, theirs[np.argsort(theirs[:, 0])], rtol=1e-7, atol=1e-9)
    expected = truth.get_prediction(
        new.to_pandas(), weights=new["w"].to_numpy() if weights else np.ones(40)
    ).summary_frame()
    close(
        values(fit.predict(new), ["mean", "lower", "upper"]),
        expected[["mean", "mean_ci_lower", "mean_ci_upper"]],
        atol=1e-9,
    )
    close(
        values(fit.predict(new, interval="observation"), ["lower", "upper"]),
        expected[["obs_ci_lower", "obs_ci_upper"]],
        atol=1e-9,
    )


@pytest.mark.parametrize("prior", [KNOWN, CONJUGATE], ids=repr)
@pytest.mark.parametrize("rows", [0, 1, 2, 3, 4, 30_000])
def test_any_number_of_rows_equals_the_dense_form(prior, rows):
    df = regression_frame(rows)
    truth = dense_posterior(design(df, "x", "z"), df["y"].to_numpy(), prior, df["w"].to_numpy())
    close(
        values(pb.lmb("y ~ x + z", df, prior, weights="w").summary()), described(truth), atol=1e-12
    )


def test_a_null_drops_its_row():
    df = pl.DataFrame({"x": range(1, 6), "y": [2.0, 4, None, 8, 10.1]})
    fit = pb.lmb("y ~ x", df)
    assert fit.summary()["n"].to_list() == [4, 4]
    same(fit.summary(), pb.lmb("y ~ x", df.drop_nulls()).summary())
    assert fit.predict(pl.DataFrame({"x": [1.0, None, math.inf]}))["mean"].is_nan().to_list() == [
        False,
        None,
        True,
    ]


def test_pandas_arrow_lazy_and_dict_inputs():
    df = regression_frame(50)
    for data in (df.to_pandas(), df.to_arrow(), df.to_arrow().to_reader(), df.lazy(), df.to_dict()):
        same(pb.lmb("y ~ x + f", data).summary(), pb.lmb("y ~ x + f", df).summary())


def test_options_may_be_expressions_and_offsets_add_up():
    df = regression_frame(50)
    fit = pb.lmb("y ~ x + offset(z)", df, weights=1 / pl.col("w"), offset="w")
    plain = pb.lmb("I(y - z - w) ~ x", df.with_columns(v=1 / pl.col("w")), weights="v")
    same(fit.summary(), plain.summary())
    close(fit.predict(df)["mean"], plain.predict(df)["mean"] + df["z"] + df["w"])


def marginal_likelihood(df, variance, scaled):
    x, cov = design(df, "x", "z"), np.array(KNOWN.cov) * (variance if scaled else 1)
    return stats.multivariate_normal(
        x @ KNOWN.mean, x @ cov @ x.T + np.diag(variance / df["w"])
    ).pdf(df["y"])


@pytest.mark.parametrize("prior", [KNOWN, CONJUGATE, INDEPENDENT, FIXED], ids=repr)
def test_log_evidence_is_the_marginal_likelihood(prior):
    df = regression_frame(12)

    def joint(variance):
        if prior is FIXED:
            residuals = df["y"].to_numpy() - design(df, "x", "z") @ FIXED.coefficients
            likelihood = stats.norm(0, np.sqrt(variance / df["w"])).pdf(residuals).prod()
        else:
            likelihood = marginal_likelihood(df, variance, prior is CONJUGATE)
        return likelihood * stats.invgamma(3, scale=2).pdf(variance)

    truth = (
        marginal_likelihood(df, 1.3**2, False)
        if prior is KNOWN
        else integrate.quad(joint, 0.01, 200, epsabs=0, points=[1, 5])[0]
    )
    close(
        pb.lmb("y ~ x + z", df, prior, weights="w").criteria()["log_evidence"],
        math.log(truth),
        rtol=1e-8,
    )


@pytest.mark.parametrize("prior", [pb.Flat(), KNOWN, CONJUGATE, INDEPENDENT, FIXED], ids=repr)
def test_dic_matches_its_definition_over_draws(prior):
    df = regression_frame(25)
    fit = pb.lmb("y ~ x + z", df, prior, weights="w", offset="w")
    draws = fit.sample(100_000, seed=1)
    beta, variance = (
        values(draws, fit.terms),
        draws.get_column("(sigma)", default=pl.Series([1.3])).to_numpy() ** 2,
    )
    w, y = df["w"].to_numpy(), (df["y"] - df["w"]).to_numpy()

    def deviance(beta, variance):
        return (
            25 * np.log(2 * np.pi * variance)
            - np.log(w).sum()
            + (y - beta @ design(df, "x", "z").T) ** 2 @ w / variance
        )

    mean, plugged = deviance(beta, variance).mean(), deviance(beta.mean(0), variance.mean())
    close(fit.criteria().row(0)[:2], [2 * mean - plugged, mean - plugged], rtol=0, atol=0.08)


@pytest.mark.parametrize(
    ("gap", "rows", "shape"), [(6.0, 8, 2.0), (9.2, 30, 1.0), (1.0, 1, 0.6), (3.0, 2, 1.2)]
)
def test_the_independent_prior_in_conflict_and_with_heavy_tails(gap, rows, shape):
    """Against brute force over log sigma²; the second case has two modes."""
    y = gap + 0.3 * np.sin(np.arange(rows))
    fit = pb.lmb("y ~ 1", {"y": y}, pb.IndependentNormalGamma(0, 0.8, shape=shape, rate=0.1))
    u = np.arange(-12, 300, 5e-4)
    variance, posterior_shape = np.exp(u), shape + rows / 2
    log = -(posterior_shape - 0.5) * u - (0.1 + rows * y.var() / 2) / variance
    log += stats.norm(0, np.sqrt(0.64 + variance / rows)).logpdf(y.mean())
    weight = np.exp(log - log.max()) / np.exp(log - log.max()).sum()
    conditional = 1 / (1 / 0.64 + rows / variance)
    centre = conditional * rows * y.mean() / variance
    mean, sd, lower, upper = values(fit.summary())[0]
    close([mean, sd**2], [weight @ centre, weight @ (conditional + (centre - mean) ** 2)])
    close(
        [weight @ stats.norm(centre, conditional**0.5).cdf(x) for x in (lower, upper)],
        [0.025, 0.975],
    )
    noise = fit.dispersion().row(0, named=True)
    close(noise["mean"], weight @ variance)
    close(
        noise["sd"] ** 2,
        weight @ (variance - noise["mean"]) ** 2 if posterior_shape > 2 else math.inf,
    )
    below = np.cumsum(weight) - weight / 2
    close(np.interp(np.log([noise["lower"], noise["upper"]]), u, below), [0.025, 0.975], rtol=1e-5)
    sigma = fit.sample(50_000, seed=3)["(sigma)"].to_numpy()
    assert stats.kstest(2 * np.log(sigma), lambda x: np.interp(x, u, below)).pvalue > 1e-3
    observation = fit.predict({"y": [0]}, interval="observation")["upper"][0]
    close(
        weight @ stats.norm(centre, np.sqrt(conditional + variance)).cdf(observation),
        0.975,
        rtol=1e-8,
    )


@pytest.mark.parametrize("rows", [0, 2, 3, 50, 100_000])
def test_the_independent_prior_with_a_certain_sigma_is_the_known_sigma_prior(rows):
    df = regression_frame(rows).with_columns(z=2 * pl.col("x") if rows == 50 else "z")
    certain = pb.IndependentNormalGamma(KNOWN.mean, cov=KNOWN.cov, shape=1e12, rate=1.69e12)
    same(
        pb.lmb("y ~ x + z", df, certain).summary(),
        pb.lmb("y ~ x + z", df, KNOWN).summary(),
        rtol=1e-6,
    )


def test_influence_matches_statsmodels():
    df = regression_frame(40)
    fit, truth = pb.lmb("y ~ x + f", df), smf.ols("y ~ x + f", df.to_pandas()).fit().get_influence()
    expected = [
        truth.resid,
        truth.resid_studentized_internal,
        truth.hat_matrix_diag,
        truth.cooks_distance[0],
    ]
    close(fit.influence(df).drop("fitted").to_numpy().T, expected)
    close(fit.residuals(df), truth.resid)


@pytest.mark.parametrize("prior", [KNOWN, CONJUGATE], ids=repr)
def test_influence_is_that_of_the_stacked_regression(prior):
    df = regression_frame(20)
    scale = np.sqrt(df["w"].to_numpy()) / getattr(prior, "sigma", 1)
    root = np.linalg.cholesky(np.linalg.inv(prior.cov)).T
    x = np.vstack([scale[:, None] * design(df, "x", "z"), root])
    y = np.concatenate([scale * df["y"].to_numpy(), root @ prior.mean])
    truth = smf.ols("y ~ 0 + x", {"x": x, "y": y}).fit().get_influence()
    found = pb.lmb("y ~ x + z", df, prior, weights="w").influence(df)
    close(
        values(found, ["leverage", "cooks_distance"]).T,
        [truth.hat_matrix_diag[:20], truth.cooks_distance[0][:20]],
    )


def test_contrasts_and_tails_match_statsmodels():
    df = regression_frame(40)
    fit, truth = pb.lmb("y ~ f + x", df), smf.ols("y ~ f + x", df.to_pandas()).fit()
    found, expected = fit.contrast({"f[c]": 1, "f[b]": -1}), truth.t_test([0, -1, 1, 0])
    assert found["term"].to_list() == ["- f[b] + f[c]"]
    close(values(found, ["lower", "upper"]), expected.conf_int())
    same(fit.contrast([0, -1, 1, 0]), found)
    assert fit.contrast({"slope": {"x": 1}})["term"].to_list() == ["slope"]
    close(2 * values(fit.tail_probabilities(), ["prob_below", "prob_above"]).min(1), truth.pvalues)


def test_a_prior_in_conflict_with_the_data_is_flagged():
    df = regression_frame(200)
    prior = pb.Normal([1, 0.5, 3], [2, 0.5, 0.5], sigma=1)
    fit = pb.lmb("y ~ x + z", df, prior)
    assert fit.prior_check()["conflict"].to_list() == [False, False, True]
    posterior = dense_posterior(design(df, "x", "z"), df["y"].to_numpy(), prior)
    close(
        fit.tail_probabilities()["prior_tail"],
        np.minimum(posterior.cdf(prior.mean), posterior.sf(prior.mean)),
        atol=1e-300,
    )
    with pytest.raises(ValueError, match="proper prior"):
        pb.lmb("y ~ x", df).prior_check()


def test_compare_fits():
    df, prior = regression_frame(30), pb.NormalGamma(0, 0.1, shape=2, rate=2)
    fits = [pb.lmb(formula, df, prior) for formula in ("y ~ 1", "y ~ x + z", "y ~ x + z + w")]
    table = pb.compare_fits(fits)
    assert table["model"][-1] == "y ~ 1"
    close(table["delta_dic"], table["dic"] - table["dic"][0])
    close(table["probability"], table["log_evidence"].exp() / table["log_evidence"].exp().sum())
    assert pb.compare_fits({"a": fits[0], "b": pb.lmb("y ~ x", df)})["probability"].is_null().all()
    with pytest.raises(ValueError, match="number of rows"):
        pb.compare_fits([fits[0], pb.lmb("y ~ x", df.head(20))])


def test_compare_fits_ranks_within_each_group_and_leaves_thin_ones_last():
    df = regression_frame(60, 2).vstack(regression_frame(4).with_columns(g=pl.lit(2, pl.Int64)))
    fits = {right: pb.lmb(f"y ~ {right}", df, by="g") for right in ("x + z + w", "1", "x + z")}
    each = [fit.criteria().with_columns(model=pl.lit(name)) for name, fit in fits.items()]
    expected = pl.concat(each).sort("g", "dic", nulls_last=True, maintain_order=True)
    expected = expected.with_columns(delta_dic=pl.col("dic") - pl.col("dic").min().over("g"))
    assert expected["dic"].null_count() == 2
    same(pb.compare_fits(fits).select(expected.columns), expected)


@pytest.mark.parametrize("by", [None, "g"])
def test_a_missing_response_leaves_only_the_fitted_value(by):
    df = regression_frame(30)
    fit, nan = pb.lmb("y ~ x", df, by=by), float("nan")
    new = pl.DataFrame({"g": 0, "x": [1.0, 1, None, nan, nan], "y": [None, nan, 1, 1, None]})
    table = fit.influence(new)
    kinds = [["-" if x is None else "N" if x != x else "1" for x in row] for row in table.rows()]
    assert list(map("".join, kinds)) == ["1----", "1NN1N", "-----", "NNNNN", "N----"]
    same(fit.residuals(new).to_frame(), table.select("residual"))


def test_arviz_reads_the_draws():
    fit = pb.lmb("y ~ x", regression_frame(40))
    draws = fit.to_xarray(2000, seed=1)
    assert draws["coefficients"].dims == ("chain", "draw", "term")
    table = arviz.summary(draws, round_to=6)
    assert (table["r_hat"] < 1.01).all()
    close(table["mean"][:2], fit.summary()["mean"], rtol=0, atol=0.02)
    grouped = pb.lmb("y ~ x", regression_frame(90, 3), by="g")
    close(
        grouped.to_xarray(2000, seed=1)["coefficients"].mean(["chain", "draw"]).values.ravel(),
        grouped.summary()["mean"],
        rtol=0,
        atol=0.03,
    )


def test_the_printout_is_the_model_and_a_table():
    text = repr(pb.lmb("y ~ x", regression_frame(5000, 500), pb.Normal(0, 10, sigma=1), by="g"))
    assert text.startswith(
        "lmb: y ~ x\nprior: Normal(mean=0, sd=10, sigma=1)\n5,000 observations in 500 groups"
    )
    assert all(name in text for name in SUMMARY)
    assert len(text.splitlines()) < 20


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + I(0.1 * x + 3)", {}, r"'I\(0.1 \* x \+ 3\)' is collinear"),
        ("y ~ x + same", {}, "'same' is collinear"),
        ("y ~ x + bad", {}, "term 'bad' holds NaN"),
        ("bad ~ x", {}, "response 'bad' holds NaN"),
        ("y ~ x", {"weights": "bad"}, r"weights \(column 'bad'\) holds NaN"),
        ("y ~ x", {"counts": "minus"}, r"counts \(column 'minus'\).*got -1"),
        ("y ~ x", {"weights": "f"}, "column 'f' must be numeric"),
        ("y ~ x", {"weights": "ww"}, "no column 'ww'; did you mean 'w'"),
        ("y ~ x", {"weights": [1, 2]}, "weights must be a column name"),
        ("y ~ x", {"weights": pl.lit(0)}, "more usable rows than the 2 terms"),
        ("y ~ x", {"by": "n"}, "key column 'n'"),
        ("f ~ x", {}, "column 'f' must be numeric.*String"),
        ("day ~ x", {}, "column 'day' must be numeric.*Date"),
    ],
)
@pytest.mark.parametrize("rows", [20, 20_000])
def test_errors_name_their_cause(formula, options, message, rows):
    bad = pl.when(pl.int_range(pl.len()) == 7).then(math.nan).otherwise("w")
    df = regression_frame(rows).with_columns(
        same=0.1, bad=bad, minus=-1, n=1, day=pl.col("g").cast(pl.Date)
    )
    with pytest.raises((ValueError, TypeError), match=message):
        pb.lmb(formula, df, **options)


@pytest.mark.parametrize("prior", [pb.Flat(), KNOWN, CONJUGATE], ids=repr)
def test_an_ungrouped_fit_treats_spoiled_new_rows_as_a_grouped_one_does(prior):
    df, row = regression_frame(1500), pl.int_range(pl.len())
    new = df.with_columns(
        x=pl.when(row % 7 == 1).then(math.inf).when(row % 7 > 0).then("x"),
        w=pl.when(row % 5 == 1).then(0).when(row % 5 > 0).then("w"),
        g=0,
    )
    plain, grouped = (
        pb.lmb("y ~ x + z", df, prior, by=by, weights="w", offset="g") for by in (None, "g")
    )
    same(plain.predict(new, interval="observation"), grouped.predict(new, interval="observation"))
    same(plain.influence(new), grouped.influence(new))
    same(plain.residuals(new).to_frame(), grouped.residuals(new).to_frame())
