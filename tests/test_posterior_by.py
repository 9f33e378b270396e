"""`posterior_by` gives the frame of Polars' own `group_by` with `posterior`."""

import subprocess
import sys

import numpy as np
import polars as pl
import polars.selectors as cs
import polars_bayes as pb
import pytest
from families import MODELS, keys_of_every_dtype, rows
from polars.testing import assert_frame_equal
from polars_bayes._data import batches

ROWS = rows(3000, 40)


def by_polars(frame, y, prior=None, *, by="g", **options):
    return frame.group_by(by).agg(pb.posterior(y, prior, **options)).sort(by)


def assert_same(found, expected):
    assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize(("y", "prior", "options"), MODELS)
def test_every_family_however_the_rows_come(y, prior, options, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1 << 17)
    large = rows(40_000, 900)
    chunked = pl.concat([own.rechunk() for own in large.iter_slices(777)], rechunk=False)
    clean = rows(40_000, 7, null_share=0)
    for frame in (rows(90, 40), ROWS.clear(), chunked[3:], large.sort("g"), clean, clean.sort("g")):
        expected = by_polars(frame, y, prior, level=0.8, **options)
        for data in (frame, frame.lazy().filter(pl.col("g") >= 0)):
            assert_same(pb.posterior_by(data, y, prior, by="g", level=0.8, **options), expected)


@pytest.mark.parametrize("key", keys_of_every_dtype(), ids=lambda key: str(key.dtype))
def test_keys_of_every_dtype(key):
    frame = ROWS.with_columns(key.gather(ROWS["g"] % 4), other=pl.col("g") % 3)
    for by in ("key", ["other", "key"]):
        assert_same(pb.posterior_by(frame, "y", by=by), by_polars(frame, "y", by=by))


def test_several_columns_each_with_its_own_prior_sizes_and_nulls():
    priors = {"k": pb.Beta(1, 1), "w": pb.Normal(0, 1, sigma=1)}
    found = pb.posterior_by(ROWS, ["y", "won", "k", "w"], priors, by="g", trials={"k": "t"})
    results = [pb.posterior("y"), pb.posterior("won"), pb.posterior("k", priors["k"], trials="t")]
    expected = ROWS.group_by("g").agg(*results, pb.posterior("w", priors["w"])).sort("g")
    assert_same(found, expected)
    assert_same(pb.posterior_by(ROWS, cs.integer(), by="g"), by_polars(ROWS, cs.integer()))


def test_other_kinds_of_table(tmp_path):
    frame = ROWS.select("g", "y", "won")
    frame.write_parquet(tmp_path / "rows.parquet")
    expected = by_polars(frame, pl.col("y", "won"))
    arrow = frame.to_arrow()
    scan = pl.scan_parquet(tmp_path / "rows.parquet")
    for data in (frame.to_pandas(), arrow, arrow.to_reader(500), scan, frame.to_dict()):
        assert_same(pb.posterior_by(data, ["y", "won"], by="g"), expected)


def test_partitions_on_a_cluster():
    distributed = pytest.importorskip("distributed")
    frame, prior = ROWS.with_columns(pl.col("g").cast(pl.String)), pb.Normal("centre", 1, sigma=1)
    parts = [frame.clear(), *frame.iter_slices(300)]
    with distributed.Client(processes=False, dashboard_address=None) as client:
        found = pb.posterior_by(parts, ["y", "won"], {"y": prior}, by="g", client=client)
        with pytest.raises(TypeError, match="every row on its own"):
            pb.posterior_by(parts, pl.col("y").diff(), by="g")
    assert_same(
        found, frame.group_by("g").agg(pb.posterior("y", prior), pb.posterior("won")).sort("g")
    )


def test_expressions_mean_what_they_do_in_a_group():
    y = pl.col("y")
    for response in (y > 1, (2 * y).alias("twice"), y.diff(), y.filter(y > 0), y - y.mean()):
        assert_same(pb.posterior_by(ROWS, response, by="g"), by_polars(ROWS, response))
    prior = pb.Normal(pl.col("w").max(), 1, sigma=1)
    assert_same(pb.posterior_by(ROWS.lazy(), "y", prior, by="g"), by_polars(ROWS, "y", prior))


@pytest.mark.parametrize(
    ("y", "options"), [("y", {}), ("k", {"trials": "t"}), ("k", {"exposure": "w"})]
)
def test_learned_priors(y, options):
    family = "beta" if "trials" in options else "gamma" if options else "normal"
    prior = pb.learn_prior(ROWS, y, by="g", family=family, **options)
    found = pb.posterior_by(ROWS, y, prior, by="g", **options)
    assert_same(found, by_polars(ROWS, y, prior, **options))


def test_a_forgotten_exposure_is_refused():
    frame = ROWS.with_columns(pl.col("t") + 1)
    prior = pb.learn_prior(frame, "k", by="g", family="gamma", exposure="t", noise="shared")
    with pytest.raises(ValueError, match="learned with exposure"):
        pb.posterior_by(frame, "k", prior, by="g")
    rest = frame.drop("t")
    assert_same(pb.posterior_by(rest, "k", prior, by="g"), by_polars(rest, "k", prior))


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"per": "w"}])
def test_groups_with_no_answer(options):
    groups = [[1.0, np.nan, 2.0], [np.inf, 1.0], [None, None], [0.1] * 7, [3.0], [1.0, 2.0]]
    frame = pl.DataFrame({"g": range(6), "y": groups}).explode("y").with_columns(w=2.0)
    assert_same(pb.posterior_by(frame, "y", by="g", **options), by_polars(frame, "y", **options))


def test_a_large_offset_costs_no_digits():
    frame = rows(300_000, 3, null_share=0).with_columns((pl.col("y") * 64).round())
    far = frame.with_columns(pl.col("y") + 1e15 * (pl.col("g") - 1))
    for options in ({}, {"weights": "w"}):
        near, found = (pb.posterior_by(own, "y", by="g", **options)["y"] for own in (frame, far))
        np.testing.assert_allclose(found.struct["sd"], near.struct["sd"], rtol=1e-12)


@pytest.mark.parametrize("name", ["", "*", "^y.*$", "n", "0", "(value)"])
def test_a_name_is_never_a_pattern(name):
    expected = by_polars(ROWS, "y")
    for old in ("g", "y"):
        frame = pl.DataFrame({name if own == old else own: ROWS[own] for own in ("g", "y", "w")})
        by, y = frame.columns[:2]
        for data in (frame, frame.lazy().head(5000)):
            found = pb.posterior_by(data, y, by=by)
            assert found.columns == [by, y]
            assert_same(pl.DataFrame(dict(zip("gy", found, strict=True))), expected)


@pytest.mark.parametrize(
    ("y", "arguments", "error", "message"),
    [
        ("yy", {}, ValueError, "no column 'yy'"),
        ("y", {"by": "gg"}, ValueError, "no column 'gg'"),
        ("y", {"by": []}, ValueError, "by must name"),
        ([], {}, ValueError, "at least one"),
        (["y", "y"], {}, ValueError, "one name"),
        ("g", {}, ValueError, "name of a result"),
        ("y", {"prior": {"Y": pb.Flat()}}, ValueError, "did you mean 'y'"),
        ("text", {}, TypeError, "column 'text'.*numeric"),
        ("k", {"prior": pb.Beta(1, 1)}, ValueError, "column 'k'.*0 or 1"),
        ("t", {"prior": pb.Beta(1, 1), "trials": "k"}, ValueError, "at most trials"),
        ("w", {"weights": "y"}, ValueError, "column 'y'.*zero or more"),
        ("won", {"weights": "w"}, TypeError, "takes no weights"),
        ("y", {"prior": pb.Normal("w", 1, sigma=1)}, ValueError, "constant within each group"),
    ],
)
def test_bad_input_is_named(y, arguments, error, message):
    with pytest.raises(error, match=message):
        pb.posterior_by(ROWS.with_columns(text=pl.lit("a")), y, **{"by": "g", **arguments})


def test_the_thread_count_changes_no_digit(monkeypatch):
    script = """
import numpy as np, polars as pl, polars_bayes as pb, hashlib
rng = np.random.default_rng(0)
frame = pl.DataFrame({"y": rng.normal(size=400_000), "g": rng.integers(0, 50_000, 400_000)})
for key in (pl.col("g"), pl.col("g") % 9, pl.col("g").hash(), pl.col("g").sort()):
    keyed = frame.with_columns(key)
    means = pb.lmb("y ~ 1", keyed, by="g").summary().select("mean", "sd")
    running = keyed.select(pb.surprise("y", by="g", half_life=9))
    for result in (pb.posterior_by(keyed, "y", by="g").unnest("y"), means, running):
        print(hashlib.sha1(result.to_numpy().tobytes()).hexdigest())
"""
    outputs = set()
    for threads in ("1", "3"):
        monkeypatch.setenv("POLARS_MAX_THREADS", threads)
        outputs.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(outputs) == 1


def test_the_mean_of_lmb_survives_a_wild_first_row():
    frame = rows(600_000, 2, null_share=0).select("g", "y")
    frame[0, "y"] = 1e13
    for data in (frame, frame.sort("g", maintain_order=True)):
        expected = by_polars(data, "y").unnest("y").select("mean", "sd")
        assert_same(pb.lmb("y ~ 1", data, by="g").summary().select("mean", "sd"), expected)
        assert_same(pb.posterior_by(data, "y", by="g").unnest("y").select("mean", "sd"), expected)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_mean_of_lmb_is_that_of_its_general_kernel(is_sorted):
    frame = rows(60_000, 9000).select("g", "y", zero=0)
    frame[[5, 50, 500], "y"] = [np.nan, np.inf, 1e200]
    frame = frame.sort("g") if is_sorted else frame
    lean, general = (pb.lmb("y ~ 1", frame, by="g", offset=own) for own in (None, "zero"))
    assert_same(lean.status(), general.status())
    assert_same(lean.summary(), general.summary())


@pytest.mark.parametrize("responses", ["yw", "ywtk"])
@pytest.mark.parametrize("key", ["{}", "a key too long for one word {}"])
def test_several_responses_of_lmb_share_their_keys(responses, key):
    frame = ROWS.with_columns(g=pl.format(key, "g"))
    found = pb.lmb(f"cbind({', '.join(responses)}) ~ 1", frame, by="g").summary()
    for y in responses:
        own = found.filter(response=y).drop("response")
        assert_same(own, pb.lmb(f"{y} ~ 1", frame, by="g").summary())


@pytest.mark.parametrize("groups", [3, 700, 9000])
def test_large_inputs_with_keys_that_a_sample_misses(groups):
    rng = np.random.default_rng(groups)
    ids = rng.integers(0, groups, 150_000)
    ids[-3000::2] = rng.integers(-2000, groups + 2000, 1500)
    ids[[70_000, 80_000]] = [2**32, -(2**63)]
    g, holed = pl.col("g"), pl.when(pl.col("g") != 1).then("g")
    frame = pl.DataFrame({"g": ids, "y": rng.normal(size=150_000), "h": ids % 2})
    texts = [pl.format(prefix + "{}", holed) for prefix in ("", "p" * 11, "p" * 29, "p" * 61)]
    for key in (g, holed, g.hash(), g / 3, (g % 10**9).cast(pl.String), *texts):
        keyed = frame.with_columns(g=key)
        for by in ("g", ["h", "g"]):
            assert_same(pb.posterior_by(keyed, "y", by=by), by_polars(keyed, "y", by=by))
