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
