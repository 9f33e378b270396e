"""lmerb against the reference figures, and against dense algebra on other designs."""

import functools

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from accuracy_rule import within_rule
from dense_multilevel import Dense, Term
from scipy import special, stats
from support import cases, close, dataset, same, values
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("case", cases("lmerb"), ids=lambda case: case["name"])
def test_reference_case(case):
    prior = pb.Normal(**case["prior"], **case["options"]) if case["prior"] else pb.Flat()
    fit = pb.lmerb(case["formula"], dataset(case["data"]), prior)
    assert fit.terms == case["terms"]
    within_rule(fit.summary(), case["expected"])
    within_rule(fit.predict(pl.DataFrame(case["new_rows"])), case["prediction"])
    spreads = {(row["group"], row["term"], row["other"]): row for row in fit.spreads().to_dicts()}
    expected = case["spreads"] + case.get("correlations", [])
    assert len(spreads) == len(expected)
    for own in expected:
        found = spreads[own["group"], own["term"], own.get("other")]
        within_rule(found, own, ["mean", "median", "lower", "upper"])
    for own in case["effects"]:
        level = own["level"] if isinstance(own["level"], list) else [own["level"]]
        key = dict(zip(own["group"].split(":"), level, strict=True))
        within_rule(fit.effects(own["group"]).filter(**key, term=own["term"]), own)
    if "sigma" in case:
        ends = fit.dispersion().select(pl.col("lower", "upper").sqrt())
        within_rule(ends, case["sigma"], ["lower", "upper"])
        close(fit.dispersion()["mean"], case["sigma"]["mean"] ** 2 + case["sigma"]["sd"] ** 2, 2e-3)


def simulated(name):
    """A formula, its rows, and its terms for `Dense` by grouping."""
    rng = np.random.default_rng(len(name))
    n = 900
    a = rng.permutation(np.arange(n) % 150)
    x = rng.normal(3, 2, n)
    b, c = rng.integers(0, 130, n), rng.integers(0, 25, n)
    b[:130] = np.arange(130)
    if name == "a chain that is crossed":
        a = rng.permutation(np.arange(n) % 290)
        b = a % 130
    ones = np.ones(n)
    right, terms = {
        "correlated slopes": ("(x | a)", {"a": [Term(a, ones, x)]}),
        "separate slopes": ("(x || a)", {"a": [Term(a), Term(a, x)]}),
        "two large and a small": (
            "(1 | c) + (1 | a) + (1 | b)",
            {"c": [Term(c)], "a": [Term(a)], "b": [Term(b)]},
        ),
        "a chain that is crossed": (
            "(1 | a) + (1 | b) + (0 + x | c)",
            {"a": [Term(a)], "b": [Term(b)], "c": [Term(c, x)]},
        ),
    }[name]
    y = 1 + 0.5 * x + rng.normal(size=n)
    for term in (term for own in terms.values() for term in own):
        y += term.matrix() @ (rng.normal(size=(term.levels, term.k)) @ term.basis.T).ravel()
    return f"y ~ x + {right}", pl.DataFrame({"a": a, "b": b, "c": c, "x": x, "y": y}), terms


DESIGNS = [
    "correlated slopes",
    "separate slopes",
    "two large and a small",
    "a chain that is crossed",
]


@functools.cache
def fitted(name):
    formula, data, terms = simulated(name)
    x = np.column_stack([np.ones(data.height), data["x"]])
    dense = Dense(
        x, data["y"].to_numpy(), [term for own in terms.values() for term in own], order=4
    )
    return pb.lmerb(formula, data), data, terms, dense


@pytest.mark.parametrize("name", DESIGNS)
def test_effects_and_predictions_match_dense_algebra(name):
    fit, data, terms, dense = fitted(name)
    within_rule(fit.summary(), dense.summary(np.eye(dense.design.shape[1])[:2]))
    places = iter(range(len(dense.terms)))
    for group, own in terms.items():
        rows = np.stack([dense.effects(next(places)) for _ in own], axis=1)
        within_rule(fit.effects(group)[:40], dense.summary(rows.reshape(-1, rows.shape[-1])[:40]))
    rows = dense.design[:30]
    within_rule(fit.predict(data[:30]), dense.summary(rows))
    within_rule(fit.predict(data[:30], interval="observation"), dense.summary(rows, lambda _: 1))
    close(fit.residuals(data[:30]), data["y"][:30] - fit.predict(data[:30])["mean"], atol=1e-9)


def test_levels_that_were_never_seen_together():
    fit, _, _, dense = fitted("a chain that is crossed")
    new = pl.DataFrame({"a": [3, 200, 999], "b": [77, 70, 5], "c": [1, 2, 3], "x": 1.0})
    rows = dense.effects(1)[new["b"]] + dense.effects(2)[new["c"]]
    rows[:2] += dense.effects(0)[new["a"][:2]]
    rows[:, :2] = 1
    fresh = np.array([0, 0, 1])
    within_rule(fit.predict(new), dense.summary(rows, lambda own: fresh * own[0].item()))


@pytest.mark.parametrize("name", DESIGNS)
def test_draws_are_joint(name):
    fit, data, terms, _ = fitted(name)
    count, new = 4000, data[:6]
    fixed = fit.sample(count, seed=5)
    total = fixed["(Intercept)"].to_numpy() + np.outer(new["x"], fixed["x"])
    for group in terms:
        draws = fit.sample(count, group=group, seed=5)
        for term in set(draws.columns) - {group}:
            own = draws[term].to_numpy().reshape(-1, count)[new[group]]
            total += own * (new["x"].to_numpy()[:, None] if term == "x" else 1)
    expected = fit.predict(new)
    assert np.abs((total.mean(axis=1) - expected["mean"]) / expected["sd"].to_numpy()).max() < 0.06
    close(total.std(axis=1), expected["sd"], 0.05)
    noise = (fit.simulate(new, count, seed=5).T - total) / fixed["(sigma)"].to_numpy()
    close(noise.std(axis=1), 1, 0.05)


@pytest.mark.parametrize("shape", [(40, 300, 2), (6000, 2, 2)])
@pytest.mark.parametrize("sds", [(0, 1), (0.03, 0), (0.1, 0.15)])
def test_spreads_at_zero_among_many_levels(shape, sds):
    """Balanced nested rows have a likelihood in three sums of squares."""
    rng, (outer, inner, size) = np.random.default_rng(0), shape
    y = rng.normal(size=shape) + sds[1] * rng.normal(size=(outer, inner, 1))
    y += sds[0] * rng.normal(size=(outer, 1, 1))
    row = np.arange(y.size)
    data = pl.DataFrame({"y": y.ravel(), "a": row // (inner * size), "b": row // size})
    found = pb.lmerb("y ~ 1 + (1 | a) + (1 | b)", data).spreads()

    points = stats.qmc.Sobol(3, seed=1).random(2**17)
    reach = 2 * (found["upper"] - found["lower"]).to_numpy()
    low, high = np.maximum(found["mean"].to_numpy() - reach, 0), found["mean"].to_numpy() + reach
    relative = low + points[:, :2] * (high - low)
    of_b = 1 + size * relative[:, 1] ** 2
    of_a = of_b + inner * size * relative[:, 0] ** 2
    means = y.mean(axis=2)
    parts = y.var(axis=2).mean() + means.var(axis=1).mean() / of_b + means.mean(axis=1).var() / of_a
    logs = (
        outer * (inner - 1) * np.log(of_b)
        + (outer - 1) * np.log(of_a)
        + (y.size - 1) * np.log(parts)
    )
    weights = special.softmax(stats.t(3).logpdf(relative).sum(axis=1) - logs / 2)
    sigma = np.sqrt(parts) * (1 + special.ndtri(points[:, 2]) / np.sqrt(2 * y.size))
    for index, own in enumerate(relative.T * sigma):
        ends = np.quantile(own, [0.5, 0.025, 0.975], weights=weights, method="inverted_cdf")
        expected = {"mean": weights @ own, "sd": np.sqrt(np.cov(own, aweights=weights))}
        expected |= dict(zip(["median", "lower", "upper"], ends, strict=True))
        within_rule(found[index], expected, ["mean", "median", "lower", "upper"])


def small(levels=5, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(levels), rng.integers(2, 7, levels))
    x, w = rng.normal(size=len(g)), rng.uniform(0.3, 3, len(g))
    y = x + rng.normal(size=levels)[g] + rng.normal(size=len(g)) / np.sqrt(w)
    return pl.DataFrame({"g": g, "x": x, "w": w, "y": y})


def dense_of(data, **options):
    x = np.column_stack([np.ones(data.height), data["x"]])
    return Dense(
        x, data["y"].to_numpy(), [Term(data["g"])], weights=data["w"].to_numpy(), **options
    )


@pytest.mark.parametrize("levels", [2, 3, 5, 12])
@pytest.mark.parametrize("spread", [0.2, 1, 10])
def test_few_weighted_groups(levels, spread):
    data = small(levels, seed=levels)
    fit = pb.lmerb("y ~ x + (1 | g)", data, weights="w", spread=spread)
    dense = dense_of(data, spread=spread)
    unit = np.eye(2 + levels)
    within_rule(fit.summary(), dense.summary(unit[:2]))
    within_rule(fit.effects("g"), dense.summary(unit[2:]))
    within_rule(fit.effects("g", total=True), dense.summary(unit[2:] + unit[0]))
    close(np.sqrt(fit.vcov().diagonal()), fit.summary()["sd"])


def test_evidence_and_dic_under_a_proper_prior():
    data = small(8)
    prior = pb.NormalGamma([0.5, 0], n0=[0.1, 0.5], shape=2, rate=3)
    fit = pb.lmerb("y ~ x + (1 | g)", data, prior, weights="w")
    dense = dense_of(data, prior=([0.5, 0], [0.1, 0.5], 2, 3))
    within_rule(fit.summary(), dense.summary(np.eye(10)[:2]))
    criteria = fit.criteria().row(0, named=True)
    close(criteria["log_evidence"], dense.log_evidence, 0, 0.01)

    def deviance(fitted, variance):
        own = variance[:, None] / dense.w
        return np.sum(np.log(2 * np.pi * own) + (dense.y - fitted) ** 2 / own, axis=1)

    draws = fit.sample(40_000, seed=1)
    effects = fit.sample(40_000, group="g", seed=1)["(Intercept)"].to_numpy().reshape(8, -1).T
    fitted = np.hstack([values(draws, fit.terms), effects]) @ dense.design.T
    variance = draws["(sigma)"].to_numpy() ** 2
    mean = deviance(fitted, variance).mean()
    pd = mean - deviance(fitted.mean(axis=0), variance.mean(keepdims=True)).item()
    close([criteria["pd"], criteria["dic"]], [pd, mean + pd], 0, 0.2)


def test_loo_equals_a_refit_without_the_row():
    data = small(12)
    fit = pb.lmerb("y ~ x + (1 | g)", data, weights="w")
    found = fit.loo(data)
    assert found["mean"].null_count() <= 1
    for row in found["mean"].is_not_null().arg_true()[::9]:
        rest = dense_of(data.with_row_index().filter(pl.col("index") != row))
        own, extra = dense_of(data).design[row], 1 / data["w"][row]
        within_rule(
            found[row], rest.summary(own, lambda _, extra=extra: extra), ["mean", "lower", "upper"]
        )
        close(found["log_density"][row], np.log(rest.density(own, data["y"][row], extra)), 0, 0.02)


def test_score_and_marginal_means():
    data = small(12).with_columns(
        arm=pl.when(pl.col("x") > 0).then(pl.lit("b")).otherwise(pl.lit("a"))
    )
    fit = pb.lmerb("y ~ arm + (1 | g)", data, weights="w")
    dense = dense_of(data.with_columns(x=(pl.col("arm") == "b").cast(float)))
    logs = [
        np.log(dense.density(*own)) for own in zip(dense.design, dense.y, 1 / dense.w, strict=True)
    ]
    close(fit.score(data)["log_score"], np.mean(logs), 0, 0.005)
    rows = np.tile(dense.design.mean(axis=0), (2, 1))
    rows[:, 1] = [0, 1]
    within_rule(fit.marginal_means(data, "arm"), dense.summary(rows))
    within_rule(fit.marginal_means(data, "arm", control="a")[-1], dense.summary(rows[1] - rows[0]))


@pytest.mark.parametrize(
    ("y_unit", "x_unit", "origin"), [(1e-100, 1e4, 0), (1e100, 1e-3, 0), (1, 1, 1e6)]
)
def test_units_and_origin_do_not_matter(y_unit, x_unit, origin):
    data, formula = dataset("sleepstudy"), "Reaction ~ Days + (Days | Subject)"
    moved = data.with_columns(
        pl.col("Reaction") * y_unit + 1e3 * origin, pl.col("Days") * x_unit + origin
    )
    plain, other = pb.lmerb(formula, data), pb.lmerb(formula, moved)
    back = other.predict(moved).with_columns(pl.exclude("sd") - 1e3 * origin) / y_unit
    same(back, plain.predict(data), 1e-6)
    close(
        values(other.spreads()[1], ["mean", "upper"]) * x_unit / y_unit,
        values(plain.spreads()[1], ["mean", "upper"]),
        1e-6,
    )


def lightly_weighted(weight):
    """Small weights make sigma small, and with it the scale of the prior on the spread."""
    return small(12, seed=3).with_columns(pl.col("y") + 0.4 * pl.col("g"), pl.col("w") * weight)


def test_two_near_peaks_are_both_integrated():
    data = lightly_weighted(1e-4)
    fit = pb.lmerb("y ~ x + (1 | g)", data, weights="w")
    within_rule(fit.effects("g"), dense_of(data).summary(np.eye(14)[2:]))


@pytest.mark.parametrize("weight", [1e-7, 1e-9, 1e-11])
def test_two_far_peaks_are_refused(weight):
    data = lightly_weighted(weight)
    with pytest.raises(ValueError, match="far above the scale of its prior"):
        pb.lmerb("y ~ x + (1 | g)", data, weights="w")
    fit = pb.lmerb("y ~ x + (1 | g)", data, weights="w", spread=weight**-0.5)
    same(
        fit.summary(), pb.lmerb("y ~ x + (1 | g)", lightly_weighted(1), weights="w").summary(), 1e-6
    )
