"""Every public call at three sizes, on untidy inputs, beside the best way to do without it."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import inputs
import numpy as np
import peers
import polars as pl
import polars_bayes as pb
from harness import Race, case
from scipy import special
from targets import intervals

SIZES = (100, 100_000, 10_000_000)
KNOWN = pb.Normal(2, 3, sigma=2.5)
Y, W = pl.col("y").cast(pl.Float64), pl.col("w")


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


def aggregated(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(4)
    n = rng.integers(5, 5000, rows)
    return pl.DataFrame(
        {
            "g": np.arange(rows),
            "n": n,
            "mean": rng.binomial(n, 0.2) / n,
            "var": rng.uniform(1, 2, rows),
        }
    )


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


@case("Survey: regression", "`lmb`, 100 predictors", (1000, 100_000, 1_000_000))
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
    (2000, *SIZES[1:]),
    keys=["String", "Enum"],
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


@case(
    "Survey: a fit",
    "`{call}`, {by}",
    SIZES,
    call=["predict", "influence", "residuals"],
    by=["grouped", "ungrouped"],
)
def row_answers(rows: int, call: str, by: str) -> Race:
    frame = inputs.messy(rows).drop_nulls().filter(pl.len().over("g") > 4)
    keys = ["g"] if by == "grouped" else []
    fit = pb.lmb("y ~ k + x", frame, by=keys)
    stored = peers.cross_products(frame if keys else frame.with_columns(g=0), ["g"], ["k", "x"])
    n = fit.summary()["n"].gather_every(3).to_numpy()
    numbers = {f"b{i}": stored["mean"][:, i] for i in range(3)} | {
        "s2": stored["variance"],
        "t": peers.t_quantile(n - 3),
    }
    numbers |= {f"v{i}{j}": stored["inverse"][:, i, j] for i in range(3) for j in range(i, 3)}
    table = stored["keys"].with_columns(**numbers)
    own = {name: pl.col(name) if keys else pl.lit(values[0]) for name, values in numbers.items()}
    terms = [pl.lit(1.0), pl.col("k"), pl.col("x")]
    mean = sum(own[f"b{i}"] * terms[i] for i in range(3))
    leverage = sum(
        (1 + (i < j)) * own[f"v{i}{j}"] * terms[i] * terms[j] for i in range(3) for j in range(i, 3)
    )
    m, h = pl.col("m"), pl.col("h")
    error, standardised = (own["s2"] * h).sqrt(), (Y - m) / (own["s2"] * (1 - h)).sqrt()
    outputs = {
        "predict": {
            "mean": m,
            "sd": error,
            "lower": m - own["t"] * error,
            "upper": m + own["t"] * error,
        },
        "influence": {
            "fitted": m,
            "residual": Y - m,
            "std": standardised,
            "h": h,
            "cook": standardised**2 * h / (3 * (1 - h)),
        },
        "residuals": {"residual": Y - m},
    }[call]
    query = (
        frame.lazy().join(table.lazy(), on="g", how="left", maintain_order="left")
        if keys
        else frame.lazy()
    )
    rival = {"Polars": lambda: query.with_columns(m=mean, h=leverage).select(**outputs).collect()}
    return Race(
        lambda: getattr(fit, call)(frame),
        rival,
        lambda answer: pl.DataFrame(answer).to_series(-1).head(1000),
        rtol=1e-4,
        atol=1e-6,
    )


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

    def dispersion() -> np.ndarray:
        rate, table = variance * df / 2, np.arange(df.max() + 1) / 2
        return [rate / special.gammainccinv(table, p)[df] for p in (0.025, 0.975)][1]

    def criteria() -> np.ndarray:
        rate, digamma = variance * df / 2, special.digamma(df / 2)
        mean_deviance = n * (np.log(2 * np.pi * rate) - digamma) + df + 2
        pd = n * (np.log(df / 2 - 1) - digamma) + 4
        return stored["keys"].with_columns(dic=mean_deviance + pd, pd=pd)["dic"].to_numpy()

    def tail(weights: np.ndarray) -> np.ndarray:
        error = np.sqrt(
            variance[:, None] * np.einsum("ki,gij,kj->gk", weights, np.linalg.inv(gram), weights)
        )
        half, centre = peers.t_quantile(df)[:, None] * error, mean @ weights.T
        return [centre - half, centre + half, special.stdtr(df[:, None], -centre / error)][
            2
        ].ravel()

    ours, rival = {
        "dispersion": (lambda: fit.dispersion()["upper"], dispersion),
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


@case("Survey: priors and arrays", "`rlmb`, 1 draw of 5 coefficients", SIZES)
def one_draw(rows: int) -> Race:
    rng, prior = np.random.default_rng(0), pb.Normal(0, 10, sigma=1)
    x, y = rng.normal(size=(rows, 5)), rng.normal(size=rows)
    rival = {"NumPy": lambda: peers.numpy_draws(x, y, 1, rng)}
    return Race(lambda: pb.rlmb(x, y, prior, 1, seed=rng), rival, np.asarray, atol=9 / rows**0.5)


@case("Survey: priors and arrays", "`prior_setup`, 4 predictors", SIZES)
def setup(rows: int) -> Race:
    frame, terms = inputs.regression(rows, 1, 4)
    frame = frame.drop("g")
    return Race(
        lambda: pb.prior_setup("y ~ .", frame).Sigma_0,
        {"NumPy": lambda: 99 * peers.numpy_gram(frame, terms)["inverse"][0]},
        np.asarray,
    )


@case(
    "Survey: priors and arrays",
    "`learn_prior`, {family}, 10 rows a group",
    (1000, *SIZES[1:]),
    family=["normal", "beta", "gamma"],
)
def learning(rows: int, family: str) -> Race:
    from scipy import optimize

    rng, frame = np.random.default_rng(6), inputs.keyed(rows, rows // 10, "String")
    size, rate = rng.integers(1, 40, rows), 0.05 + (frame["g"].hash().to_numpy() % 100) / 500
    frame = frame.with_columns(y=rng.binomial(size, rate), size=size)
    options = {"normal": {}, "beta": {"trials": "size"}, "gamma": {"exposure": "size"}}[family]

    def maximum_likelihood() -> float:
        """The prior's mean, with groups of equal totals counted together."""
        totals = (
            frame.lazy()
            .group_by("g")
            .agg(
                pl.col("y").sum(),
                n=pl.len() if family == "normal" else pl.col("size").sum(),
                v=pl.col("y").var(0),
            )
            .collect()
        )
        y, n, times = totals.group_by("y", "n").len().to_numpy().T.astype(float)
        within = (totals["v"] * totals["n"]).sum() / (rows - totals.height)

        def cost(logs: np.ndarray) -> float:
            a, b = np.exp(logs)
            if family == "normal":
                return times @ (np.log(b + within / n) + (y / n - a) ** 2 / (b + within / n)) / rows
            if family == "beta":
                return times @ (special.betaln(a, b) - special.betaln(a + y, b + n - y)) / rows
            return (
                times
                @ (
                    special.gammaln(a)
                    - special.gammaln(a + y)
                    + (a + y) * np.log(b + n)
                    - a * np.log(b)
                )
                / rows
            )

        a, b = np.exp(optimize.minimize(cost, [1, 2]).x)
        return {"normal": a, "beta": a / (a + b), "gamma": a / b}[family]

    def mean_of(prior: pb.Prior) -> float:
        return pl.select(pb.posterior_from_stats(prior, n=0, mean=0)).item()["mean"]

    return Race(
        lambda: pb.learn_prior(frame, "y", by="g", family=family, **options),
        {"Polars + SciPy": maximum_likelihood},
        mean_of,
        float,
        rtol=0.01,
    )
