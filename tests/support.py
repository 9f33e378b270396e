"""Data sets, dense NumPy oracles and small helpers for the tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from scipy import stats

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
SUMMARY = ["mean", "sd", "lower", "upper"]
ENGINES = ["in-memory", "streaming"]
NN = pb.Normal(0, 1, sigma=1)
REFUSED = (ValueError, TypeError, pl.exceptions.PolarsError)


def dataset(name):
    return pl.read_csv(DATA / f"{name}.csv", infer_schema_length=None)


def cases(name):
    return json.loads((DATA / f"{name}_cases.json").read_text())["cases"]


def shared(relative):
    path = ROOT.parent / "shared" / "reference" / relative
    if not path.exists():
        pytest.skip(f"{relative} is not distributed with the project, and ../shared is absent")
    return path


def one(frame, expr):
    """The single struct that an aggregation gives, as a dict."""
    return frame.select(expr).item()


def values(frame, columns=SUMMARY):
    """The columns as an array, which could not tell null from NaN."""
    chosen = frame.select(columns)
    assert not has_nulls(chosen)
    return chosen.to_numpy()


def has_nulls(numbers):
    if isinstance(numbers, pl.DataFrame):
        return any(column.has_nulls() for column in numbers)
    if isinstance(numbers, pl.Series):
        return numbers.has_nulls()
    if isinstance(numbers, list | tuple):
        return any(map(has_nulls, numbers))
    return numbers is None


def close(actual, expected, rtol=1e-9, atol=0.0):
    """Close numbers. NaN matches NaN, but null is no number: compare those with `same`."""
    assert not has_nulls(actual)
    assert not has_nulls(expected)
    np.testing.assert_allclose(np.asarray(actual, float), expected, rtol=rtol, atol=atol)


def same(actual, expected, rtol=1e-9, atol=1e-12):
    """Equal schemas, nulls and non-floats, and close floats."""
    assert actual.schema == expected.schema
    assert actual.height == expected.height
    for ours, theirs in zip(actual.iter_columns(), expected.iter_columns(), strict=True):
        ours, theirs = ours.alias(""), theirs.alias("")
        assert ours.is_null().equals(theirs.is_null())
        if ours.dtype == pl.Float64:
            close(ours.to_numpy(), theirs.to_numpy(), rtol, atol)
        else:
            assert ours.equals(theirs)


def described(distribution, level=0.95):
    return np.stack([distribution.mean(), distribution.std(), *distribution.interval(level)], -1)


def dense_posterior(x, y, prior, weights=None):
    """The coefficients' marginals as a SciPy distribution, from the textbook matrix formulas."""
    (n, p), w = x.shape, np.ones(len(y)) if weights is None else weights
    gram = x.T @ (w[:, None] * x)
    if isinstance(prior, pb.Flat):
        mean = np.linalg.lstsq(np.sqrt(w)[:, None] * x, np.sqrt(w) * y)[0]
        variance = w @ (y - x @ mean) ** 2 / (n - p)
        return stats.t(n - p, mean, np.sqrt(variance * np.diag(np.linalg.inv(gram))))
    centre = np.broadcast_to(prior.mean, p)
    if prior.cov is not None:
        precision = np.linalg.inv(prior.cov)
    else:
        diagonal = np.array(prior.sd) ** -2.0 if isinstance(prior, pb.Normal) else prior.n0
        precision = np.diag(np.broadcast_to(diagonal, p))
    noise = prior.sigma**2 if isinstance(prior, pb.Normal) else 1
    cov = np.linalg.inv(precision + gram / noise)
    # Least squares on the stacked rows, since the normal equations lose digits to collinearity.
    root, scale = np.linalg.cholesky(precision).T, np.sqrt(w / noise)
    mean = np.linalg.lstsq(np.vstack([scale[:, None] * x, root]), [*scale * y, *root @ centre])[0]
    if isinstance(prior, pb.Normal):
        return stats.norm(mean, np.sqrt(np.diag(cov)))
    misfit = w @ (y - x @ mean) ** 2 + (mean - centre) @ precision @ (mean - centre)
    shape, rate = prior.shape + n / 2, prior.rate + misfit / 2
    return stats.t(2 * shape, mean, np.sqrt(np.diag(cov) * rate / shape))


def regression_frame(rows, groups=1, seed=0):
    """y on x, z and a factor f, with keys g and weights w."""
    rng = np.random.default_rng(seed)
    g, x, z = rng.integers(0, groups, rows), rng.normal(3, 2, rows), rng.uniform(1, 5, rows)
    f = rng.choice(["a", "b", "c"], rows)
    y = 1 + np.sin(g) + 0.5 * x - z + (f == "b") + rng.normal(size=rows)
    return pl.DataFrame({"g": g, "x": x, "z": z, "f": f, "w": rng.uniform(0.5, 2, rows), "y": y})


def design(frame, *columns):
    return np.column_stack([np.ones(frame.height), *(frame[name] for name in columns)])


def run_python(code, **environment):
    """What `code` prints in a fresh interpreter, which can import from this folder."""
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=ROOT / "tests",
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
