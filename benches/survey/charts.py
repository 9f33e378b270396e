"""Building each chart. Those whose cost is Altair's alone have no peer."""

from __future__ import annotations

from typing import Any

import inputs
import numpy as np
import peers
import polars as pl
import polars_bayes as pb
from harness import SIZES, Race, case


@case(
    "Survey: charts",
    "`plot_{chart}`",
    [100],
    chart=[
        "normal_normal",
        "beta_binomial",
        "gamma_poisson",
        "coefficients",
        "prior_posterior",
        "arms",
    ],
)
def fixed_size(rows: int, chart: str) -> Race:
    frame, prior = inputs.regression(rows, 3, 2)[0], pb.Normal(0, 9, sigma=1)
    fit = pb.lmb("y ~ x0 + x1", frame, prior)
    arms = frame.group_by("g").agg(pb.posterior("y", prior))
    draw = {
        "normal_normal": lambda: pb.plot_normal_normal(2, 3, 1, 0.25, rows),
        "beta_binomial": lambda: pb.plot_beta_binomial(2, 3, rows // 4, rows),
        "gamma_poisson": lambda: pb.plot_gamma_poisson(2, 3, rows // 4, rows),
        "coefficients": lambda: pb.plot_coefficients(fit),
        "prior_posterior": lambda: pb.plot_prior_posterior(fit),
        "arms": lambda: pb.plot_arms(arms, "y", arm="g"),
    }[chart]
    return Race(draw, {}, lambda _: [])


@case("Survey: charts", "`plot_groups`, 50 rows a group", SIZES)
def caterpillar(rows: int) -> Race:
    import altair as alt

    frame = inputs.keyed(rows, rows // 50, "String")
    fit, stored = pb.lmb("y ~ 1", frame, by="g"), frame.group_by("g").agg(peers.moments())

    def by_hand() -> Any:
        ends = pl.concat([stored.top_k(10, by="mean"), stored.bottom_k(10, by="mean")]).unique("g")
        base = alt.Chart(peers.with_t_intervals(ends.sort("mean", descending=True)))
        base = base.encode(alt.Y("g:N", sort=None))
        bars = base.mark_rule().encode(
            alt.X("lower:Q", scale=alt.Scale(zero=False)), alt.X2("upper:Q")
        )
        tooltip = [alt.Tooltip("n:Q"), alt.Tooltip("mean:Q")]
        return bars + base.mark_circle().encode(alt.X("mean:Q"), tooltip=tooltip)

    return Race(
        lambda: pb.plot_groups(fit), {"Polars + Altair": by_hand}, lambda chart: chart.data["lower"]
    )


@case("Survey: charts", "`plot_shrinkage`, 10 rows a group", SIZES)
def shrinkage(rows: int) -> Race:
    import altair as alt

    grouped = inputs.keyed(rows, rows // 10).group_by("g")
    table = grouped.agg(pb.posterior("y", pb.Normal(70, 3, sigma=13)), raw=pl.col("y").mean())

    def by_hand() -> Any:
        points = table.unnest("y").select("raw", "n", pooled="mean").sort("raw")
        points = points[np.linspace(0, points.height - 1, min(points.height, 2000)).astype(int)]
        free, base = alt.Scale(zero=False), alt.Chart(points)
        marks = base.mark_circle().encode(
            alt.X("raw:Q", scale=free),
            alt.Y("pooled:Q", scale=free),
            alt.Color("n:Q", scale=alt.Scale(type="log")),
        )
        line = alt.Chart(points["pooled",]).mark_line()
        return marks + line.encode(alt.X("pooled:Q"), alt.Y("pooled:Q"))

    return Race(
        lambda: pb.plot_shrinkage(table, "y", raw="raw"),
        {"Polars + Altair": by_hand},
        lambda chart: chart.layer[0].data["pooled"],
    )


@case("Survey: charts", "`plot_predictive_check`", (100, 100_000, 1_000_000))
def predictive_check(rows: int) -> Race:
    import altair as alt

    frame, rng = inputs.regression(rows, 1, 1)[0], np.random.default_rng()
    fit, stored = pb.lmb("y ~ x0", frame), peers.numpy_gram(frame, ["x0"])
    places = np.linspace(0, rows - 1, min(101, rows)).astype(int)

    def simulated() -> np.ndarray:
        variance = stored["variance"][0] * (rows - 2) / rng.chisquare(rows - 2)
        a, b = rng.multivariate_normal(stored["mean"][0], variance * stored["inverse"][0])
        return rng.normal(a + b * frame["x0"].to_numpy(), np.sqrt(variance))

    def by_hand() -> Any:
        curves = [np.sort(simulated())[places] for _ in range(30)]
        x = np.concatenate([*curves, np.sort(frame["y"].to_numpy())[places]])
        sets, shares = np.repeat(np.arange(31), len(places)), np.tile(places / rows, 31)
        lines = pl.DataFrame({"x": x, "share": shares, "set": sets, "observed": sets == 30})
        colour = alt.Color("observed:N", scale=alt.Scale(range=["grey", "black"]))
        return (
            alt.Chart(lines)
            .mark_line()
            .encode(alt.X("x:Q"), alt.Y("share:Q"), colour, alt.Detail("set:N"))
        )

    return Race(
        lambda: pb.plot_predictive_check(fit, frame),
        {"NumPy + Altair": by_hand},
        lambda chart: chart.data["x"].median(),
        atol=3 / rows**0.5,
    )
