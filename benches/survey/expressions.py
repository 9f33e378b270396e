"""Expressions in every context."""

from __future__ import annotations

from typing import Any

import inputs
import numpy as np
import peers
import polars as pl
import polars_bayes as pb
from harness import SIZES, Race, case
from inputs import aggregated
from peers import Y
from scipy import special
from targets import comparing, intervals

KNOWN = pb.Normal(2, 3, sigma=2.5)
W = pl.col("w")


def by_hand(kind: str) -> tuple[pl.Expr, list[pl.Expr], Any]:
    """Our expression, and the aggregations and last step that give the same intervals."""
    if kind == "known sigma":
        sums, columns = peers.known_sigma(Y, 2, 3, 2.5)
        return pb.posterior("y", KNOWN), sums, lambda table: table.with_columns(columns)
    if kind == "t":
        return pb.posterior("y"), peers.moments(), peers.with_t_intervals
    if kind == "weighted t":
        weight = pl.when(Y.is_not_null()).then(W).sum()
        mean = (W * Y).sum() / weight
        variance = (W * (Y - mean) ** 2).sum() / (Y.count() - 1.0)
        sums = [
            Y.count().alias("n"),
            weight.alias("weight"),
            mean.alias("mean"),
            variance.alias("var"),
        ]
        return pb.posterior("y", weights="w"), sums, peers.with_t_intervals
    hits, trials, n = pl.col("hits").sum(), pl.col("trials").sum(), pl.len().alias("n")
    if kind == "Beta":
        sums = [n, (1.0 + hits).alias("alpha"), (4.0 + trials - hits).alias("beta")]
        return pb.posterior("hits", pb.Beta(1, 4), trials="trials"), sums, peers.with_beta_intervals
    sums = [n, (1.0 + hits).alias("shape"), (4.0 + trials).alias("rate")]
    return pb.posterior("hits", pb.Gamma(1, 4), exposure="trials"), sums, peers.with_gamma_intervals


@case(
    "Survey: expressions",
    "`posterior`, {kind}, {context}",
    SIZES,
    kind=["known sigma", "t", "weighted t", "Beta", "Gamma"],
    context=["eager", "lazy"],
)
@case(
    "Survey: expressions",
    "`posterior`, {kind}, {context}",
    SIZES,
    kind=["t", "Beta"],
    context=["select", "over", "lazy over", "rolling", "dynamic"],
)
def posterior(rows: int, kind: str, context: str) -> Race:
    frame, (expr, sums, finish) = inputs.messy(rows), by_hand(kind)
    if context.endswith("over"):
        source = frame.lazy() if context == "lazy over" else frame

        def joined() -> pl.DataFrame:
            table = finish(frame.lazy().group_by("g").agg(sums).collect())
            return frame.select("g").join(table, on="g", how="left", maintain_order="left")

        return Race(
            lambda: source.select("g", expr.over("g")).lazy().collect(),
            {"Polars + SciPy": joined},
            lambda table: intervals(table.head(1000)),
        )
    query = {
        "eager": lambda exprs: frame.group_by("g").agg(exprs),
        "lazy": lambda exprs: frame.lazy().group_by("g").agg(exprs).collect(),
        "select": lambda exprs: frame.select(exprs).with_columns(g=0),
        "rolling": lambda exprs: frame.rolling("time", period="20i").agg(exprs),
        "dynamic": lambda exprs: frame.group_by_dynamic("time", every="20i").agg(exprs),
    }[context]
    return Race(lambda: query(expr), {"Polars + SciPy": lambda: finish(query(sums))}, intervals)


@case("Survey: expressions", "`posterior_from_stats`, t", SIZES)
def from_stats(rows: int) -> Race:
    frame = aggregated(rows)
    expr = pb.posterior_from_stats(pb.Flat(), n="n", mean="mean", sd=pl.col("var").sqrt())
    return Race(
        lambda: frame.select("g", expr),
        {"Polars + SciPy": lambda: peers.with_t_intervals(frame)},
        intervals,
    )


@case(
    "Survey: expressions",
    "`{call}`, Beta",
    SIZES,
    call=["quantile", "prob_above", "prob_below", "sample"],
)
def queries(rows: int, call: str) -> Race:
    frame = aggregated(rows // 10 if call == "sample" else rows).select(
        "g", pb.posterior_from_stats(pb.Beta(1, 4), n="n", mean="mean")
    )
    a, b = (frame["posterior"].struct[name].to_numpy() for name in ("alpha", "beta"))
    if call == "sample":
        rng = np.random.default_rng()
        rival = {
            "NumPy": lambda: pl.DataFrame(
                {
                    "g": np.repeat(frame["g"].to_numpy(), 10),
                    "posterior": rng.beta(np.repeat(a, 10), np.repeat(b, 10)),
                }
            )
        }
        return Race(
            lambda: pb.sample(frame, "posterior", 10, by="g"),
            rival,
            lambda table: table["posterior"].mean(),
            atol=0.5 / rows**0.5,
        )
    functions = {
        "quantile": lambda: special.betaincinv(a, b, 0.21),
        "prob_above": lambda: special.betainc(b, a, 0.79),
        "prob_below": lambda: special.betainc(a, b, 0.21),
    }
    return Race(
        lambda: frame.select(getattr(pb, call)("posterior", 0.21)).to_series(),
        {"SciPy": functions[call]},
        np.asarray,
    )


@case("Survey: expressions", "`compare`, 3 Normal arms a segment", (99_999, 999_999))
def arms(rows: int) -> Race:
    return comparing(rows, "Normal", 1000)
