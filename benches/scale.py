"""Memory and time on Parquet data sets of 20 and 200 million rows, threads, and the import."""

from __future__ import annotations

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import inputs
import polars_bayes

PRELUDE = """
import sys, time, numpy as np, polars as pl
start = time.perf_counter()
import polars_bayes as pb
imported = time.perf_counter() - start
from harness import median_times, resident, seconds
import inputs
"""

COMPUTE_BOUND = {
    "Beta quantiles": "d = pl.DataFrame({'alpha': np.linspace(5, 500, 10**6), 'beta': 900.0, **dict.fromkeys(['n', 'mean', 'sd', 'lower', 'upper'], 0.0)}).select(d=pl.struct(pl.all())); job = lambda: d.select(pb.quantile('d', 0.1))",
    "`rlmb`, 50 coefficients": "x = np.random.default_rng(0).normal(size=(200, 50)); job = lambda: pb.rlmb(x, x[:, 0] ** 2, pb.Flat(), 200_000)",
    "`lmb`, 100 predictors": "d = inputs.regression(500_000, 1, 100)[0].drop('g'); job = lambda: pb.lmb('y ~ .', d)",
    "the independent prior, 20,000 groups": "fit = pb.lmb('y ~ x0', inputs.regression(400_000, 20_000, 1)[0], pb.IndependentNormalGamma(0, 9, shape=2, rate=2), by='g'); job = fit.summary",
}


def measured(code: str, **environment: str) -> list[float]:
    """The numbers that `code` prints in a fresh interpreter."""
    command = [sys.executable, "-c", PRELUDE + code]
    output = subprocess.check_output(
        command, cwd=Path(__file__).parent, env=os.environ | environment
    )
    return list(map(float, output.split()))


def main() -> None:
    print(
        "| Parquet, `y ~ x0` in 100,000 groups | Seconds | Peak MB of the process |\n|---|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        frame = inputs.regression(10_000_000, 100_000, 1)[0]
        for index in range(20):
            frame.write_parquet(Path(folder) / f"{index}.parquet", compression="snappy")
        for files in (2, 20):
            paths = [str(Path(folder) / f"{index}.parquet") for index in range(files)]
            job = f"pb.lmb('y ~ x0', pl.scan_parquet({paths}), by='g').summary()"
            time, peak = measured(f"print(seconds(lambda: {job}), resident('VmHWM'))")
            print(f"| {files * 10_000_000:,} rows | {time:.2f} | {peak:.0f} |")

    print("\n| Work | 2 threads over 1 | Widest SIMD over none |\n|---|--:|--:|")
    for name, setup in COMPUTE_BOUND.items():
        code = f"{setup}; print(median_times({{'': job}}, 2)[''])"
        settings = (("1", ""), ("2", ""), ("2", "off"))
        one, two, plain = (
            measured(code, POLARS_MAX_THREADS=threads, POLARS_BAYES_SIMD=simd)[0]
            for threads, simd in settings
        )
        print(f"| {name} | {one / two:.2f} | {plain / two:.2f} |")

    # As pip does when it installs a wheel.
    compileall.compile_dir(Path(polars_bayes.__file__).parent, quiet=1)
    imported = statistics.median(measured("print(imported)")[0] for _ in range(9))
    print(f"\n`import polars_bayes` adds {imported * 1e3:.0f} ms to Polars and NumPy.")


if __name__ == "__main__":
    main()
