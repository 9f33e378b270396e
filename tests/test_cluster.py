"""`lmb_dask` on a real cluster of two worker processes on loopback."""

import itertools
import os
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import polars_bayes as pb
import pytest
from distributed import Client, LocalCluster
from support import NN, close, regression_frame, run_python, same

FORMULA = "y ~ f * scale(x) + poly(z, 2)"


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def df():
    """Sorted, so that no partition holds every level."""
    return regression_frame(6000, 5).sort("f")


def assert_one_fit(fit, df, **options):
    whole = pb.lmb(FORMULA, df, **options)
    same(fit.summary(), whole.summary(), atol=1e-10)
    same(fit.predict(df.head(9)), whole.predict(df.head(9)))


@pytest.mark.parametrize("options", [{}, {"by": "g", "weights": "w"}], ids=str)
def test_parquet_partitions_equal_one_fit(client, df, tmp_path, options):
    paths = [tmp_path / f"{index}.parquet" for index in range(7)]
    for index, path in enumerate(paths):
        df.slice(1000 * index, 1000).write_parquet(path)
    assert_one_fit(pb.lmb_dask(FORMULA, paths, client=client, **options), df, **options)


def test_frames_futures_and_a_dask_dataframe(client, df):
    parts = list(df.iter_slices(2500))
    for partitions in (parts, client.scatter(parts), dd.from_pandas(df.to_pandas(), npartitions=3)):
        assert_one_fit(pb.lmb_dask(FORMULA, partitions, by="g"), df, by="g")


def test_a_worker_killed_midway_changes_nothing(client, df, tmp_path):
    mark = tmp_path / "killed"

    def read(part, is_fatal):
        def perhaps_die(y):
            if is_fatal and not mark.exists():
                mark.write_text(str(os.getpid()))
                os._exit(1)
            return y

        # The key is read only by the last pass, after levels and bases have been agreed.
        return part.lazy().with_columns(pl.col("g").map_batches(perhaps_die, pl.Int64))

    before = set(client.run(os.getpid).values())
    parts = [
        dask.delayed(read)(part, index == 4) for index, part in enumerate(df.iter_slices(1000))
    ]
    assert_one_fit(pb.lmb_dask(FORMULA, parts, client=client, by="g"), df, by="g")
    client.wait_for_workers(2)
    assert int(mark.read_text()) in before - set(client.run(os.getpid).values())


def test_a_path_is_not_a_pattern(client, df, tmp_path):
    paths = [tmp_path / "p[1].parquet", tmp_path / "p1.parquet"]
    for path, part in zip(paths, (df[:1000], df[1000:]), strict=True):
        with path.open("wb") as file:
            part.write_parquet(file)
    assert_one_fit(pb.lmb_dask(FORMULA, paths, client=client), df)


ODD_PARTITIONS = {
    "no columns": lambda part: pl.DataFrame(),
    "empty, of guessed dtypes": lambda part: part.clear().cast(pl.String),
    "empty, in pandas": lambda part: pd.DataFrame(columns=part.columns),
    "null text": lambda part: part.with_columns(f=None),
    "text of NaN": lambda part: part.to_pandas().assign(f=np.nan),
    "null numbers as text": lambda part: part.with_columns(x=pl.lit(None, pl.String)),
    "narrow": lambda part: part.cast({"x": pl.Int8, "z": pl.Float32, "g": pl.UInt8}),
    "enum": lambda part: part.cast({"f": pl.Enum(["a"])}),
}


@pytest.mark.parametrize("kind", ODD_PARTITIONS)
@pytest.mark.parametrize(("formula", "by"), [("y ~ f * scale(x) + z", "g"), ("y ~ x", "f")])
def test_an_odd_partition_gives_one_fit_wherever_it_is(client, df, kind, formula, by):
    odd, rest = ODD_PARTITIONS[kind](df[:50]), df[50:]
    clean = pl.DataFrame(odd).cast(dict(df.schema)) if len(odd) else df.clear()
    whole = pb.lmb(formula, pl.concat([clean, rest]), NN, by=by)
    for parts in ([odd, rest], [rest, odd]):
        same(pb.lmb_dask(formula, parts, NN, client=client, by=by).summary(), whole.summary())


def test_text_in_one_partition_and_numbers_in_another_are_refused(client, df):
    for parts in itertools.permutations([df, df.cast({"x": pl.String})]):
        with pytest.raises(TypeError, match="column 'x' as Float64 and String"):
            pb.lmb_dask("y ~ x", parts, client=client)


@pytest.mark.parametrize(
    ("columns", "levels"),
    [
        ([pl.Series([0.1, 0.2], dtype=pl.Float32), [0.1, 0.2], [0.2, 0.123456789]], 3),
        ([pl.Series([0.123456789, 1], dtype=pl.Float32), [0.123456789, 1.0], [1, 2]], 3),
        ([[2**60, 2**60 + 1], [1.0, 2.0]], 4),
        ([pl.Series([0, 1000], dtype=pl.Duration(unit)) for unit in ("us", "ms")], 3),
        ([pl.Series([2**24, 2**24 + 1], dtype=pl.Int32), pl.Series([0.5, 1], dtype=pl.Float32)], 4),
    ],
)
def test_levels_are_neither_split_nor_merged_across_dtypes(client, columns, levels):
    parts = [pl.DataFrame({"k": own, "y": [1.0, 2.0]}) for own in columns]
    fits = [pb.lmb_dask("y ~ factor(k)", own, NN, client=client) for own in (parts, parts[::-1])]
    assert len(fits[0].terms) == levels
    same(fits[0].summary(), fits[1].summary())


def test_levels_that_no_dtype_holds_are_refused(client):
    parts = [pl.DataFrame({"k": own, "y": 1.0}) for own in ([2**60, 2**60 + 1], [0.5])]
    with pytest.raises(TypeError, match="partitions hold column 'k' as Float64 and Int64"):
        pb.lmb_dask("y ~ factor(k)", parts, NN, client=client)


def test_a_comparison_rounds_as_each_partition_does(client):
    wide = pl.DataFrame({"k": [0.1, 0.2, 0.3], "y": [1.0, 3, 9]})
    for parts in itertools.permutations([wide, wide.cast({"k": pl.Float32})]):
        fit = pb.lmb_dask("y ~ I(k > 0.2)", parts, client=client)
        close(fit.summary()["mean"], [2, 7])


def test_a_marker_in_a_dropped_row_of_one_partition_is_noticed(client):
    df = pl.DataFrame({"k": ["1", "2", "1", "NA"], "y": [1.0, 2, 3, None]})
    with pytest.raises(pb.FormulaError, match="'NA' among them"):
        pb.lmb_dask("y ~ k", [df[:2], df[2:]], client=client)


def test_categories_keep_their_order(client, df):
    table = df.to_pandas().assign(
        f=lambda own: pd.Categorical(own.f, ["c", "a", "b"], ordered=True),
        g=lambda own: pd.Categorical(own.g % 3, [2, 0, 1]),
    )
    frame = dd.from_pandas(table, npartitions=3)
    fit = pb.lmb_dask("y ~ f + g", frame, client=client)
    assert fit.terms == ["(Intercept)", "f[a]", "f[b]", "g[0]", "g[1]"]
    assert pb.lmb_dask("y ~ x", frame, client=client, by="f").keys["f"].to_list() == list("cab")

    # Each partition knows only its own categories.
    for order, expected in ((["ca", "ab"], "cab"), (["c", "b", "a"], "abc")):
        parts = [
            table[table.f.isin(list(own))].astype({"f": pd.CategoricalDtype(list(own))})
            for own in order
        ]
        fit = pb.lmb_dask("y ~ x", parts, client=client, by="f")
        assert fit.keys["f"].to_list() == list(expected)


def test_a_learned_prior_brings_its_basis(client, df):
    formula, rows = "y ~ poly(x, 2)", df.filter(pl.col("x") > 4)
    prior = pb.learn_prior(regression_frame(3000, 60), formula, by="g")
    fit = pb.lmb_dask(formula, list(rows.iter_slices(900)), prior, client=client, by="g")
    same(fit.summary(), pb.lmb(formula, rows, prior, by="g").summary())
    with pytest.raises(ValueError, match="without weights"):
        pb.lmb_dask(formula, [rows], prior, client=client, weights="w")


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself Ctrl-C")
def test_ctrl_c_cancels_the_tasks(client):
    """They would take minutes, and `run_python` would give up on them."""
    code = f"""
import os, signal, threading, time
import dask, distributed, polars as pl, polars_bayes as pb

client = distributed.Client({client.scheduler.address!r})

def read():
    time.sleep(0.5)
    return pl.DataFrame({{"y": [1.0, 2.0]}})

parts = [pl.DataFrame({{"y": [1.0]}})]
parts += [dask.delayed(read)() for _ in range(1000)]

def interrupt():
    while sum(map(len, client.processing().values())) < 2:
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=interrupt).start()
try:
    pb.lmb_dask("y ~ 1", parts, client=client)
except KeyboardInterrupt as interruption:
    kept = interruption  # As in a notebook, where the traceback keeps the futures alive.
    while any(client.processing().values()):
        time.sleep(0.05)
    print("cancelled")
"""
    assert run_python(code).strip() == "cancelled"


def test_an_unused_column_is_not_converted(client, df):
    part = df.to_pandas().assign(notes=[1, "a"] * 3000)
    assert_one_fit(pb.lmb_dask(FORMULA, [part[:99], part[99:]], client=client), df)


@pytest.mark.parametrize("noise", [None, "f"])
def test_group_terms_give_a_multilevel_fit(client, df, noise):
    formula = "y ~ z + (x | g) + (1 | f)"
    fit = pb.lmb_dask(formula, list(df.iter_slices(900)), client=client, noise=noise)
    whole = pb.lmerb(formula, df, noise=noise)
    same(fit.summary(), whole.summary(), 1e-6)
    same(fit.effects("g"), whole.effects("g"), 1e-6, 1e-8)


def test_lmerb_takes_a_dask_dataframe(client, df):
    formula = "y ~ z + (x | g)"
    fit = pb.lmerb(formula, dd.from_pandas(df.to_pandas(), npartitions=3))
    same(fit.summary(), pb.lmerb(formula, df).summary(), 1e-6)
