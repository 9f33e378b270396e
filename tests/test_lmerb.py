"""lmerb's interface: its data, its statistics over time, its noise by level, and its refusals."""

import pickle

import numpy as np
import polars as pl
import polars_bayes as pb
import pyarrow as pa
import pytest
from support import close, dataset, same, values

FORMULA = "y ~ x + f + (x | a) + (1 | b)"


def rows(n=600, seed=0):
    rng = np.random.default_rng(seed)
    a, b, x = np.sort(rng.integers(0, 40, n)), rng.integers(0, 9, n), rng.normal(50, 2, n)
    y = rng.normal(size=40)[a] * (x - 49) + rng.normal(size=9)[b] + rng.normal(size=n)
    f = rng.choice(["p", "q", "r"], n)
    return pl.DataFrame({"a": a, "b": [f"b{own}" for own in b], "f": f, "x": x, "y": y})


def reader(data):
    table = data.to_arrow()
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(70))


def same_fit(ours, theirs, rtol=1e-6):
    same(ours.summary(), theirs.summary(), rtol, 1e-7)
    same(ours.spreads(), theirs.spreads(), rtol, 1e-7)
    same(ours.dispersion(), theirs.dispersion(), rtol)
    for group in theirs.groupings:
        same(ours.effects(group), theirs.effects(group), rtol, 1e-5)


@pytest.mark.parametrize("noise", [None, "a", "f"])
def test_parts_equal_the_whole(noise, tmp_path):
    data = rows()
    whole = pb.lmerb(FORMULA, data, noise=noise)
    first, second = (pb.lmerb(FORMULA, own, noise=noise) for own in (data[:250], data[250:]))
    same_fit(first.update(data[250:]), whole)
    same_fit(second.merge(first), whole)
    same_fit(pb.lmerb(FORMULA, reader(data), noise=noise), whole)
    same_fit(pb.lmerb(FORMULA, data.lazy(), noise=noise), whole)
    same_fit(pb.lmerb(FORMULA, data.to_pandas(), noise=noise), whole)
    same_fit(pickle.loads(pickle.dumps(whole)), whole, 0)
    first.save(tmp_path / "fit")
    same_fit(pb.load(tmp_path / "fit"), first, 0)
    same_fit(pb.load(tmp_path / "fit").update(data[250:]), whole)


def test_counts_offsets_and_discounts():
    data = rows().with_columns(c=pl.int_range(600) % 3, o=pl.col("x").sin())
    repeated = data[np.repeat(np.arange(600), data["c"])]
    expected = pb.lmerb(FORMULA, repeated.with_columns(pl.col("y") - pl.col("o")))
    same_fit(pb.lmerb(FORMULA, data, counts="c", offset="o"), expected)
    halved = data.with_columns(c=pl.when(pl.int_range(600) < 300).then(0.5).otherwise(1.0))
    discounted = pb.lmerb(FORMULA, data[:300]).update(data[300:], discount=0.5)
    same_fit(discounted, pb.lmerb(FORMULA, halved, counts="c"))


def test_a_null_drops_its_row_and_a_level_with_no_rows_does_not_exist():
    data = rows()
    holes = pl.DataFrame({"a": [77, 78], "b": ["b1", "new"], "x": [None, 1.0], "y": [1.0, None]})
    holes = holes.with_columns(f=pl.lit("p")).select(data.columns)
    formula = "y ~ f + (x | a) + (1 | b)"
    fit = pb.lmerb(formula, pl.concat([holes, data]))
    same_fit(fit, pb.lmerb(formula, data))
    assert fit.predict(holes)["mean"].is_null().to_list() == [True, False]
    assert np.isnan(fit.simulate(holes, 2, seed=0)[0]).tolist() == [True, False]
    assert fit.predict(holes.clear()).height == 0


def test_a_null_key_is_a_level():
    data = rows()
    holed = data.with_columns(pl.col("a").replace(0, None), pl.col("b").replace("b0", None))
    fit, expected = pb.lmerb(FORMULA, reader(holed), noise="b"), pb.lmerb(FORMULA, data, noise="b")
    assert fit.n == data.height
    assert fit.effects("a")["a"][0] is None
    same(
        fit.predict(holed, interval="observation"),
        expected.predict(data, interval="observation"),
        1e-6,
    )


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Date, pl.Float32, pl.UInt8])
def test_keys_of_any_dtype_and_name(dtype):
    data = rows().with_columns(pl.col("a") + 10)
    key = pl.col("a").cast(pl.String if dtype == pl.Categorical else pl.Int32).cast(dtype)
    odd = data.with_columns(key.alias("^mean.*$"), n=pl.col("b"))
    fit = pb.lmerb("y ~ x + f + (x | `^mean.*$`) + (1 | n)", odd)
    expected = pb.lmerb(FORMULA, data)
    assert fit.effects(fit.groupings[0]).dtypes[0] == dtype
    close(values(fit.effects(fit.groupings[0])), values(expected.effects("a")))
    assert fit.effects("n").columns[:3] == ["n", "term", "(n)"]
    same(fit.predict(odd), expected.predict(data))


def test_effects_feed_the_queries():
    fit = pb.lmerb("Yield ~ 1 + (1 | Batch)", dataset("Dyestuff2"))
    posteriors = fit.posterior("(Intercept)", group="Batch", total=True)
    found = posteriors.select(
        lower=pb.quantile("posterior", 0.1), upper=pb.quantile("posterior", 0.9)
    )
    close(found, fit.effects("Batch", total=True, level=0.8).select("lower", "upper"), 0, 0.02)
    draws = fit.sample(3, group="Batch", seed=0, index=True)
    assert draws.columns == ["Batch", "draw", "(Intercept)"]
    same(
        draws.drop("draw"),
        fit.sample(5, group="Batch", seed=0).group_by("Batch", maintain_order=True).head(3),
    )
    assert fit.sample(0, group="Batch").height == 0
    assert "spreads" in repr(fit)


def test_an_empty_cell_leaves_the_rest_estimable():
    data = rows().with_columns(h=pl.col("x") > 50).filter(~(pl.col("h") & (pl.col("f") == "r")))
    cells = data.with_columns(cell=pl.format("{}{}", "f", "h"))
    fit = pb.lmerb("y ~ f * factor(h) + (1 | a)", data)
    assert fit.summary()["mean"].null_count() == 1
    same(fit.predict(data), pb.lmerb("y ~ cell + (1 | a)", cells).predict(cells), 1e-6)


@pytest.mark.parametrize("size", [10, 40])
def test_noise_by_level_covers_in_every_fifth(size):
    rng = np.random.default_rng(size)
    g, sigmas = np.repeat(np.arange(3000), size), np.exp(0.8 * rng.normal(size=3000))
    truth, x = rng.normal(size=3000), rng.normal(size=len(g))
    y = truth[g] + x + sigmas[g] * rng.normal(size=len(g))
    fit = pb.lmerb("y ~ x + (1 | g)", pl.DataFrame({"g": g, "x": x, "y": y}), noise="g")
    lower, upper = values(fit.effects("g", total=True), ["lower", "upper"]).T
    fifths = ((lower < truth) & (truth < upper))[sigmas.argsort()].reshape(5, -1).mean(axis=1)
    assert fifths.min() > 0.9
    assert fifths.max() < 0.99
    assert np.corrcoef(np.log(fit.dispersion()["lower"]), np.log(sigmas))[0, 1] > 0.8


def test_noise_by_arm_gives_welchs_standard_error():
    rng = np.random.default_rng(0)
    g, is_treated = np.repeat(np.arange(200), 10), np.tile(np.arange(10) == 0, 200)
    y = rng.normal(size=200)[g] + np.where(is_treated, 5, 1) * rng.normal(size=2000)
    data = pl.DataFrame({"g": g, "arm": np.where(is_treated, "b", "a"), "y": y})
    fit = pb.lmerb("y ~ arm + (1 | g)", data, noise="arm")
    gaps = y[is_treated] - y[~is_treated].reshape(200, 9).mean(axis=1)
    close(fit.summary()["sd"][1], gaps.std() / np.sqrt(200), 0.1)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {}, "no group term"),
        ("y ~ 0 + (1 | a)", {}, "no fixed term"),
        ("y ~ x + (1 | one)", {}, "'one' has one level"),
        ("y ~ x + (1 | row)", {}, "'row' has a level for every row"),
        ("y ~ x + (one | a)", {}, "'one', which varies by 'a', is 1 in every"),
        ("y ~ x + (bad | a)", {}, "'bad', which varies by 'a', holds NaN"),
        ("bad ~ x + (1 | a)", {}, "the response 'bad' holds NaN"),
        ("sqrt(a) ~ x + (1 | a)", {}, "explain the response exactly"),
        ("y ~ (factor(a) | b)", {}, "the limit is 45"),
        ("y ~ (1 | a)", {"spread": 0}, "spread must be positive"),
        ("y ~ (1 | a)", {"noise": "absent"}, "absent"),
        ("y ~ (1 | a)", {"noise": "a", "prior": pb.Normal(0, 1, sigma=1)}, "sigma is known"),
        ("y ~ (1 | a)", {"prior": pb.Beta(1, 1)}, "prior must be"),
        ("y ~ (1 | a)", {"weights": "minus"}, "'minus'"),
    ],
)
def test_refusals_say_why(formula, options, message):
    bad = pl.when(pl.col("a") == 3).then(np.nan).otherwise("x")
    data = rows().with_row_index("row").with_columns(one=1, minus=-1, bad=bad)
    with pytest.raises((ValueError, TypeError), match=message):
        pb.lmerb(formula, data, **options)


def test_too_many_crossed_levels_are_refused():
    row = np.arange(100_000)
    data = pl.DataFrame({"a": row % 30_011, "b": row % 25_013, "y": np.sin(row)})
    with pytest.raises(ValueError, match=r"'b' .* 25013 effects, and the limit is 20000"):
        pb.lmerb("y ~ (1 | a) + (1 | b)", data)
