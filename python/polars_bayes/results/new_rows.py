"""Rows put to a fit after the event: to predict, simulate or diagnose."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.draws import Seed, draw_count, seed_value
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._data.sources import Source
from polars_bayes._design.options import Options
from polars_bayes._design.specification import Specification
from polars_bayes._statistics.gathering import Batch
from polars_bayes.results import lookup
from polars_bayes.results.responses import stacked_rows, with_responses
from polars_bayes.results.solution import Solution


class Prepared(NamedTuple):
    """New rows, with the part of a model that they need."""

    rows: _native.NewRows
    model: _native.Model
    """With just the groups of these rows; one never seen has no data."""
    keys: pl.DataFrame
    """Those of the model's groups."""

    def response(self) -> pl.Series:
        values: pl.Series = self.rows.columns[self.rows.spec["responses"][0]]
        return values.cast(pl.Float64)

    def counts(self) -> _native.Floats | None:
        """How many observations each row stands for, if not one; zero for a null."""
        if self.rows.spec["counts"] is None:
            return None
        _, place = self.rows.spec["counts"]
        counts: pl.Series = self.rows.columns[place]
        return counts.cast(pl.Float64).fill_null(0).to_numpy()

    def simulate(self, n: int, seed: Seed) -> _native.Floats:
        parameters = max(self.keys.height, 1) * (self.rows.spec["width"] + 1)
        count = draw_count(n, self.rows.height + parameters)
        return self.model.simulate(self.rows, count, seed_value(seed), _keys.for_streams(self.keys))


def evaluated(
    specification: Specification, source: Source, options: Sequence[str], *, has_response: bool
) -> Batch:
    """The rows of `source` as the model sees them, with no options but these."""
    specification = specification.only(*options)
    source, rows, names = specification.rows(source, has_response=has_response, for_fitting=False)
    keys = [*specification.by, *rows.design.keys]
    frame = source.collect([*keys, *rows.design.columns, *names.values()])
    columns = rows.evaluate(frame, names if has_response else None)
    return Batch(rows, rows.masked(columns), frame)


def options_for(
    specification: Specification,
    source: Source,
    *,
    is_noisy: bool,
    has_response: bool,
    has_counts: bool,
) -> list[str]:
    """The options that a question reads. Those that new rows may lack then count as 1."""
    needed, optional = ["offset", "exposure"], ["counts"] if has_counts else []
    if is_noisy:
        needed.append("sigma")
        (needed if has_response else optional).extend(["weights", "trials"])
    elif has_response:
        needed.append("trials")

    def is_at_hand(option: str) -> bool:
        value = getattr(specification.options, option)
        if value is None:
            return False
        return all(name in source.schema for name in Options(**{option: value}).inputs())

    return [*needed, *filter(is_at_hand, optional)]


def holds_trials(specification: Specification, source: Source) -> bool:
    """Whether the rows have the successes and failures of a `cbind`, and so their trials."""
    formula = specification.formula
    if not formula.has_cbind or specification.separates_responses:
        return False
    names = (node.text for node in formula.response.walk() if node.kind == "name")
    return all(name in source.schema for name in names)


def placed(solution: Solution, batch: Batch) -> Prepared:
    """Finds each row's group."""
    model, by = solution.model, solution.specification.by
    keys = _keys.keys_of(batch.frame, by)
    groups = None
    if by:
        keys, groups = _keys.numbered(keys)
    rows = _native.NewRows(batch.rows.spec, batch.columns, batch.frame.height, groups)
    if responses := solution.responses:
        keys, rows = with_responses(keys, responses), stacked_rows(rows, len(responses))
    if by:
        model = model.take(lookup.positions(solution.keys, keys, solution.by, len(by)))
    return Prepared(rows, model, keys)


def read_once(specifications: Iterable[Specification], data: IntoFrame) -> pl.DataFrame:
    """Whatever columns of `data` the models may read, for a question that needs them again."""
    source = as_source(data)
    names = (name for own in specifications for name in own.mentioned())
    return source.collect(name for name in names if name in source.schema)
