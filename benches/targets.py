"""The races that have a target."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import inputs
import numpy as np
import peers
import polars as pl
import polars_bayes as pb
from harness import Race, case

GROUPS = (100, 10_000, 1_000_000)
FEWER_GROUPS = (100, 10_000, 100_000)
KNOWN = pb.Normal(72, 15, sigma=13.6)
TEN_MILLION = [10_000_000]


def intervals(table: pl.DataFrame) -> np.ndarray:
    """The interval ends in key order, for the groups with enough rows to have every moment."""
    table = table.unnest(pl.selectors.struct())
    rows = table.filter(pl.col("n") > 3).sort(name for name in ("g", "h", "time") if name in table)
    return rows.select("lower", "upper").to_numpy()


@case(
    "Expressions",
    "known sigma, {groups:,} groups, {engine}",
    TEN_MILLION,
    1 / 1.1,
    groups=GROUPS,
    engine=["streaming", "in-memory"],
)
def known_sigma(rows: int, groups: int, engine: Any) -> Race:
    grouped = inputs.keyed(rows, groups).lazy().group_by("g")
    sums, columns = peers.known_sigma(pl.col("y"), 72, 15, 13.6)
    return Race(
        lambda: grouped.agg(pb.posterior("y", KNOWN)).collect(engine=engine),
        {"Polars": lambda: grouped.agg(sums).select("g", "n", *columns).collect(engine=engine)},
        intervals,
    )


@case("Expressions", "t intervals, 1,000,000 groups", TEN_MILLION, 1.5)
def t_intervals(rows: int) -> Race:
    from scipy import special

    grouped = inputs.keyed(rows, rows // 10).lazy().group_by("g")

    def with_scipy() -> pl.DataFrame:
        table = grouped.agg(peers.moments()).collect()
        half = (pl.col("var") / pl.col("n")).sqrt() * special.stdtrit(
            table["n"].to_numpy() - 1.0, 0.975
        )
        return table.with_columns(lower=pl.col("mean") - half, upper=pl.col("mean") + half)

    tabulated = {
        "the same, tabulating t by hand": lambda: peers.with_t_intervals(
            grouped.agg(peers.moments()).collect()
        )
    }
    return Race(
        lambda: grouped.agg(pb.posterior("y")).collect(),
        {"Polars + SciPy": with_scipy},
        intervals,
        also=tabulated,
    )


@case("Expressions", "a learned prior, 1,000,000 groups", TEN_MILLION, 1 / 1.5)
def learned_prior(rows: int) -> Race:
    g, y = pl.col("g"), pl.col("y")
    frame = inputs.keyed(rows, rows // 10).with_columns(
        (y - 70) * g.cos().exp() + 10 * (3 * g).sin()
    )
    prior, grouped = pb.learn_prior(frame, "y", by="g"), frame.lazy().group_by("g")
    return Race(
        lambda: grouped.agg(pb.posterior("y", prior)).collect(),
        {"ours under `Flat`": lambda: grouped.agg(pb.posterior("y")).collect()},
        # The two are different models, of the same rows.
        lambda table: table.sort("g")["y"].struct.field("n"),
    )


@case("Expressions", "Beta intervals, 1,000,000 groups", TEN_MILLION, 3)
def beta_intervals(rows: int) -> Race:
    grouped = inputs.keyed(rows, rows // 10).with_columns(pl.col("y") > 75).lazy().group_by("g")
    sums = grouped.agg(n=pl.len(), k=pl.col("y").sum()).with_columns(
        alpha=2.0 + pl.col("k"), beta=5.0 + pl.col("n") - pl.col("k")
    )
    return Race(
        lambda: grouped.agg(pb.posterior("y", pb.Beta(2, 5))).collect(),
        {"Polars + SciPy": lambda: peers.with_beta_intervals(sums.collect())},
        intervals,
    )


@case(
    "Expressions",
    "{family} intervals, 1,000,000 groups that all differ",
    TEN_MILLION,
    2,
    family=["Beta", "Gamma"],
)
def distinct_intervals(rows: int, family: str) -> Race:
    rng, frame = np.random.default_rng(0), inputs.keyed(rows, rows // 10)
    size = rng.integers(1, 200, rows)
    # A prior that varies by group leaves nothing to cache.
    frame = frame.with_columns(y=rng.binomial(size, 0.1), size=size, a=1 + pl.col("g") / rows)
    grouped = frame.lazy().group_by("g")
    sums = grouped.agg(pl.col("y", "size").sum(), pl.col("a").first(), n=pl.len())
    first, y, total = pl.col("a") + pl.col("y"), pl.col("y"), pl.col("size")
    if family == "Beta":
        expr = pb.posterior("y", pb.Beta("a", 5), trials="size")
        sums, finish = (
            sums.with_columns(alpha=first, beta=5.0 + total - y),
            peers.with_beta_intervals,
        )
    else:
        expr = pb.posterior("y", pb.Gamma("a", 5), exposure="size")
        sums, finish = sums.with_columns(shape=first, rate=5.0 + total), peers.with_gamma_intervals
    return Race(
        lambda: grouped.agg(expr).collect(),
        {"Polars + SciPy": lambda: finish(sums.collect())},
        intervals,
    )


MEANS = "{call}, {groups:,} groups, {keys} keys"
CALLS = ["`posterior_by`", "`y ~ 1`"]
OTHER_KEYS = ["sparse", "sorted", "Zipf", "String", "long String", "Categorical", "two columns"]


def counts_and_means(table: pl.DataFrame, columns: Sequence[str] = ("y",)) -> np.ndarray:
    """From a peer's table or ours, in one order, for the groups whose posterior has a mean."""
    if "term" in table:
        table = table.rename({"mean": "y"})
    elif "n" not in table:
        first = pl.col(columns[0]).struct
        table = table.with_columns(
            first["n"], *(pl.col(y).struct["mean"].alias(y) for y in columns)
        )
    keys = [pl.col(name).cast(pl.String) for name in ("g", "h") if name in table]
    return table.filter(pl.col("n") > 2).sort(keys).select("n", *columns).to_numpy()


@case("Grouped means", MEANS, TEN_MILLION, 2, call=CALLS, keys=OTHER_KEYS, groups=GROUPS)
@case("Grouped means", MEANS, TEN_MILLION, 2, call=CALLS, keys=["dense"], groups=GROUPS[-1:])
@case("Grouped means", MEANS, TEN_MILLION, 3, call=CALLS, keys=["dense"], groups=FEWER_GROUPS)
def grouped_means(rows: int, call: str, groups: int, keys: str) -> Race:
    frame = inputs.keyed(rows, groups, keys)
    by = [name for name in frame.columns if name != "y"]
    ours = {
        "`posterior_by`": lambda: pb.posterior_by(frame, "y", by=by),
        "`y ~ 1`": lambda: pb.lmb("y ~ 1", frame, by=by).summary(),
    }
    return Race(ours[call], peers.bare_means(frame, by, ["y"]), counts_and_means)


FAMILIES = "`posterior_by` of {family}, {groups:,} groups"


@case("Grouped means", FAMILIES, TEN_MILLION, 2, family=["Booleans", "counts"], groups=GROUPS[-1:])
@case("Grouped means", FAMILIES, TEN_MILLION, 3, family=["Booleans", "counts"], groups=FEWER_GROUPS)
def grouped_events(rows: int, family: str, groups: int) -> Race:
    y, n = pl.col("y"), pl.col("n")
    response, prior, mean = {
        "Booleans": (y > 75, None, (n * y + 0.5) / (n + 1)),
        "counts": ((y / 30).abs().cast(pl.Int64), pb.Gamma(2, 1), (n * y + 2) / (n + 1)),
    }[family]
    frame = inputs.keyed(rows, groups).with_columns(response)
    return Race(
        lambda: pb.posterior_by(frame, "y", prior, by="g"),
        peers.bare_means(frame, ["g"], ["y"]),
        counts_and_means,
        lambda table: counts_and_means(table.with_columns(y=mean)),
    )


@case("Grouped means", "8 columns, {groups:,} groups", TEN_MILLION, 3, groups=GROUPS)
def many_columns(rows: int, groups: int) -> Race:
    frame, names = inputs.regression(rows, groups, 8)
    return Race(
        lambda: pb.posterior_by(frame, names, by="g"),
        peers.bare_means(frame, ["g"], names),
        lambda table: counts_and_means(table, names),
    )


@case("Running", "`{call}`, 10,000 groups", TEN_MILLION, 3, call=["running_posterior", "surprise"])
def running(rows: int, call: str) -> Race:
    frame = inputs.keyed(rows, max(rows // 1000, 1))
    is_settled = frame.select(pl.int_range(pl.len()).over("g") > 2).to_series()
    expr = getattr(pb, call)("y", by="g", half_life=20)
    peer = peers.running_tails if call == "surprise" else peers.running_intervals

    def numbers(table: pl.DataFrame) -> pl.DataFrame:
        columns = table.unnest(pl.selectors.struct()).filter(is_settled)
        return columns if call == "surprise" else columns.select("lower", "upper")

    return Race(lambda: frame.select(expr), {"Polars + SciPy": lambda: peer(frame, 20)}, numbers)


def last_slopes(answer: Any) -> np.ndarray:
    """The last coefficient of the first groups that every peer can fit."""
    if isinstance(answer, dict):
        return answer["mean"][:50, -1]
    if "term" in answer:
        return answer.filter(pl.col("term") == answer["term"][-1], pl.col("n") > 6)["mean"][
            :50
        ].to_numpy()
    rows = answer.filter(pl.col("n") > 6).sort("g")[:50]["coefficients"].to_list()
    return np.array(
        [
            row["x3"]
            if isinstance(row, dict)
            else row[4]["mean"]
            if isinstance(row[0], dict)
            else row[3]
            for row in rows
        ]
    )


def regression_groups(
    rows: int, groups: int, keys: str
) -> tuple[pl.DataFrame, list[str], dict[str, Any]]:
    """Groups too thin to fit are left out, since one of them stops polars-ds."""
    import polars_ds
    import polars_ols  # noqa: F401

    frame, terms = inputs.regression(rows, groups, 4, keys)
    frame = frame.filter(pl.len().over("g") > 6).rechunk()
    fits = {
        "polars-ds": polars_ds.lin_reg(*terms, target="y", add_bias=True),
        "polars-ols": pl.col("y").least_squares.ols(
            *terms, add_intercept=True, mode="coefficients"
        ),
    }
    rivals = {
        name: (lambda fit=fit: frame.group_by("g").agg(coefficients=fit, n=pl.len()))
        for name, fit in fits.items()
    }
    return frame, terms, rivals


@case(
    "Regression",
    "`lmb`, 4 predictors, {groups:,} groups, {keys} keys",
    [2_000_000],
    2,
    keys=["dense", "Zipf", "sorted"],
    groups=[1000, 100_000],
)
def grouped_regression(rows: int, groups: int, keys: str) -> Race:
    frame, terms, rivals = regression_groups(rows, groups, keys)
    rivals = {
        "polars-ds": rivals["polars-ds"],
        "Polars + NumPy": lambda: peers.cross_products(frame, ["g"], terms),
    }
    return Race(lambda: pb.lmb("y ~ .", frame, by="g").summary(), rivals, last_slopes)


@case(
    "Regression",
    "`coefficients`, 4 predictors, {groups:,} groups",
    [2_000_000],
    5,
    groups=[100_000],
)
@case(
    "Regression", "`coefficients`, 4 predictors, {groups:,} groups", [2_000_000], 1.5, groups=[1000]
)
def coefficients(rows: int, groups: int) -> Race:
    frame, terms, rivals = regression_groups(rows, groups, "dense")
    formula = "y ~ " + " + ".join(terms)
    return Race(
        lambda: frame.group_by("g").agg(pb.coefficients(formula), n=pl.len()), rivals, last_slopes
    )


@case("Regression", "`lmb`, 10 predictors", [5_000_000], 2)
def tall_regression(rows: int) -> Race:
    import polars_ds

    frame, terms = inputs.regression(rows, 1, 10)
    frame = frame.drop("g")
    fit = polars_ds.lin_reg(*terms, target="y", add_bias=True, solver="choleskey")
    rivals = {
        "polars-ds": lambda: frame.select(fit).item()[:10],
        "NumPy": lambda: peers.numpy_gram(frame, terms)["mean"][0, 1:],
    }
    return Race(
        lambda: pb.lmb("y ~ .", frame).summary(),
        rivals,
        lambda table: table["mean"][1:],
        np.asarray,
    )


@case("Regression", "`lmb` and `summary`, Old Faithful", [272], 5)
def small_regression(rows: int) -> Race:
    import statsmodels.formula.api as smf

    frame = pl.read_csv(Path(__file__).parents[1] / "tests" / "data" / "faithful.csv")
    table = frame.to_pandas()
    rivals = {"statsmodels": lambda: smf.ols("eruptions ~ waiting", table).fit().conf_int()}
    return Race(
        lambda: pb.lmb("eruptions ~ waiting", frame).summary(), rivals, intervals, np.asarray
    )


@case("Regression", "`lmb`, 10 predictors, 20,000 draws, `summary` and `criteria`", [10_000])
def glmbayes_job(rows: int) -> Race:
    frame = inputs.regression(rows, 1, 10)[0].drop("g")

    def job() -> tuple[pl.DataFrame, ...]:
        fit = pb.lmb("y ~ .", frame, pb.dNormal_Gamma(0, 100, 2, 2))
        return fit.summary(), fit.criteria(), fit.sample(20_000)

    return Race(job, {}, lambda tables: tables[0]["mean"])


@case("Draws and decisions", "`rlmb`, draws of 10 coefficients", [1_000_000], 4)
def draws(rows: int) -> Race:
    rng, prior = np.random.default_rng(0), pb.Normal(0, 10, sigma=1)
    x, y = rng.normal(size=(200, 10)), rng.normal(size=200)
    rivals = {"NumPy": lambda: peers.numpy_draws(x, y, rows, rng)}
    return Race(
        lambda: pb.rlmb(x, y, prior, rows),
        rivals,
        lambda values: [values.mean(0), values.std(0)],
        atol=0.6 / rows**0.5,
    )


@case(
    "Draws and decisions",
    "`learn_prior`, shared noise, 4,000 groups, `{formula}`",
    [80_000],
    100,
    # With under 1,000 groups, our penalty on a zero spread sets the two estimates apart.
    quick_rows=20_000,
    formula=["y ~ 1", "y ~ x0"],
)
def learning(rows: int, formula: str) -> Race:
    import statsmodels.formula.api as smf

    frame = inputs.regression(rows, rows // 20, 1)[0].with_columns(
        pl.col("y") + pl.col("g").sin() + pl.col("g").cos() * pl.col("x0")
    )
    table = frame.to_pandas()
    rivals = {
        "MixedLM": lambda: smf.mixedlm(formula, table, groups="g", re_formula=formula[3:]).fit()
    }
    return Race(
        lambda: pb.learn_prior(frame, formula, by="g", noise="shared"),
        rivals,
        lambda prior: [prior.sigma**2, prior.sd**2 if prior.sd else prior.cov[0][0]],
        lambda fit: [fit.scale, fit.cov_re.iloc[0, 0]],
        rtol=0.03,
    )


@case(
    "Draws and decisions",
    "`compare`, 3 {family} arms a segment, with a control",
    [30_000],
    20,
    quick_rows=600,
    family=["Beta", "Gamma", "Normal", "t"],
)
def comparing(rows: int, family: str, count: int = 20_000) -> Race:
    rng = np.random.default_rng(0)
    n = rng.integers(100, 2000, rows)
    frame = pl.DataFrame(
        {
            "g": np.arange(rows) // 3,
            "arm": np.arange(rows) % 3,
            "n": n,
            "mean": rng.binomial(n, 0.1) / n,
        }
    )
    prior = {
        "Beta": pb.Beta(1, 1),
        "Gamma": pb.Gamma(1, 1),
        "Normal": pb.Normal(0, 1, sigma=0.3),
        "t": pb.Flat(),
    }[family]
    frame = frame.select("g", "arm", pb.posterior_from_stats(prior, n="n", mean="mean", sd=0.3))

    def simulate(part: pl.DataFrame) -> np.ndarray:
        own = {
            name: part["posterior"].struct[name].to_numpy().reshape(-1, 3, 1)
            for name in part["posterior"].struct.fields
        }
        size = (part.height // 3, 3, count)
        draws = {
            "Beta": lambda: rng.beta(own["alpha"], own["beta"], size),
            "Gamma": lambda: rng.standard_gamma(own["shape"], size) / own["rate"],
            "Normal": lambda: own["mean"] + own["sd"] * rng.standard_normal(size),
            "t": lambda: own["mean"] + 0.3 / np.sqrt(own["n"]) * rng.standard_t(own["n"] - 1, size),
        }[family]()
        return peers.monte_carlo_compare(draws)

    return Race(
        lambda: pb.compare(frame, "posterior", arm="arm", by="g", control=0),
        {
            f"NumPy, {count:,} draws": lambda: np.vstack(
                [simulate(part) for part in frame.iter_slices(240_000 // count)]
            )
        },
        lambda table: table.drop("g", "arm", "mean", strict=False).to_numpy(),
        np.asarray,
        atol=0.025 * (20_000 / count) ** 0.5,
    )
