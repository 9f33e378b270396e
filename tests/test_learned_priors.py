"""A learned prior knows the model that it was learned in."""

import copy
import dataclasses
import pickle

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import SUMMARY, close, regression_frame, same, values

DF = regression_frame(400, groups=20).with_columns(
    k=pl.col("z").floor(), y=pl.col("y").abs() + 1, se=0.5 + pl.col("g") / 20
)
Y, IS_A = pl.col("y"), pl.col("f") == "a"


def learn(y="y", **options):
    return pb.learn_prior(DF, y, by="g", **options)


def curves(seed, low, high):
    """The mean of each group at x = 2, and rows about a curve of its own."""
    rng = np.random.default_rng(seed)
    truth = rng.normal([1, 2, -0.5], [1, 0.3, 0.1], (1500, 3))
    g, x = np.repeat(np.arange(1500), 6), rng.uniform(low, high, 9000)
    y = rng.normal((truth[g] * np.vander(x, 3, increasing=True)).sum(1))
    return truth @ [1, 2, 4], pl.DataFrame({"g": g, "x": x, "y": y})


@pytest.mark.parametrize("formula", ["y ~ poly(x, 2)", "y ~ scale(x) + scale(x^2)"])
def test_a_basis_carries_over_to_other_rows(formula):
    prior = pb.learn_prior(curves(0, -3, 5)[1], formula, by="g")
    truth, rows = curves(1, 1, 3)
    fit = pb.lmb(formula, rows, pickle.loads(pickle.dumps(prior)), by="g")
    lower, upper = values(fit.predict(fit.keys.with_columns(x=2.0)), ["lower", "upper"]).T
    assert 0.93 < np.mean((lower < truth) & (truth < upper)) < 0.97


def test_levels_carry_over_to_rows_that_lack_the_baseline():
    prior = learn("y ~ f")
    fit = pb.lmb("y ~ f", DF.filter(pl.col("f") != "a"), prior, by="g")
    assert fit.terms == ["(Intercept)", "f[b]", "f[c]"]
    with pytest.raises(ValueError, match=r"learned on rows that lack a level.*'f'.*'z'\. Learn"):
        pb.lmb("y ~ f", DF.with_columns(pl.col("f").replace("a", "z")), prior, by="g")


MISUSES = {
    "more terms": (lambda: pb.lmb("y ~ x", DF, learn()), r"terms \(Intercept\), but.*x"),
    "fewer terms": (lambda: pb.posterior("y", learn("y ~ x")), r"terms \(Intercept\), x, but"),
    "terms, aggregated": (lambda: pb.coefficients("y ~ x", learn()), "terms"),
    "terms, in arrays": (lambda: pb.rlmb(np.ones((3, 2)), [1, 2, 3], learn(), 1), "terms"),
    "a slope, in arrays": (lambda: pb.rlmb([[1], [2]], [1, 2], learn(), 1), "terms"),
    "log": (lambda: pb.lmb("log(y) ~ 1", DF, learn()), r"for y, but.*log\(y\)"),
    "no log": (lambda: pb.posterior("y", learn("log(y) ~ 1")), r"for log\(y\), but"),
    "another log": (lambda: pb.lmb("log10(y) ~ 1", DF, learn("log(y) ~ 1")), r"but.*log10\(y\)"),
    "a root, renamed": (lambda: pb.coefficients("sqrt(w) ~ 1", learn("log(y) ~ 1")), "sqrt"),
    "log, as an expression": (lambda: pb.posterior(Y.log(), learn()), "for y, but.*log"),
    "no log, as an expression": (lambda: pb.posterior("y", learn(Y.log())), "here is y"),
    "other units": (lambda: pb.lmb("I(y / 60) ~ 1", DF, learn(Y / 1000)), "y/60"),
    "a difference, reversed": (
        lambda: pb.posterior(pl.col("x") - Y, learn("I(y - x) ~ 1")),
        "response here",
    ),
    "log, filtered": (lambda: pb.posterior(Y.log().filter(IS_A), learn()), "response here"),
    "a method of times": (lambda: pb.posterior(Y.dt.total_hours(), learn()), "response here"),
    "doubled counts": (
        lambda: pb.posterior(2 * pl.col("k"), learn("k", family="gamma")),
        "for k, but",
    ),
    "log, in a table": (
        lambda: pb.posterior_from_stats(learn(se="se"), mean=Y.log(), se="se"),
        "response here",
    ),
    "inverse weights": (
        lambda: pb.posterior("y", learn(weights="w"), weights=1 / pl.col("w")),
        "for w, but the weights",
    ),
    "another offset": (
        lambda: pb.lmb("y ~ 1", DF, learn("y ~ offset(log(w))"), offset="w"),
        "the offset here is w",
    ),
    "another predictor": (lambda: pb.lmb("y ~ z", DF, learn("y ~ x")), "terms"),
    "renamed and transformed": (
        lambda: pb.lmb("y ~ abs(u)", DF.rename({"x": "u"}), learn("y ~ x")),
        "terms",
    ),
    "weights": (lambda: pb.posterior("y", learn(), weights="w"), "without weights"),
    "weights in lmb": (lambda: pb.lmb("y ~ 1", DF, learn(), weights="w"), "without weights"),
    "weights, aggregated": (
        lambda: pb.coefficients("y ~ 1", learn(), weights="w"),
        "without weights",
    ),
    "no weights": (lambda: pb.posterior("y", learn(weights="w")), "with weights"),
    "no weights, in a table": (
        lambda: pb.posterior_from_stats(learn(weights="w"), n="k", mean="y"),
        "with weights",
    ),
    "offset": (lambda: pb.lmb("y ~ 1", DF, learn(), offset="x"), "without offset"),
    "no offset": (lambda: pb.lmb("y ~ x", DF, learn("y ~ x + offset(z)")), "with offset"),
    "exposure": (
        lambda: pb.posterior("k", learn("k", family="gamma"), exposure="w"),
        "without exposure",
    ),
    "no exposure": (
        lambda: pb.posterior("k", learn("k", family="gamma", exposure="w")),
        "with exposure",
    ),
    "n": (lambda: pb.posterior_from_stats(learn(se="se"), n="k", mean="y"), "se='se'"),
    "counts": (lambda: pb.posterior("y", learn(se="se"), counts="k"), "without counts"),
    "levels": (
        lambda: pb.lmb("y ~ f", DF, learn("y ~ f"), levels={"f": ["z", "b", "c"]}),
        "with the levels",
    ),
}


@pytest.mark.parametrize(("use", "cause"), MISUSES.values(), ids=MISUSES)
def test_another_model_is_refused(use, cause):
    with pytest.raises(ValueError, match=rf"prior was learned.*{cause}.*\(\*\*prior.parameters\)"):
        use()


def test_the_numbers_can_be_used_deliberately():
    prior = learn()
    plain = pb.Normal(**prior.parameters)
    assert (plain, repr(plain), type(plain)) == (prior, repr(prior), type(prior))
    assert pb.lmb("y ~ x", DF, plain, weights="w").terms == ["(Intercept)", "x"]


def test_the_same_model_in_another_form_is_accepted():
    of_rows = learn(noise="shared")

    def summary(frame, expr):
        return frame.group_by("g").agg(p=expr).sort("g").unnest("p").select(SUMMARY)

    expected = summary(DF, pb.posterior("y", of_rows))
    y = pl.col("y")
    table = DF.group_by("g").agg(n=pl.len(), m=y.mean(), s=y.std()).sort("g")
    of_table = pb.learn_prior(table, "m", by="g", n="n", sd="s", noise="shared")
    results = [
        summary(DF.rename({"y": "later"}), pb.posterior("later", of_rows, counts=1)),
        summary(DF, pb.posterior("y", of_table)),
        summary(table, pb.posterior("m", of_table, weights="n")),
        summary(table, pb.posterior_from_stats(of_rows, n="n", mean="m").first()),
    ]
    for result in results:
        same(result, expected, rtol=1e-6)
    weighted = learn(weights="w")
    same(
        summary(DF.rename({"w": "v"}), pb.posterior("y", weighted, weights="v")),
        summary(DF, pb.posterior("y", pb.Normal(**weighted.parameters), weights="w")),
    )
    slopes = learn("y ~ x + z")
    close(
        pb.lmb("y ~ z + x", DF, slopes).summary()["mean"].gather([0, 2, 1]),
        pb.lmb("y ~ x + z", DF, slopes).summary()["mean"],
    )
    assert pb.rlmb(np.ones((3, 1)), [1, 2, 3], learn(), 5).shape == (5, 1)


@pytest.mark.parametrize(
    ("learned", "used"),
    [
        ("log(y) ~ 1", Y.log()),
        ("np.log(y + 1) ~ 1", Y.log1p().alias("logged")),
        (Y.log(), pl.col("w").log()),
        (Y.log(), "x"),
        (Y * pl.col("w"), pl.col("w") * Y),
        ("y", Y.cast(pl.Float32).fill_nan(None)),
        ("y", Y.filter(IS_A)),
        ("y", pl.when(IS_A).then(Y)),
        ("y", Y.sort_by("x").tail(3)),
        (Y - Y.mean(), Y - Y.mean()),
    ],
    ids=str,
)
def test_the_same_response_in_another_spelling_is_accepted(learned, used):
    prior = learn(learned)
    found, expected = (
        DF.select(p=pb.posterior(used, own)).unnest("p")
        for own in (prior, pb.Normal(**prior.parameters))
    )
    same(found, expected)


@pytest.mark.parametrize(
    "right", ["{x}", "{x} * {f}", "z + poly({x}, 2)", "factor({f}) + I({x} - mean({x})):z"]
)
def test_predictors_may_be_renamed(right):
    old, new = (f"y ~ {right}".format(x=x, f=f) for x, f in (("x", "f"), ("`u v`", "e")))
    prior, rows = learn(old), DF.filter(pl.col("x") > 3, ~IS_A)
    fit = pb.lmb(new, rows.rename({"x": "u v", "f": "e"}), prior, by="g")
    close(values(fit.summary()), values(pb.lmb(old, rows, prior, by="g").summary()))


def aggregated(frame, formula, prior):
    return values(frame.select(pb.coefficients(formula, prior)).to_series()[0].struct.unnest())


def test_an_aggregation_tells_a_renamed_predictor_from_another():
    prior = learn("y ~ scale(x)")
    expected = values(pb.lmb("y ~ scale(x)", DF, prior).summary())
    close(aggregated(DF.rename({"x": "u"}), "y ~ scale(u)", prior), expected)
    with pytest.raises(pl.exceptions.ComputeError, match="learned for the predictor 'x', but"):
        aggregated(DF, "y ~ scale(z)", prior)


def test_an_interaction_may_be_reordered():
    prior = learn("y ~ x * f")
    ours, theirs = (pb.lmb(f"y ~ {right}", DF, prior) for right in ("f * x", "x * f"))
    same(ours.predict(DF), theirs.predict(DF))


@pytest.mark.parametrize("formula", ["y ~ b", "y ~ b * z", "y ~ I(x > 3)"])
def test_a_boolean_term_serves_an_aggregation(formula):
    df = DF.with_columns(b=IS_A)
    prior = pb.learn_prior(df, formula, by="g")
    close(aggregated(df, formula, prior), values(pb.lmb(formula, df, prior).summary()))


def test_rows_stand_in_for_their_totals():
    totals = DF.group_by("g").agg(pl.col("k").sum(), n=pl.len()).sort("g")
    prior = pb.learn_prior(totals, "k", by="g", family="gamma", exposure="n")
    found, expected = (
        frame.group_by("g").agg(pb.posterior("k", prior, **sizes)).sort("g").unnest("k").drop("n")
        for frame, sizes in ((DF, {}), (totals, {"exposure": "n"}))
    )
    same(found, expected)
    with pytest.raises(pl.exceptions.ComputeError, match="learned with exposure, but"):
        totals.group_by("g").agg(pb.posterior("k", prior))


def test_means_stand_in_for_rows_with_integer_weights():
    df = DF.with_columns(w=pl.col("k").cast(pl.Int64) + 1)
    prior = pb.learn_prior(df, "y", by="g", weights="w", noise="shared")
    table = df.select(total=pl.sum("w"), m=Y.dot("w") / pl.sum("w"))
    same(
        table.select(y=pb.posterior_from_stats(prior, n="total", mean="m")).unnest("y").drop("n"),
        df.select(pb.posterior("y", prior, weights="w")).unnest("y").drop("n"),
    )


@pytest.mark.parametrize("option", ["weights", "counts"])
@pytest.mark.parametrize("prior", [pb.Flat(), pb.Normal(0, 1, sigma=2)], ids=repr)
def test_a_duration_weighs_its_seconds(prior, option):
    df = DF.with_columns(t=pl.duration(seconds="k"))
    same(
        df.select(pb.posterior("y", prior, **{option: "t"})).unnest("y"),
        df.select(pb.posterior("y", prior, **{option: "k"})).unnest("y"),
    )


def test_a_prior_learned_from_standard_errors_serves_their_table():
    table = DF.unique("g", keep="first").sort("g")
    prior = pb.learn_prior(table, "y", by="g", se="se")
    same(
        table.select(y=pb.posterior_from_stats(prior, mean="y", se="se")).unnest("y"),
        table.select(pb.posterior("y", prior).over("g")).unnest("y"),
    )


def test_what_a_prior_knows_survives_copies_and_files(tmp_path):
    formula = "y ~ scale(x)"
    prior = learn(formula, weights="w")
    pb.lmb(formula, DF, prior, weights="w").save(tmp_path / "fit.parquet")
    others = DF.filter(pl.col("x") > 3)
    expected = pb.lmb(formula, others, prior, weights="w").summary()
    copies = [pickle.loads(pickle.dumps(prior)), copy.deepcopy(prior), dataclasses.replace(prior)]
    for twin in (*copies, pb.load(tmp_path / "fit.parquet").prior):
        assert twin == prior
        same(pb.lmb(formula, others, twin, weights="w").summary(), expected)
        with pytest.raises(ValueError, match="with weights"):
            pb.lmb(formula, others, twin)
