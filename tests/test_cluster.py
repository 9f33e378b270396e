"""`lmb_dask` on a real cluster of two worker processes on loopback."""

import os
import signal

import dask
import dask.dataframe as dd
import polars as pl
import polars_bayes as pb
import pytest
from distributed import Client, LocalCluster
from support import regression_frame, same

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
                os.kill(os.getpid(), signal.SIGKILL)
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
