"""Several responses in one fit, each as if it had been fitted alone."""

import pickle

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from distributed import Client
from polars_bayes._data import batches
from support import close, regression_frame, same

NAMES = ["y", "log(w)", "a"]
FORMULA = "cbind(y, log(w), a) ~ x + f"


def frame():
    df = regression_frame(120, 3).sort("x").cast({"g": pl.String}).cast({"g": pl.Categorical})
    row = pl.int_range(120)
    return df.with_columns(y=pl.when(row % 7 > 0).then("y"), a=pl.when(row % 5 > 0).then(row % 11))


QUESTIONS = {
    "summary": lambda fit, df: fit.summary(),
    "status": lambda fit, df: fit.status(),
    "dispersion": lambda fit, df: fit.dispersion(),
    "criteria": lambda fit, df: fit.criteria(),
    "contrast": lambda fit, df: fit.contrast({"f[c]": 1, "f[b]": -1}),
    "tails": lambda fit, df: fit.tail_probabilities(),
    "prior_check": lambda fit, df: fit.prior_check(),
    "posterior": lambda fit, df: fit.posterior("x").unnest("posterior"),
    "predict": lambda fit, df: fit.predict(df.drop("y"), interval="observation"),
    "residuals": lambda fit, df: pl.DataFrame(fit.residuals(df)),
    "influence": lambda fit, df: fit.influence(df),
    "score": lambda fit, df: fit.score(df.reverse()),
    "loo": lambda fit, df: fit.loo(df),
    "marginal_means": lambda fit, df: fit.marginal_means(df, "f", control="a"),
    "update": lambda fit, df: fit.update(df.with_columns(g=pl.lit("00")), discount=0.5).summary(),
    "compare_fits": lambda fit, df: pb.compare_fits({"only": fit}, df),
}


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("by", [None, "g"])
def test_each_response_answers_as_it_would_alone(question, by):
    df, ask, prior = frame(), QUESTIONS[question], pb.NormalGamma(0, 0.1, shape=2, rate=1)
    together = ask(pb.lmb(FORMULA, df, prior, by=by, weights="z"), df)
    assert together["response"].unique(maintain_order=True).to_list() == NAMES
    for name in NAMES:
        alone = ask(pb.lmb(f"{name} ~ x + f", df, prior, by=by, weights="z"), df)
        same(together.filter(response=name).drop("response"), alone)


@pytest.mark.parametrize("by", [None, "g"])
def test_batches_files_and_merges_keep_the_responses(by, tmp_path, monkeypatch):
    df = frame()
    fit = pb.lmb(FORMULA, df, by=by)
    fit.save(tmp_path / "fit")
    merged = pb.lmb(FORMULA, df[:60], by=by).merge(pb.lmb(FORMULA, df[60:], by=by))
    monkeypatch.setattr(batches, "BATCH_BYTES", 500)
    lazy = pb.lmb(FORMULA, df.lazy(), by=by)
    for other in (pb.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)), merged, lazy):
        same(other.update(df).summary(), fit.update(df).summary())
    assert "log(w)" in repr(fit)


def test_a_cluster_fits_several_responses():
    df = frame()
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        fit = pb.lmb_dask(FORMULA, list(df.iter_slices(50)), client=client, by="g")
    same(fit.summary(), pb.lmb(FORMULA, df, by="g").summary())


def test_draws_are_of_each_response_and_independent():
    df = frame()
    fit = pb.lmb("cbind(first = y, second = y, a) ~ x", df)
    draws = fit.sample(4000, seed=1, index=True).pivot("response", index="draw", values="x")
    assert abs(np.corrcoef(draws["first"], draws["second"])[0, 1]) < 0.06
    close(draws.drop("draw").std().row(0), fit.summary().filter(term="x")["sd"], 0.05)
    assert fit.vcov().shape == (3, 2, 2)
    simulated = fit.simulate(df[:2], 20_000, seed=1)
    close(simulated.mean(axis=0), fit.predict(df[:2])["mean"], atol=0.1)


def test_a_row_teaches_its_level_if_any_response_uses_it():
    df = frame().with_columns(f=pl.when(pl.col("y").is_null()).then(pl.lit("d")).otherwise("f"))
    found = pb.lmb("cbind(y, a) ~ f", df).summary().filter(term="f[d]")
    assert found["mean"].is_null().to_list() == [True, False]
    with pytest.raises(ValueError, match="has the level 'd'"):
        pb.lmb("cbind(y, a) ~ f", frame()).update(df)


def test_each_response_is_back_transformed_by_its_own_function():
    df = frame()
    fit = pb.lmb("cbind(log(w), y) ~ x", df)
    plain = fit.predict(df[0])["upper"]
    close(fit.predict(df[0], back_transform=True)["upper"], [np.exp(plain[0]), plain[1]])


def test_mistakes_with_several_responses_are_named():
    df = frame()
    for call, message in [
        (lambda: pb.lmb("cbind(y, y) ~ x", df), "differ in name"),
        (lambda: pb.lmb("cbind(y, x) ~ x", df), "cannot be a term"),
        (lambda: pb.lmb("cbind(y, a) ~ x", df.with_columns(a=np.nan)), "response 'a' holds NaN"),
        (lambda: pb.lmb("cbind(y, a) ~ x", df.with_columns(a=None)), "column 'a' is all null"),
        (lambda: pb.lmb(FORMULA, df.rename({"g": "response"}), by="response"), "'response' has"),
        (lambda: pb.learn_prior(df, FORMULA, by="g"), "one response"),
        (lambda: pb.coefficients("cbind(y, a) ~ x"), "one response"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_successes_and_failures_at_hand_give_new_rows_their_trials():
    df = pl.DataFrame({"x": [0, 1, 2, 3], "k": [3, 9, 12, 30], "t": [20, 30, 25, 40]})
    ours = pb.glmb("cbind(k, t - k) ~ x", df, family="binomial")
    theirs = pb.glmb("k ~ x", df, family="binomial", trials="t")
    for new in (df, df.select("x")):
        same(ours.predict(new, interval="observation"), theirs.predict(new, interval="observation"))
        close(ours.simulate(new, 50, seed=1), theirs.simulate(new, 50, seed=1))
    assert ours.simulate(df, 50, seed=1).max() > 20
