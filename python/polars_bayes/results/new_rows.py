"""Rows put to a fit after the event: to predict, simulate or diagnose."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _core, _keys
from polars_bayes._base.arguments import Seed, draw_count, seed_value
from polars_bayes._data.opening import IntoFrame, as_source, collected
from polars_bayes._design.specification import Options
from polars_bayes._design.usable import usable_rows
from polars_bayes.priors.matching import core_prior

if TYPE_CHECKING:
    from polars_bayes.results.linear.fit import Fit


class NewRows(NamedTuple):
    model: _core.Model
    """With just the groups that the rows need; one never seen has no data."""
    keys: pl.DataFrame
    arguments: tuple[dict[str, Any], list[pl.Series], int, pl.Series | None]
    height: int


def prepare(
    fit: Fit, data: IntoFrame, argument: str, *, is_noisy: bool, has_response: bool = False
) -> NewRows:
    """Weights matter only to noise; they are optional unless the response is needed too."""
    source, specification = as_source(data, argument), fit._specification
    weights = Options(weights=specification.options.weights)
    has_weights = has_response or set(weights.inputs()) <= set(source.schema)
    noise = ("sigma", "weights") if has_weights else ("sigma",)
    specification = specification.only("offset", *(noise if is_noisy else ()))
    source, rows, options = specification.rows(source, has_response=has_response, for_fitting=False)
    frame = collected(source, [*fit.by, *rows.design.columns, *options.values()], argument)
    columns = rows.evaluate(
        frame, usable_rows(rows.design.columns, options) if has_response else None
    )

    model, keys, groups = fit._model, _keys.keys_of(frame, fit.by), None
    if fit.by:
        keys, groups = _keys.numbered(keys)
        stats = fit._groups.stats.take(_keys.positions_in(fit._groups.keys, keys, fit.by))
        model = _core.Model(stats, core_prior(fit.prior, specification.terms))
    return NewRows(model, keys, (rows.spec, columns, frame.height, groups), frame.height)


def response_of(rows: NewRows) -> pl.Series:
    spec, columns, _, _ = rows.arguments
    response: pl.Series = columns[spec["response"]]
    return response.alias("response").cast(pl.Float64)


def simulate(fit: Fit, rows: NewRows, n: int, seed: Seed) -> npt.NDArray[np.float64]:
    count = draw_count(n, rows.height + max(rows.keys.height, 1) * (len(fit.terms) + 1))
    keys = _keys.for_streams(rows.keys)
    values = rows.model.simulate(rows.arguments, count, seed_value(seed), keys)
    return values.reshape(rows.height, count).T


def residuals(fit: Fit, data: IntoFrame) -> pl.Series:
    rows = prepare(fit, data, "data", is_noisy=False, has_response=True)
    return rows.model.residuals(rows.arguments)[0]


def influence(fit: Fit, data: IntoFrame) -> pl.DataFrame:
    """The least-squares diagnostics of the data stacked on the prior's imaginary rows."""
    rows = prepare(fit, data, "data", is_noisy=True, has_response=True)
    residual, fitted, *others = rows.model.influence(rows.arguments)
    return pl.DataFrame([fitted, residual, *others])
