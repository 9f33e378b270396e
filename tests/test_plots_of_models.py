"""Charts of generalised and multilevel fits."""

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import special
from support import close
from test_plots import drawn, table_with


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, group, size = rng.normal(size=300), rng.integers(0, 30, 300), rng.integers(5, 50, 300)
    predictor = x + rng.normal(0, 0.5, 30)[group]
    successes = rng.binomial(size, special.expit(predictor))
    columns = {"x": x, "g": group, "size": size, "k": successes, "f": size - successes}
    return pl.DataFrame(columns).with_columns(y=predictor + rng.normal(size=300))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ x", {"family": "binomial", "trials": "size"}),
        ("cbind(k, f) ~ x", {"family": "binomial"}),
        ("k ~ x", {"family": "poisson", "exposure": "size"}),
    ],
)
def test_counts_are_drawn_per_trial_or_unit_of_exposure(rows, formula, options):
    fit = pb.glmb(formula, rows, **options)
    for interval in ("mean", "observation"):
        chart = pb.plot_fit(fit, rows, "x", interval=interval)
        close(drawn(chart)["y"], rows["k"] / rows["size"])
        line = table_with(chart, "mean")
        close(line["mean"], fit.predict(line.select("x", size=1))["mean"])
    close(drawn(pb.plot_coefficients(fit))["upper"], fit.summary()["upper"])
    assert set(drawn(pb.plot_prior_posterior(fit))["model"]) == {"prior", "posterior"}


@pytest.mark.parametrize("dtype", [pl.Int8, pl.String, pl.Categorical, pl.Float64, pl.Date])
def test_a_multilevel_line_is_for_a_new_group_unless_groups_are_named(rows, dtype):
    keyed = rows.with_columns(pl.col("g").cast(pl.String if dtype == pl.Categorical else dtype))
    keyed = keyed.cast({"g": dtype})
    fit = pb.lmerb("y ~ x + (1 | g)", keyed)
    line = table_with(pb.plot_fit(fit, keyed, "x"), "mean")
    intercept, slope = fit.summary()["mean"]
    close(line["mean"], intercept + slope * line["x"], rtol=0, atol=1e-6)
    lines = table_with(pb.plot_fit(fit, keyed.filter(rows["g"] < 3), "x", by="g"), "mean")
    assert lines["line"].n_unique() == 3


def test_a_caterpillar_of_effects(rows):
    nested = rows.with_columns(n=pl.col("g") % 4)
    fit = pb.lmerb("y ~ x + (1 | n) + (1 + x | g)", nested)
    for total in (False, True):
        slopes = fit.effects("g", total=total).filter(term="x")["mean"].sort(descending=True)
        chart = pb.plot_groups(fit, group="g", top=2, total=total)
        close(drawn(chart)["mean"], slopes[[0, 1, -2, -1]])
    assert sorted(drawn(pb.plot_groups(fit, group="n"))["label"]) == [*"0123"]
    with pytest.raises(ValueError, match="group must name one of"):
        pb.plot_groups(fit)
    with pytest.raises(ValueError, match="term names 'x'"):
        pb.plot_groups(fit, "x", group="n")
    assert drawn(pb.plot_groups(pb.lmerb("y ~ x + (1 | g)", rows))).height == 20


def test_a_predictive_check_of_successes_and_failures(rows):
    fit = pb.glmb("cbind(k, f) ~ x", rows, family="binomial")
    medians = drawn(pb.plot_predictive_check(fit, rows, seed=1)).filter(share=0.5)["x"]
    close(medians, rows["k"].median(), rtol=0.2)
