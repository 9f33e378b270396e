"""Charts hold the right numbers, and render."""

import polars as pl
import polars_bayes as pb
import pytest
import vl_convert
from scipy import stats
from support import NN, close, regression_frame


def drawn(chart):
    """The largest table in a chart, which must render."""
    specification = chart.to_dict()
    assert "<path" in vl_convert.vegalite_to_svg(specification)
    return pl.DataFrame(max(specification["datasets"].values(), key=len))


@pytest.mark.parametrize(
    ("chart", "truths"),
    [
        (
            lambda: pb.plot_normal_normal(0, 1, 2, 3, 4),
            [stats.norm(0, 1), stats.norm(3, 1), stats.norm(1.5, 0.5**0.5)],
        ),
        (
            lambda: pb.plot_beta_binomial(4, 6, 14, 30),
            [stats.beta(4, 6), stats.beta(15, 17), stats.beta(18, 22)],
        ),
        (
            lambda: pb.plot_gamma_poisson(3, 4, 3, 9),
            [stats.gamma(a, scale=1 / b) for a, b in ((3, 4), (4, 9), (6, 13))],
        ),
    ],
)
def test_prior_likelihood_and_posterior(chart, truths):
    table = drawn(chart())
    for name, truth in zip(["prior", "scaled likelihood", "posterior"], truths, strict=True):
        curve = table.filter(model=name)
        assert curve.height > 100
        close(curve["density"], truth.pdf(curve["x"]))


def test_each_curve_can_be_switched_off():
    def models(**switches):
        return set(drawn(pb.plot_normal_normal(7, 1.5, 1.8, 6.1, 22, **switches))["model"])

    assert models(prior=False) == {"scaled likelihood", "posterior"}
    assert models(likelihood=False, posterior=False) == {"prior"}
    assert set(drawn(pb.plot_beta_binomial(0.5, 0.5))["model"]) == {"prior"}


def test_charts_of_a_fit():
    df = regression_frame(80)
    fit = pb.lmb("y ~ x + f", df, NN)
    close(drawn(pb.plot_coefficients(fit))["upper"], fit.summary()["upper"])
    curve = drawn(pb.plot_prior_posterior(fit)).filter(term="x", model="posterior")
    close(curve["density"], stats.norm(*fit.summary().select("mean", "sd").row(1)).pdf(curve["x"]))
    close(
        drawn(pb.plot_predictive_check(fit, df, seed=1)).filter(source="observed")["x"],
        df["y"].sort(),
    )


def test_charts_of_groups():
    df = regression_frame(60_000, 6000).rename({"g": "a.b"})
    fit = pb.lmb("y ~ x", df, NN, by="a.b")
    slopes = fit.summary().filter(term="x")["mean"].sort(descending=True)
    close(drawn(pb.plot_groups(fit, top=3))["mean"], [*slopes[:3], *slopes[-3:]])
    table = df.group_by("a.b").agg(pb.posterior("y", NN), raw=pl.col("y").mean())
    points = drawn(pb.plot_shrinkage(table, "y", raw="raw"))
    close(points["pooled"], points["raw"] * points["n"] / (points["n"] + 1))
    arms = df.group_by("f", side=pl.col("x") > 3).agg(pb.posterior("y"))
    assert (
        drawn(pb.plot_arms(arms, "y", arm="f", by="side")).select("arm", "segment").n_unique() == 6
    )
