"""Fitting regressions."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import inputs
import numpy as np
import peers
import polars as pl
import polars_bayes as pb
from harness import SIZES, Race, case
from peers import Y


def slopes(answer: Any) -> np.ndarray:
    if isinstance(answer, dict):
        return np.sort(answer["mean"][:, -1])
    if "coefficients" in answer:
        answer = answer.explode("coefficients").unnest("coefficients")
    return np.sort(
        answer.filter(pl.col("term") == answer["term"][-1], pl.col("n") > 4)["mean"].to_numpy()
    )


@case(
    "Survey: regression",
    "`{call}`, weights, {by} keys",
    SIZES,
    call=["lmb", "lazy lmb", "coefficients"],
    by=["String"],
)
@case("Survey: regression", "`{call}`, weights, {by} keys", SIZES, call=["lmb"], by=["two"])
def grouped_regression(rows: int, call: str, by: str) -> Race:
    frame = inputs.messy(rows).with_columns(h=pl.col("time") % 2)
    keys = ["g"] if by == "String" else ["g", "h"]
    ours = {
        "lmb": lambda: pb.lmb("y ~ k + x", frame, by=keys, weights="w").summary(),
        "lazy lmb": lambda: pb.lmb("y ~ k + x", frame.lazy(), by=keys, weights="w").summary(),
        "coefficients": lambda: frame.group_by(keys).agg(
            pb.coefficients("y ~ k + x", weights="w"), n=Y.count()
        ),
    }[call]
    return Race(
        ours,
        {"Polars + NumPy": lambda: peers.cross_products(frame, keys, ["k", "x"], "w")},
        slopes,
        rtol=1e-5,
    )


@case("Survey: regression", "`lmb`, 100 predictors", (100_000, 1_000_000))
def wide(rows: int) -> Race:
    frame, terms = inputs.regression(rows, 1, 100)
    frame = frame.drop("g")
    rival = {"NumPy": lambda: peers.numpy_gram(frame, terms)["mean"][0]}
    return Race(
        lambda: pb.lmb("y ~ .", frame).summary(),
        rival,
        lambda table: table["mean"][1:],
        lambda mean: mean[1:],
    )


@case(
    "Survey: regression",
    "`lmb`, a {keys} factor of 200 levels",
    SIZES,
    keys=["String", "Enum", "Categorical"],
)
def many_levels(rows: int, keys: str) -> Race:
    frame, _ = inputs.regression(rows, 200, 1, keys)
    x, y = pl.col("x0"), pl.col("y")

    def from_cell_sums() -> float:
        sums = {
            "n": pl.len(),
            "x": x.sum(),
            "y": y.sum(),
            "xx": (x * x).sum(),
            "xy": (x * y).sum(),
            "yy": (y * y).sum(),
        }
        cells = frame.lazy().group_by("g").agg(**sums).sort("g").collect()
        gram = np.diag(np.append(cells["n"], [cells["xx"].sum(), cells["yy"].sum()]))
        gram[:-2, -2:] = cells.select("x", "y").to_numpy()
        gram[-2, -1] = cells["xy"].sum()
        return peers.least_squares((gram + np.triu(gram, 1).T)[None], np.array([rows]))["mean"][
            0, -1
        ]

    return Race(
        lambda: pb.lmb("y ~ g + x0", frame).summary(),
        {"Polars + NumPy, by cell": from_cell_sums},
        lambda table: table["mean"][-1],
        float,
    )


@case("Survey: regression", "`lmb`, flight delays by {by}", [336_776], by=["tailnum", "dest"])
def real_data(rows: int, by: str) -> Race:
    frame = inputs.flights().rename({"arr_delay": "y"})
    frame = frame.filter(
        pl.col("dep_delay").filter(Y.is_not_null()).n_unique().over(by) > 1, Y.count().over(by) > 4
    )
    rival = {"Polars + NumPy": lambda: peers.cross_products(frame, [by], ["dep_delay"])}
    return Race(lambda: pb.lmb("y ~ dep_delay", frame, by=by).summary(), rival, slopes)


@case("Survey: regression", "`lmb_dask`, 8 Parquet files, 2 threads", SIZES)
def cluster(rows: int) -> Race:
    import dask
    from distributed import Client

    client = Client(processes=False, threads_per_worker=2, n_workers=1, dashboard_address=None)
    folder, frame = tempfile.TemporaryDirectory(), inputs.messy(rows).select("g", "k", "x", "y")
    paths = [Path(folder.name) / f"{index}.parquet" for index in range(8)]
    for path, part in zip(paths, frame.iter_slices(-(-rows // 8)), strict=True):
        part.write_parquet(path)

    def from_sums() -> dict[str, Any]:
        parts = [dask.delayed(sums_of)(path) for path in paths]
        table = pl.concat(client.compute(parts, sync=True)).lazy().group_by("g").sum()
        return peers.from_cross_products(table, ["g"], 2)

    return Race(
        lambda: pb.lmb_dask("y ~ k + x", paths, by="g", client=client).summary(),
        {"Dask + Polars + NumPy": from_sums},
        slopes,
        rtol=1e-5,
        close=lambda: (client.shutdown(), folder.cleanup()),
    )


def sums_of(path: Path) -> pl.DataFrame:
    return peers.product_sums(pl.scan_parquet(path), ["g"], ["k", "x"]).collect()
