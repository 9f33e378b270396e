"""Answers for each group of a fit, and its upkeep."""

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
from scipy import special


def fitted_groups(rows: int) -> tuple[pl.DataFrame, pb.Fit, dict[str, Any]]:
    frame = inputs.keyed(rows, rows // 50, "String").with_columns(
        x=np.random.default_rng(5).normal(size=rows)
    )
    return frame, pb.lmb("y ~ x", frame, by="g"), peers.cross_products(frame, ["g"], ["x"])


@case(
    "Survey: a fit", "`{call}`, 50 draws a group", SIZES, call=["sample", "to_xarray", "simulate"]
)
def drawing(rows: int, call: str) -> Race:
    (frame, fit, stored), rng = fitted_groups(rows), np.random.default_rng()
    df, new = (
        fit.summary()["n"].gather_every(2).to_numpy()[:, None] - 2,
        frame.unique("g").sort("g"),
    )

    def with_numpy() -> Any:
        sigma = np.sqrt(stored["variance"][:, None] * df / rng.chisquare(df, (len(df), 50)))
        noise = rng.standard_normal((len(df), 50, 2)) @ np.linalg.cholesky(stored["inverse"]).mT
        beta = stored["mean"][:, None] + sigma[..., None] * noise
        if call == "simulate":
            return (
                beta[..., 0]
                + beta[..., 1] * new["x"].to_numpy()[:, None]
                + sigma * rng.standard_normal(sigma.shape)
            )
        if call == "to_xarray":
            return {"sigma": sigma, "coefficients": beta}
        keys = stored["keys"][np.repeat(np.arange(len(df)), 50)]
        return keys.with_columns(
            a=beta[..., 0].ravel(), b=beta[..., 1].ravel(), **{"(sigma)": sigma.ravel()}
        )

    ours, pick = {
        "sample": (lambda: fit.sample(50), lambda table: table["(sigma)"].mean()),
        "to_xarray": (lambda: fit.to_xarray(50, chains=1), lambda data: data["sigma"].mean()),
        "simulate": (lambda: fit.simulate(new, 50), np.mean),
    }[call]
    return Race(ours, {"NumPy": with_numpy}, pick, rtol=1.5 / rows**0.5)


@case(
    "Survey: a fit",
    "`{call}`, 50 rows a group",
    SIZES,
    call=["dispersion", "vcov", "criteria", "contrast", "tail_probabilities"],
)
def group_answers(rows: int, call: str) -> Race:
    _, fit, stored = fitted_groups(rows)
    n, gram = fit.summary()["n"].gather_every(2).to_numpy(), np.linalg.inv(stored["inverse"])
    df, variance, mean = n - 2, stored["variance"], stored["mean"]

    def dispersion() -> pl.DataFrame:
        shape, shapes = df / 2, np.arange(df.max() + 1) / 2
        rate = variance * shape
        lower, upper = (rate / special.gammainccinv(shapes, p)[df] for p in (0.025, 0.975))
        centre = rate / (shape - 1)
        columns = {
            "mean": centre,
            "sd": centre / np.sqrt(shape - 2),
            "lower": lower,
            "upper": upper,
        }
        return stored["keys"].hstack(pl.DataFrame(columns))

    def criteria() -> np.ndarray:
        dic, pd = peers.flat_dic(n, 2, variance)
        return stored["keys"].with_columns(dic=dic, pd=pd)["dic"].to_numpy()

    def tail(weights: np.ndarray) -> np.ndarray:
        error = np.sqrt(
            variance[:, None] * np.einsum("ki,gij,kj->gk", weights, np.linalg.inv(gram), weights)
        )
        half, centre = peers.t_quantile(df)[:, None] * error, mean @ weights.T
        return [centre - half, centre + half, special.stdtr(df[:, None], -centre / error)][
            2
        ].ravel()

    ours, rival = {
        "dispersion": (lambda: fit.dispersion()["upper"], lambda: dispersion()["upper"]),
        "vcov": (fit.vcov, lambda: np.linalg.inv(gram) * (variance * df / (df - 2))[:, None, None]),
        "criteria": (lambda: fit.criteria()["dic"], criteria),
        "contrast": (
            lambda: fit.contrast([0.01, 1])["prob_below"],
            lambda: tail(np.array([[0.01, 1]])),
        ),
        "tail_probabilities": (
            lambda: fit.tail_probabilities()["prob_below"],
            lambda: tail(np.eye(2)),
        ),
    }[call]
    return Race(ours, {"NumPy + SciPy": rival}, np.asarray)


@case(
    "Survey: a fit", "`{call}`, 50 rows a group", SIZES, call=["update", "merge", "save and load"]
)
def upkeep(rows: int, call: str) -> Race:
    frame, fit, _ = fitted_groups(rows)
    more, x, y = frame.head(rows // 20), pl.col("x"), pl.col("y")
    other, path = (
        pb.lmb("y ~ x", more, by="g"),
        Path(tempfile.gettempdir()) / "polars-bayes-bench.parquet",
    )

    def sums(part: pl.DataFrame) -> pl.DataFrame:
        return (
            part.lazy()
            .group_by("g")
            .agg(x.sum(), y.sum(), xx=(x * x).sum(), xy=(x * y).sum(), yy=(y * y).sum(), n=pl.len())
            .collect()
        )

    def added(a: pl.DataFrame, b: pl.DataFrame) -> pl.DataFrame:
        return pl.concat([a, b]).lazy().group_by("g").sum().sort("g").collect()

    kept, extra = sums(frame), sums(more)
    ours, rival = {
        "update": (lambda: fit.update(more), lambda: added(kept, sums(more))),
        "merge": (lambda: fit.merge(other), lambda: added(kept, extra)),
        "save and load": (
            lambda: (fit.save(path), pb.load(path))[1],
            lambda: (kept.write_parquet(path), pl.read_parquet(path))[1],
        ),
    }[call]
    return Race(
        ours, {"Polars, raw sums": rival}, lambda result: result.n, lambda table: table["n"].sum()
    )


@case("Survey: a fit", "`{call}`, 50 rows a group", SIZES, call=["prior_check", "compare_fits"])
def checks(rows: int, call: str) -> Race:
    frame, flat, stored = fitted_groups(rows)
    n = flat.summary()["n"].gather_every(2).to_numpy()
    twice = np.repeat(np.arange(len(n)), 2)
    if call == "prior_check":
        fit, limit = pb.lmb("y ~ x", frame, pb.Normal(0, 20, sigma=13), by="g"), 20 * peers.Z

        def conflicts() -> pl.DataFrame:
            variances = stored["variance"][:, None] * np.einsum("gii->gi", stored["inverse"])
            half = (peers.t_quantile(n - 2)[:, None] * np.sqrt(variances)).ravel()
            mean, table = stored["mean"].ravel(), stored["keys"][twice]
            ratio = np.abs(mean) / (half + limit)
            return table.with_columns(
                term=pl.Series(fit.terms).gather(np.tile([0, 1], len(n))),
                prior_lower=-limit,
                prior_upper=limit,
                data_lower=mean - half,
                data_upper=mean + half,
                ratio=ratio,
                conflict=ratio > 1,
            )

        return Race(fit.prior_check, {"NumPy + SciPy": conflicts}, lambda table: table["ratio"])
    fits = {"slope": flat, "level": pb.lmb("y ~ 1", frame, by="g")}
    spread = frame.group_by("g").agg(pl.col("y").var()).sort("g")["y"].to_numpy()

    def ranked() -> pl.DataFrame:
        found = [peers.flat_dic(n, 2, stored["variance"]), peers.flat_dic(n, 1, spread)]
        dic, pd = np.stack(found, -1)
        order = dic.argsort(1)
        dic, pd = np.take_along_axis(dic, order, 1), np.take_along_axis(pd, order, 1)
        return stored["keys"][twice].with_columns(
            model=pl.Series(list(fits)).gather(order.ravel()),
            n=n[twice],
            dic=dic.ravel(),
            pd=pd.ravel(),
            delta_dic=(dic - dic[:, :1]).ravel(),
        )

    return Race(
        lambda: pb.compare_fits(fits),
        {"NumPy + SciPy": ranked},
        lambda table: table["dic", "delta_dic"],
    )
