"""Random small GLMs against brute-force integration: `python benches/glm_accuracy.py [problems]`.

It prints the largest and the root mean square errors, as shares of what the manual allows.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars_bayes as pb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import glm_oracle as oracle

#: Brute force with fewer effective points than this is no yardstick.
FEWEST_POINTS = 10_000


def shares(rng: np.random.Generator, family: Any, link: Any) -> np.ndarray | None:
    """The errors in one problem's means, sds, ends and evidence, with a row for each term."""
    rows, terms = rng.choice([1, 2, 5, 10, 20, 60]), rng.integers(1, 6)
    sd = rng.choice([1, 2.5, 10])
    x = np.c_[np.ones(rows), rng.standard_t(4, size=(rows, terms - 1))]
    eta = x @ rng.normal(0, rng.choice([0.5, 1]), terms)
    y = oracle.responses(rng, family, link, eta, rng.choice([0.05, 0.3, 2]))
    # With an unknown dispersion, a remote tail of the sd needs many more points.
    power = 19 if family in ("gamma", "negative_binomial") else 16
    truth = oracle.brute_force(family, link, x, y, sd, power=power)
    if truth.weights @ truth.weights > 1 / FEWEST_POINTS:
        return None
    frame, prior = oracle.frame_of(x, y), pb.Normal(0, sd)
    fit = pb.glmb(oracle.formula_of(terms), frame, prior, family=family, link=link)
    evidence = (fit.criteria()["log_evidence"].item() - truth.log_evidence) / 0.05
    return np.c_[oracle.errors(fit.summary(), truth.summaries()), np.full(terms, evidence)]


def main(problems: int) -> None:
    rng = np.random.default_rng(0)
    print("family, link: problems; largest and rms of mean, sd, lower, upper, evidence")
    for family, link in oracle.FAMILIES:
        tried = (shares(rng, family, link) for _ in range(problems))
        found = [own for own in tried if own is not None]
        errors = np.vstack(found)
        largest, rms = np.abs(errors).max(axis=0), np.sqrt(np.mean(errors**2, axis=0))
        print(f"{family}, {link}: {len(found)}; {largest.round(2)} {rms.round(2)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
