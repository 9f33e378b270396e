"""Lazy frames and streams are read to their end, in batches, or the call raises."""

import itertools
import threading

import duckdb
import pandas as pd
import polars as pl
import polars_bayes as pb
import pyarrow as pa
import pytest
from polars.io.plugins import register_io_source
from support import NN, regression_frame, run_python, same

DF = regression_frame(30_000, 20).with_columns(hit=pl.col("y") > 0)


def reader(frame):
    return frame.to_arrow().to_reader(1000)


class Capsule:
    """A stream that shows nothing but the Arrow interface."""

    def __init__(self, frame):
        self.__arrow_c_stream__ = reader(frame).__arrow_c_stream__


ONE_SHOT = {
    "reader": reader,
    "scan": lambda frame: pl.scan_arrow_c_stream(reader(frame)),
    "query": lambda frame: pl.scan_arrow_c_stream(reader(frame)).filter(pl.col("w") > 0),
    "capsule": Capsule,
}
one_shot = pytest.mark.parametrize("stream", ONE_SHOT.values(), ids=ONE_SHOT)

CALLS = {
    "lmb": lambda data: pb.lmb("y ~ x + f", data).summary(),
    "bases": lambda data: pb.lmb("y ~ scale(x) + poly(z, 2)", data).summary(),
    "update": lambda data: pb.lmb("y ~ x", DF[:9]).update(data).summary(),
    "predict": lambda data: pb.lmb("y ~ x", DF[:9]).predict(data),
    "residuals": lambda data: pb.lmb("y ~ x", DF[:9]).residuals(data).to_frame(),
    "learn": lambda data: parameters(pb.learn_prior(data, "y", by="g")),
    "learn counts": lambda data: parameters(pb.learn_prior(data, "hit", by="g", family="beta")),
    "learn means": lambda data: parameters(pb.learn_prior(data, "y", by="g", n=4, sd="w")),
}
calls = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def parameters(prior):
    return pl.DataFrame(dict(prior.parameters))


@pytest.fixture
def little_memory(monkeypatch):
    """Makes `DF` a stream too long to hold."""
    monkeypatch.setattr("polars_bayes._data.batches.BATCH_BYTES", 50_000)
    monkeypatch.setattr("polars_bayes._statistics.passes.HELD_BYTES", 100_000)


@calls
def test_a_scan_whose_file_has_shrunk_is_refused(call, tmp_path):
    paths = [tmp_path / f"{index}.parquet" for index in range(4)]
    for path, part in zip(paths, DF.iter_slices(7500), strict=True):
        part.write_parquet(path)
    scan = pl.scan_parquet(paths)
    call(scan)
    DF[:10].write_parquet(paths[0])
    with pytest.raises(ValueError, match=r"to its end.*scan it again"):
        call(scan)


@one_shot
@calls
def test_a_short_stream_gives_every_row(stream, call):
    same(call(stream(DF)), call(DF), rtol=1e-6)


@pytest.mark.parametrize("kind", ["reader", "scan", "query"])
@calls
def test_an_exhausted_stream_is_refused(kind, call):
    data = ONE_SHOT[kind](DF)
    call(data)
    with pytest.raises(ValueError, match="already been read"):
        call(data)


@one_shot
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"by": "g"}),
        ("y ~ x * f", {"weights": pl.col("w") / pl.col("w").mean()}),
        ("y ~ factor(g)", {"levels": {"g": list(range(20))}}),
    ],
)
def test_one_pass_over_a_long_stream_is_enough(little_memory, stream, formula, options):
    fit = pb.lmb(formula, stream(DF), **options)
    same(fit.summary(), pb.lmb(formula, DF, **options).summary())


SECOND_PASSES = pytest.mark.parametrize("formula", ["y ~ f", "y ~ scale(x)", "y ~ poly(x, 2)"])


@one_shot
@SECOND_PASSES
def test_a_second_pass_over_a_long_stream_is_refused(little_memory, stream, formula):
    with pytest.raises(ValueError, match=r"must be read twice.*levels="):
        pb.lmb(formula, stream(DF.sort("f")), NN)


@SECOND_PASSES
def test_a_stream_that_can_start_again_is_read_again(little_memory, formula):
    relation = duckdb.connect().from_arrow(DF.sort("f").to_arrow())
    same(pb.lmb(formula, relation).summary(), pb.lmb(formula, DF).summary())


def test_other_rows_the_second_time_are_refused(little_memory):
    passes = itertools.count()

    def shrinking(columns, predicate, rows, size):
        yield DF[next(passes) :].select(columns or DF.columns)

    with pytest.raises(ValueError, match="other rows the second time"):
        pb.lmb("y ~ scale(x)", register_io_source(shrinking, schema=DF.schema))


def test_an_empty_result_is_not_an_exhausted_stream():
    fit = pb.lmb("y ~ x", DF)
    empty = DF.clear()
    for data in (empty.lazy(), duckdb.connect().from_arrow(empty.to_arrow())):
        assert fit.update(data).n == fit.n


def test_a_long_stream_keeps_the_order_of_its_categories(little_memory):
    table = DF.to_pandas().astype({"f": "category", "g": "category"})
    table["f"] = table["f"].cat.reorder_categories(list("cab"), ordered=True)
    fit = pb.lmb("y ~ g", pa.table(table).to_reader(1000), by="f")
    same(fit.summary(), pb.lmb("y ~ g", table, by="f").summary())
    assert (fit.keys["f"].to_list(), len(fit.terms)) == (list("cab"), 20)


def growing_dictionary(first, later):
    """A long stream whose ordered dictionary changes near its end, and its rows as one table."""
    frames = [
        DF[:1000].to_pandas().assign(k=pd.Categorical.from_codes([0, 1] * 500, own, ordered=True))
        for own in [first] * 29 + [later]
    ]
    table = pa.concat_tables(map(pa.table, frames))
    return table.to_reader(), table


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ k", {"levels": {"k": ["lo", "hi", "top"]}}),
        ("y ~ x", {"by": "k"}),
        ("y ~ x + f", {"by": "k"}),
        ('y ~ I(k >= "hi")', {}),
        ("y ~ x", {}),
    ],
    ids=str,
)
def test_a_long_stream_may_gain_a_category(little_memory, formula, options):
    stream, table = growing_dictionary(["lo", "hi"], ["lo", "top"])
    fit = pb.lmb(formula, stream, **options)
    same(fit.summary(), pb.lmb(formula, table, **options).summary())
    same(fit.predict(table.to_reader()), fit.predict(table))


def test_a_late_category_is_a_level_if_the_stream_can_be_held(monkeypatch):
    monkeypatch.setattr("polars_bayes._data.batches.BATCH_BYTES", 50_000)
    bands = pd.interval_range(0, 15, 3)
    for first, later in ((["lo", "hi"], ["lo", "a"]), ([9, 2], [9, 5]), (bands[:2], bands[1:])):
        stream, table = growing_dictionary(first, later)
        same(pb.lmb("y ~ k", stream).summary(), pb.lmb("y ~ k", table).summary())


def test_an_option_sees_the_order_of_a_category_in_a_long_stream(little_memory):
    stream, _ = growing_dictionary(["lo", "hi"], ["lo", "hi"])
    assert pb.lmb("y ~ x", stream, counts=pl.col("k") >= "hi").n == 15_000


def test_an_error_in_a_stream_is_raised(little_memory):
    def failing():
        yield from reader(DF)
        raise OSError("the connection dropped")

    stream = pa.RecordBatchReader.from_batches(reader(DF).schema, failing())
    with pytest.raises(pl.exceptions.ComputeError, match="the connection dropped"):
        pb.lmb("y ~ x", stream)


@pytest.mark.parametrize("affinity", ["in-memory", "streaming"])
def test_an_endless_stream_is_read_in_batches_and_closed_on_failure(little_memory, affinity):
    """Its weights turn negative, which only a reader of batches lives to see."""
    good, bad = (next(reader(frame)) for frame in (DF, DF.with_columns(w=-1.0)))
    endless = itertools.chain([good] * 50, itertools.repeat(bad, 20_000))
    stream = pa.RecordBatchReader.from_batches(good.schema, endless)
    before = set(threading.enumerate())
    with pl.Config(engine_affinity=affinity), pytest.raises(ValueError, match="column 'w'"):
        pb.lmb("y ~ x", stream, weights="w")
    started = set(threading.enumerate()) - before
    assert not [thread for thread in started if not thread.name.startswith("Dummy")]
    assert sum(1 for _ in endless) > 19_000


def test_a_fit_with_a_progress_bar_changes_no_global_state():
    code = """
import multiprocessing, threading
import polars as pl, polars_bayes as pb, tqdm

pb._data.progress.PROGRESS_DELAY = 0
pb.lmb("y ~ 1", pl.LazyFrame({"y": [1.0, 2, 4]}))
multiprocessing.set_start_method("spawn")
names = [thread.name for thread in threading.enumerate() if "Dummy" not in thread.name]
print(names, tqdm.tqdm.monitor, tqdm.tqdm.monitor_interval)
"""
    assert run_python(code).strip() == "['MainThread'] None 10"


def test_a_fault_in_the_start_of_a_long_stream_comes_first(little_memory):
    with pytest.raises(ValueError, match=r"^the factor factor\(x\), with its many levels"):
        pb.lmb("y ~ factor(x)", reader(DF))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String, pl.Categorical])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_small_groups_are_merged_across_batches(dtype, is_sorted, monkeypatch):
    index = pl.int_range(30_000, eager=True)
    keys = (index // 3 + 10_000).set(index < 2, None).cast(pl.String).cast(dtype)
    df = pl.DataFrame({"g": keys, "h": index % 3 // 2, "y": index.sin()})
    df = df if is_sorted else df.sample(fraction=1, shuffle=True, seed=1)
    expected = pb.lmb("y ~ 1", df, NN, by=["g", "h"]).summary()
    monkeypatch.setattr(pb._data.batches, "BATCH_BYTES", 24 * 4000)
    same(pb.lmb("y ~ 1", df.lazy(), NN, by=["g", "h"]).summary(), expected)
