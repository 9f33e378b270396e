"""Several fits of the same rows, side by side."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._data.opening import IntoFrame
from polars_bayes.results.base import BaseFit, solution_of
from polars_bayes.results.new_rows import read_once
from polars_bayes.results.scoring import Tally
from polars_bayes.results.solution import Solution


def compare_fits(
    fits: Mapping[str, BaseFit] | Sequence[BaseFit], data: IntoFrame | None = None
) -> pl.DataFrame:
    """Fits of the same rows side by side, best DIC first.

    `probability` is each model's posterior probability at equal prior odds, and is null unless
    every prior is proper. Fits are named by the keys of a mapping, or by their formulas.

    Given their rows as `data`, the fits are ranked by `elpd_loo`, the sum of `loo`'s log densities
    over the `n_loo` observations that all of them can predict. `delta_elpd` is the shortfall from
    the best, and `se_delta` its standard error.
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

    loss = dic
    if data is not None:
        table = table.hstack(_by_loo([fit for _, fit in named], data))
        loss = -table["elpd_loo"].to_numpy().reshape(models, groups)

    # In the result they go group by group, and within each from the best.
    best_first = loss.argsort(axis=0, kind="stable").T.astype(np.uint32)
    rows = best_first * np.uint32(groups) + np.arange(groups, dtype=np.uint32)[:, None]
    ordered = table.rechunk()[rows.ravel()].to_dict()
    return first.table({"model": pl.Series(names).gather(best_first.ravel()), **ordered}, models)


def _by_loo(fits: Sequence[BaseFit], data: IntoFrame) -> pl.DataFrame:
    """`n_loo, elpd_loo, delta_elpd, se_delta`, model by model and within each by group."""
    solution = solution_of(fits[0])
    frame = read_once([solution_of(fit).specification for fit in fits], data)
    logs = []
    for fit in fits:
        prepared = fit._fitted_rows(frame)
        logs.append(fit._left_out(prepared, 0.5)["log_density"])
    tally = Tally(
        solution, prepared, functools.reduce(operator.and_, map(pl.Series.is_not_null, logs))
    )
    n = pl.Series(tally.n)
    totals = [tally.means(own) * n for own in logs]

    # Each row is set beside the same row in the best model of its group.
    best = np.nan_to_num(np.array([own.to_numpy() for own in totals]), nan=-np.inf).argmax(axis=0)
    rows = np.arange(prepared.rows.height)
    ids = prepared.rows.groups if solution.by else None
    best_logs = pl.concat(logs).gather(
        best[0 if ids is None else ids.to_numpy()] * len(rows) + rows
    )
    tables = []
    for own, total in zip(logs, totals, strict=True):
        gaps = best_logs - own
        mean = tally.means(gaps)
        variance = (tally.means(gaps * gaps) - mean * mean).clip(0) * n / (n - 1)
        error = (n * variance).sqrt().set(n <= 1, None)
        columns = {
            "n_loo": tally.counts(),
            "elpd_loo": total,
            "delta_elpd": mean * n,
            "se_delta": error,
        }
        tables.append(pl.DataFrame(columns))
    if solution.by:
        places = _keys.positions_in(prepared.keys, solution.keys, solution.by)
        tables = [table.select(pl.all().gather(places)) for table in tables]
    return pl.concat(tables)


def _have_same_rows(ours: Solution, theirs: Solution) -> bool:
    def response(solution: Solution) -> str:
        return solution.specification.formula.response.spelling()

    return (
        response(ours) == response(theirs)
        and ours.table({}).equals(theirs.table({}))
        and ours.model.counts().equals(theirs.model.counts())
        and not ours.footprint.has_other_rows(theirs.footprint)
    )
