"""Threads, forks, interrupts, progress and optional dependencies."""

import sys
from concurrent.futures import ThreadPoolExecutor

import polars_bayes as pb
import pytest
from support import regression_frame, run_python, same

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, signals or a pty")
PRELUDE = """
import os, signal, sys, threading
import numpy as np, polars as pl, polars_bayes as pb
rng = np.random.default_rng(0)
"""


def test_calls_from_several_threads():
    df = regression_frame(100_000, 500)
    prior = pb.NormalGamma(0, 1, shape=2, rate=2)
    shared = pb.lmb("y ~ x", df, prior, by="g")

    def work(index):
        fit = pb.lmb(["y ~ x + f", "y ~ z"][index % 2], df, prior, by="g")
        expression = (
            df.lazy().group_by("g").agg(pb.posterior("y", prior)).sort("g").collect().unnest("y")
        )
        return fit.summary(), shared.sample(50, seed=1), shared.predict(df), expression

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(work, range(12)))
    for index, result in enumerate(results):
        for ours, expected in zip(result, results[index % 2], strict=True):
            same(ours, expected)


@posix_only
def test_a_forked_child_draws_what_its_parent_does():
    code = """
x, y = rng.normal(size=(200_000, 3)), rng.normal(size=200_000)
expected = pb.rlmb(x, y, pb.Flat(), 200_000, seed=1)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if (pb.rlmb(x, y, pb.Flat(), 200_000, seed=1) == expected).all() else 1)
print(os.wait()[1])
"""
    assert run_python(PRELUDE + code).strip() == "0"


@posix_only
@pytest.mark.parametrize(
    "job",
    [
        "pb.lmb('y ~ x', pl.concat([df.lazy()] * 2000), by='g')",
        "pb.lmb('y ~ poly(x, 9)', df, slow_prior, by='g').summary()",
    ],
    ids=["between batches", "inside the core"],
)
def test_ctrl_c_stops_a_long_job_and_the_next_one_works(job):
    """Either job takes minutes, and would outlast `run_python` if it did not stop."""
    code = f"""
df = pl.DataFrame({{"g": np.arange(3_000_000) // 2, "x": rng.normal(size=3_000_000), "y": 1.0}})
slow_prior = pb.IndependentNormalGamma(0, 1, shape=1, rate=1)
threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {job}
except KeyboardInterrupt:
    print("stopped", pb.lmb("x ~ 1", df).n)
"""
    assert run_python(PRELUDE + code).strip() == "stopped 3000000"


@posix_only
@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_in_a_terminal(is_terminal):
    code = f"""
import pty, termios
reader, writer = pty.openpty() if {is_terminal} else os.pipe()
if {is_terminal}:
    termios.tcsetwinsize(writer, (24, 80))
sys.stderr = open(writer, "w")
pb._data.progress.PROGRESS_DELAY, pb._data.batches.BATCH_BYTES = 0, 8000
pb.lmb("y ~ 1", pl.LazyFrame({{"y": rng.normal(size=5000)}}))
print("end", file=sys.stderr, flush=True)
text = b""
while b"end" not in text:
    text += os.read(reader, 9999)
print(b" rows" in text)
"""
    assert run_python(PRELUDE + code).strip() == str(is_terminal)


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("altair", "plot", lambda: pb.plot_normal_normal(0, 1)),
        ("xarray", "xarray", lambda: pb.lmb("y ~ 1", regression_frame(5)).to_xarray()),
        ("distributed", "dask", lambda: pb.lmb_dask("y ~ 1", [regression_frame(5)])),
    ],
)
def test_a_missing_extra_says_what_to_install(module, extra, call, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install.*\[{extra}\]"):
        call()


def test_importing_loads_no_optional_package():
    code = "import sys, polars_bayes; print(*sys.modules)"
    assert not {"altair", "xarray", "dask", "tqdm", "scipy", "pandas"} & set(
        run_python(code).split()
    )


WIDE_JOBS = {
    "double-double": "pb.lmb('y ~ . + I(2 * column_0)', wide(60_000), vague)",
    "many groups": "pb.lmb('y ~ .', wide(6000).with_columns(g=np.arange(6000) % 99), by='g')",
    "independent": "pb.lmb('y ~ .', wide(2000), pb.IndependentNormalGamma(0, 1, shape=1, rate=1))",
    "draws": "pb.lmb('y ~ .', wide(2000), vague).sample(200_000)",
}


@posix_only
@pytest.mark.parametrize("job", WIDE_JOBS)
def test_ctrl_c_stops_wide_algebra_promptly(job):
    """The processor time after the signal is checked, which a busy machine does not stretch."""
    code = f"""
import time
vague = pb.NormalGamma(0, 1, shape=1, rate=1)
def interrupt():
    global signalled
    signalled = time.process_time()
    os.kill(os.getpid(), signal.SIGINT)
def wide(rows):
    df = pl.DataFrame(rng.normal(size=(990, rows)).T).with_columns(y=rng.normal(size=rows))
    threading.Timer(1.5, interrupt).start()
    return df
try:
    while True:
        {WIDE_JOBS[job]}
except KeyboardInterrupt:
    print(time.process_time() - signalled)
"""
    assert float(run_python(PRELUDE + code, POLARS_MAX_THREADS="2")) < 4
