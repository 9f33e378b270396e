"""Seeded property tests: tables as users really hold them give the answers of clean arrays."""

import dis
import math
import re

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import stats
from support import ENGINES, SUMMARY, close, dense_posterior, design, same, values

seeded = settings(
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

NUMERIC = [
    pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64,
    pl.UInt128, pl.Float16, pl.Float32, pl.Float64, pl.Decimal(12, 3),
]  # fmt: skip
KEYS = [[0.5, math.nan, None], ["é", "", None], [-(2**63), 2**63 - 1, None], [True, False, None]]
NAMES = [
    "a b",
    "é",
    "^x.*$",
    "*",
    "x|y",
    "(",
    "n",
    "mean",
    "term",
    "sd",
    "0",
    "row",
    "literal",
    "posterior",
    "level",
]


class Table:
    """`clean` has Float64 columns y, x and w and an integer key g; `held` is it in disguise."""

    def __init__(self, draw):
        rng = np.random.default_rng(draw(st.integers(0, 2**32)))
        rows, self.keys = (
            draw(st.sampled_from([0, 1, 5, 40, 90, 9000])),
            draw(st.sampled_from(KEYS)),
        )
        self.g, self.y, self.x, self.w = draw(st.permutations(NAMES))[:4]
        clean = {"g": pl.Series(rng.integers(0, 3, rows + 3))}
        held = [pl.Series(self.keys).gather(clean["g"]).alias(self.g)]
        for role, name in (("y", self.y), ("x", self.x), ("w", self.w)):
            missing = rng.random(rows + 3) < draw(st.sampled_from([0, 0, 0.2, 0.2, 1]))
            column = pl.Series(rng.integers(0, 4 if role == "w" else 100, rows + 3)).set(
                pl.Series(missing), None
            )
            clean[role] = column.cast(pl.Float64)
            stored = (
                pl.Series([None] * (rows + 3))
                if missing.all()
                else column.cast(draw(st.sampled_from(NUMERIC)))
            )
            cut = int(rng.integers(rows + 3))
            held.append(pl.concat([stored[:cut], stored[cut:]], rechunk=False).alias(name))
        self.clean, self.held = pl.DataFrame(clean).slice(3), pl.DataFrame(held).slice(3)
        self.formula = f"`{self.y}` ~ `{self.x}`"

    def groups(self, result, *columns):
        """Each group's rows of `result`, with its usable clean rows."""
        labels = np.array([repr(key) for key in result.get_column(self.g)])
        assert len(set(labels)) == self.clean["g"].n_unique()
        for index in self.clean["g"].unique():
            rows = self.clean.filter(g=index).drop_nulls(columns).filter(pl.col("w") > 0)
            yield result[np.flatnonzero(labels == repr(self.keys[index]))], rows


tables = st.composite(lambda draw: Table(draw))()


def exact(name):
    return pl.selectors.by_name(name).as_expr()


def ends(distribution):
    return np.stack(distribution.interval(0.95), -1)


@seeded
@given(tables, st.sampled_from(ENGINES), st.sampled_from(["normal", "unknown", "beta", "gamma"]))
def test_posterior_and_its_queries(table, engine, family):
    prior, options = {
        "normal": (pb.Normal(3, 20, sigma=9), {"weights": table.w}),
        "unknown": (pb.NormalGamma(3, 0.5, shape=2, rate=9), {"weights": table.w}),
        "beta": (pb.Beta(1, 2), {"trials": pl.when(exact(table.w) > 0).then(100)}),
        "gamma": (pb.Gamma(1, 2), {"exposure": pl.when(exact(table.w) > 0).then(exact(table.w))}),
    }[family]
    query = table.held.lazy().group_by(exact(table.g)).agg(pb.posterior(table.y, prior, **options))
    result = query.collect(engine=engine)
    assert result.schema == query.collect_schema()
    for found, rows in table.groups(result, "y", "w"):
        y, w = rows["y"].to_numpy(), rows["w"].to_numpy()
        if family == "beta":
            truth = stats.beta(1 + y.sum(), 2 + (100 - y).sum())
        elif family == "gamma":
            truth = stats.gamma(1 + y.sum(), scale=1 / (2 + w.sum()))
        else:
            truth = dense_posterior(design(rows), y, prior, w)
        own = found.get_column(table.y)[0]
        assert own["n"] == rows.height
        close([own["lower"], own["upper"]], ends(truth).ravel(), atol=1e-10)
        close(found.select(pb.prob_above(table.y, own["lower"])).item(), 0.975)
    draws = pb.sample(result, table.y, 2, by=table.g, seed=1)
    assert (draws.columns, draws.height) == ([table.g, table.y], 2 * result.height)
    if not result.is_empty():
        close(pb.compare(result, table.y, arm=table.g)["prob_best"].sum(), 1)


@seeded
@given(tables, st.booleans())
def test_regressions(table, is_lazy):
    prior, data = (
        pb.NormalGamma([1, 0], [0.1, 5], shape=2, rate=9),
        table.held.lazy() if is_lazy else table.held,
    )
    result = table.held.group_by(exact(table.g)).agg(
        pb.coefficients(table.formula, prior, weights=table.w)
    )
    for found, rows in table.groups(result, "y", "x", "w"):
        truth = dense_posterior(
            design(rows, "x"), rows["y"].to_numpy(), prior, rows["w"].to_numpy()
        )
        close(
            [[term["lower"], term["upper"]] for term in found["coefficients"][0]],
            ends(truth),
            atol=1e-9,
        )
    try:
        fit = pb.lmb(table.formula, data, prior, by=table.g, weights=table.w)
    except ValueError as error:
        assert table.g in ("term", "n", *SUMMARY)
        assert f"key column '{table.g}'" in str(error)
        return
    clean = pb.lmb("y ~ x", table.clean, prior, by="g", weights="w")
    for found, rows in table.groups(fit.summary(), "y", "x", "w"):
        truth = dense_posterior(
            design(rows, "x"), rows["y"].to_numpy(), prior, rows["w"].to_numpy()
        )
        close(values(found, ["lower", "upper"]), ends(truth), atol=1e-9)
    same(
        fit.predict(data, interval="observation"),
        clean.predict(table.clean, interval="observation"),
        atol=1e-9,
    )
    same(fit.influence(data), clean.influence(table.clean), atol=1e-9)
    assert fit.simulate(data, 2).shape == (2, table.held.height)
    assert fit.sample(2).columns == [table.g, "(Intercept)", table.x, "(sigma)"]
    again = pb.lmb(table.formula, data, prior, by=table.g, weights=table.w)
    assert fit.update(data).n == fit.merge(again).n == 2 * clean.n
    for ask in (
        pb.Fit.dispersion,
        pb.Fit.criteria,
        pb.Fit.tail_probabilities,
        pb.Fit.prior_check,
        lambda fit: fit.contrast([1, 2]),
    ):
        ours, theirs = ask(fit).to_series(-2), ask(clean).to_series(-2)
        close(ours.sort().to_numpy(), theirs.sort().to_numpy(), rtol=1e-7, atol=1e-12)


#: Why there may be nothing to learn from a table. Some of these come from the core.
CAUSES = re.compile(
    "at least 3 groups|no usable rows|different values|needs more usable rows|collinear"
)


def outcome(call):
    """The result, or else the error, which must be one that we raised on purpose."""
    try:
        return call()
    except (ValueError, TypeError) as error:
        last = error.__traceback__
        while last.tb_next:
            last = last.tb_next
        assert last.tb_frame.f_globals["__name__"].startswith("polars_bayes."), error
        is_raised_here = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        assert is_raised_here or CAUSES.search(str(error)), error
        return error


def cause(error):
    """Which of the causes that these tables can have a message names."""
    found = CAUSES.search(str(error))
    assert found, error
    return found[0]


def test_an_accident_is_not_a_refusal():
    fit = pb.lmb("y ~ 1", {"y": [1, 2, 4]})
    assert isinstance(outcome(lambda: fit.summary(level=2)), ValueError)
    for accident in (lambda: int("x"), lambda: pb._base.columns.require_columns(None, [])):
        with pytest.raises(AssertionError):
            outcome(accident)


@seeded
@given(tables, st.sampled_from(["normal", "beta", "gamma", "formula", "means", "setup", "factor"]))
def test_calls_that_learn_from_the_data(table, kind):
    def learn(frame, g, y, x, w):
        if kind == "setup":
            return pb.prior_setup(f"`{y}` ~ scale(`{x}`)", frame, counts=w).Sigma.ravel()
        if kind == "factor":
            return values(
                pb.lmb(f"`{y}` ~ factor(`{w}`) * poly(`{x}`, 2)", frame).summary()
            ).ravel()
        if kind == "formula":
            return np.ravel(pb.learn_prior(frame, f"`{y}` ~ `{x}`", by=g, weights=w).cov)
        options = {
            "normal": {"counts": w},
            "beta": {"family": "beta", "trials": 100},
            "gamma": {"family": "gamma"},
            "means": {"n": w, "sd": x},
        }
        return list(pb.learn_prior(frame, y, by=g, **options[kind]).parameters.values())

    ours = outcome(lambda: learn(table.held, table.g, table.y, table.x, table.w))
    truth = outcome(lambda: learn(table.clean, "g", "y", "x", "w"))
    if isinstance(truth, Exception):
        assert isinstance(truth, ValueError) and isinstance(ours, ValueError)
        assert cause(ours) == cause(truth)
    else:
        close(ours, truth, rtol=1e-3, atol=1e-9)


@seeded
@given(st.integers(-150, 150), st.sampled_from([6, 20_000]), st.sampled_from(ENGINES))
def test_any_scale(power, rows, engine):
    rng, scale = np.random.default_rng(rows), 10.0**power
    df = pl.DataFrame({"g": np.arange(rows) % 2, "y": rng.normal(2, 1, rows)})

    def answers(scale):
        frame = df.with_columns(pl.col("y") * scale)
        priors = [
            pb.Flat(),
            pb.Normal(scale, 2 * scale, sigma=scale),
            pb.NormalGamma(scale, 1, shape=2, rate=scale**2),
        ]
        for prior in priors:
            posteriors = (
                frame.lazy()
                .group_by("g")
                .agg(pb.posterior("y", prior))
                .sort("g")
                .collect(engine=engine)
            )
            yield values(posteriors.unnest("y"))
            yield values(
                pb.compare(posteriors, "y", arm="g", control=0)[1:], ["expected_loss", "lower"]
            )
        for prior in [*priors, pb.IndependentNormalGamma(scale, scale, shape=2, rate=scale**2)]:
            fit = pb.lmb("y ~ 1", frame, prior, by="g")
            yield values(fit.summary())
            yield values(fit.predict(frame.head(2), interval="observation"))
            yield fit.sample(2, seed=1)["(Intercept)"].to_numpy()

    for ours, truth in zip(answers(scale), answers(1.0), strict=True):
        close(ours, truth * scale, rtol=1e-6)


PIECES = [
    "x", "y", "f", ".", "0", "1", "2", "1e9", "'a'", "`x`", "`", "(", ")", ",", "=", "==", ">", "~",
    "+", "-", "*", ":", "/", "^", "%in%", " ", "I(", "log(", "poly(", "scale(", "factor(", "C(",
    "offset(", "ref", "raw", "TRUE", "é",
]  # fmt: skip


@settings(seeded, max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=9))
def test_any_formula_fits_or_is_refused_in_words(pieces):
    df = pl.DataFrame({"y": [1.0, 3, 2, 7, 5], "x": [1, 2, 4, 8, 9], "f": list("ababa")})
    found = outcome(lambda: pb.lmb("y ~ " + "".join(pieces), df, pb.Normal(0, 1, sigma=1)))
    if not isinstance(found, Exception):
        assert found.summary()["sd"].is_finite().all()
    elif not isinstance(found, pb.FormulaError):
        assert re.search(r"\b[xyf]\b|\w\(.*\)|formula", str(found)), found
