"""lmerb's whole posterior, beside the point estimates of its peers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import inputs
import numpy as np
import polars as pl
import polars_bayes as pb
from harness import Race, case

TABLE = "Multilevel"
ROOT = Path(__file__).parents[1]

#: Not distributed with the project.
INSTEVAL = ROOT.parent / "shared" / "reference" / "data" / "InstEval.parquet"


def whole_posterior(formula: str, data: pl.DataFrame) -> np.ndarray:
    fit = pb.lmerb(formula, data)
    fit.spreads()
    for group in fit.groupings:
        fit.effects(group)
    return fit.summary()["mean"].to_numpy()


def race(formula: str, data: pl.DataFrame, peers: dict[str, Any], atol: float) -> Race:
    """Each peer gives its fixed effects, which agree with our means to `atol`."""
    return Race(lambda: whole_posterior(formula, data), peers, np.asarray, atol=atol)


def with_glmm(formula: str, data: pl.DataFrame) -> dict[str, Any]:
    import glmm

    # It takes a grouping as text.
    keys = [name for name in data.columns if f"| {name})" in formula]
    table = data.with_columns(pl.col(keys).cast(pl.String))
    return {"glmm": lambda: glmm.fit(table, formula).beta}


def grouped(rows: int, *, slope_sd: float = 0.0, outer_sd: float = 0.0) -> pl.DataFrame:
    """Twenty rows in each group g, on average, and 500 of those groups in each h."""
    rng = np.random.default_rng(5)
    groups = rows // 20
    g, x = rng.integers(0, groups, rows), rng.normal(size=rows)
    effects = rng.normal(size=(3, groups))
    y = 1 + effects[0, g] + (2 + slope_sd * effects[1, g]) * x + outer_sd * effects[2, g // 500]
    return pl.DataFrame({"g": g, "h": g // 500, "x": x, "y": y + rng.normal(size=rows)})


def insteval(rows: int) -> Race:
    formula, data = "y ~ service + (1 | s) + (1 | d) + (1 | dept)", pl.read_parquet(INSTEVAL)
    return race(formula, data, with_glmm(formula, data), 0.005)


if INSTEVAL.exists():
    case(TABLE, "InstEval, 3 crossed factors", [73_421], 2)(insteval)


@case(TABLE, "flights by plane, destination and carrier", [327_346], 2)
def flights(rows: int) -> Race:
    formula = "arr_delay ~ dep_delay + (1 | tailnum) + (1 | dest) + (1 | carrier)"
    columns = ["arr_delay", "dep_delay", "tailnum", "dest", "carrier"]
    data = inputs.flights().select(columns).drop_nulls().head(rows).rechunk()
    return race(formula, data, with_glmm(formula, data), 0.2)


@case(TABLE, "a slope in 100,000 groups", [2_000_000], 3)
def slopes(rows: int) -> Race:
    import mixedlm_rs

    data = grouped(rows, slope_sd=0.5)
    table = data.to_pandas()

    def peer() -> np.ndarray:
        return mixedlm_rs.mixedlm("y ~ x", table, groups="g", re_formula="~x").fit().fe_params

    return race("y ~ x + (x | g)", data, {"mixedlm-rs": peer}, 0.001)


@case(TABLE, "100,000 groups nested in 200", [2_000_000], 20)
def nested(rows: int) -> Race:
    import mixedlm

    formula, data = "y ~ x + (1 | h) + (1 | g)", grouped(rows, outer_sd=0.7)
    peers = {"mixedlm": lambda: list(mixedlm.lmer(formula, data).fixef().values())}
    return race(formula, data, peers, 0.005)


@case(TABLE, "sleepstudy", [180])
def sleepstudy(rows: int) -> Race:
    formula = "Reaction ~ Days + (1 + Days | Subject)"
    data = pl.read_csv(ROOT / "tests" / "data" / "sleepstudy.csv")
    return race(formula, data, with_glmm(formula, data), 0.01)
