"""Several fits of the same rows, side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes.results.base import BaseFit, solution_of
from polars_bayes.results.solution import Solution


def compare_fits(fits: Mapping[str, BaseFit] | Sequence[BaseFit]) -> pl.DataFrame:
    """Fits of the same rows side by side, best DIC first.

    `probability` is each model's posterior probability at equal prior odds, and is null unless
    every prior is proper. Fits are named by the keys of a mapping, or by their formulas.
    """
    named = fits.items() if isinstance(fits, Mapping) else [(fit.formula, fit) for fit in fits]
    names = [str(name) for name, _ in named]
    solutions = [solution_of(fit) for _, fit in named]
    if not solutions:
        raise ValueError("fits must not be empty")
    first = solutions[0]
    for name, solution in zip(names[1:], solutions[1:], strict=True):
        if not _have_same_rows(solution, first):
            raise ValueError(
                f"'{name}' and '{names[0]}' differ in their response, groups, number of rows "
                "or which rows they drop, so their criteria cannot be compared; drop the rows "
                "with nulls in any of their columns first"
            )

    # The rows go model by model, and within each by group.
    counts = first.model.counts()
    models, groups = len(solutions), len(counts)
    criteria = [own.model.criteria() for own in solutions]
    table = pl.concat(pl.DataFrame({"n": counts, **own}) for own in criteria)
    probabilities = _native.model_probabilities([own["log_evidence"] for own in criteria])
    dic = table["dic"].to_numpy().reshape(models, groups)
    table = table.with_columns(
        delta_dic=table["dic"] - pl.Series(np.tile(np.fmin.reduce(dic), models)),
        probability=pl.concat(probabilities),
    )

    # In the result they go group by group, and within each by DIC.
    best_first = dic.argsort(axis=0, kind="stable").T.astype(np.uint32)
    rows = best_first * np.uint32(groups) + np.arange(groups, dtype=np.uint32)[:, None]
    ordered = table.rechunk()[rows.ravel()].to_dict()
    return first.table({"model": pl.Series(names).gather(best_first.ravel()), **ordered}, models)


def _have_same_rows(ours: Solution, theirs: Solution) -> bool:
    def response(solution: Solution) -> str:
        return solution.specification.formula.response.spelling()

    return (
        response(ours) == response(theirs)
        and ours.table({}).equals(theirs.table({}))
        and ours.model.counts().equals(theirs.model.counts())
        and not ours.footprint.has_other_rows(theirs.footprint)
    )
