"""`posterior_by`: the posteriors of one or more columns for every group, from our own kernel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import polars as pl

from polars_bayes import _keys
from polars_bayes._base.arguments import IntoKeys, key_names, probability
from polars_bayes._base.columns import (
    IntoColumn,
    IntoValue,
    column,
    column_name,
    expression,
    require_columns,
)
from polars_bayes._base.messages import suggestion
from polars_bayes._base.plugin import Input
from polars_bayes._data.cluster import DaskPartitions, listed_partitions
from polars_bayes._data.opening import IntoFrame, as_source
from polars_bayes._data.sources import Partitioned, Source
from polars_bayes._design.options import ComputedOption
from polars_bayes._design.suitability import require_suited
from polars_bayes._native.measures import posteriors_of_groups
from polars_bayes._native.tables import Table
from polars_bayes._statistics.measures import Measure, measured
from polars_bayes.expressions.model import Model
from polars_bayes.expressions.posteriors import posterior
from polars_bayes.priors.base import Prior, training_of

_Value = TypeVar("_Value")

#: One value for every response, or a mapping from the names of some responses to theirs.
ByColumn: TypeAlias = _Value | Mapping[str, _Value | None] | None


def posterior_by(
    data: IntoFrame | Any,
    y: IntoColumn | Sequence[IntoColumn],
    prior: ByColumn[Prior] = None,
    *,
    by: IntoKeys,
    level: float = 0.95,
    weights: ByColumn[IntoValue] = None,
    counts: ByColumn[IntoValue] = None,
    trials: ByColumn[IntoValue] = None,
    exposure: ByColumn[IntoValue] = None,
    per: ByColumn[IntoValue] = None,
    client: Any = None,
) -> pl.DataFrame:
    """The frame of `group_by(by).agg(posterior(y, prior, ...)).sort(by)`, several times faster.

    `y` may be a list. The keys are then read once, and each column drops only its own nulls.
    `prior`, `weights`, `counts`, `trials`, `exposure` and `per` apply to every column, or map the
    names of some to their own. `data` may also be what `lmb_dask` takes, with its `client`.

    >>> import polars as pl, polars_bayes as pb
    >>> df = pl.DataFrame({"arm": ["B", "A", "B"], "won": [True, False, True]})
    >>> pb.posterior_by(df, "won", by="arm").unnest("won").select("arm", "n", "alpha").rows()
    [('A', 1, 0.5), ('B', 2, 2.5)]
    """
    keys, level = key_names(by), probability(level)
    if not keys:
        raise ValueError("by must name a column; for one group, use select(posterior(...))")
    arguments = {"weights": weights, "counts": counts, "trials": trials, "exposure": exposure}
    arguments |= {"per": per}
    is_partitioned = hasattr(data, "to_delayed") or isinstance(data, list | tuple)
    listed: Sequence[Any] = y if isinstance(y, list | tuple) else [y]
    given = [expression(own, "y") for own in listed]
    source = None if is_partitioned else as_source(data)
    responses = _named(given, keys, source)
    priors = _by_column(prior, "prior", responses)
    options = {name: _by_column(value, name, responses) for name, value in arguments.items()}
    requests = [
        _Request(name, expr, priors[name], {option: own[name] for option, own in options.items()})
        for name, expr in responses.items()
    ]
    exprs = [item.expr for request in requests for item in request.inputs()]
    source = source or _on_cluster(data, client, keys, exprs)
    source.columns_for([*keys, *exprs])
    if not all(_is_row_wise(expr, source) for expr in exprs):
        return _by_polars(requests, keys, source, level)
    found = measured(
        [own for request in requests for own in request.measures(source)], keys, source
    )
    tables = iter(found.tables)
    columns = {request.name: request.posteriors(tables, level) for request in requests}
    return _keys.with_keys(found.keys, keys, columns)


class _Request:
    """The posterior of one response."""

    def __init__(self, name: str, y: pl.Expr, prior: Prior | None, arguments: dict[str, Any]):
        self.name = name
        self.arguments = {"y": y, "prior": prior, **arguments}
        options = {option: value for option, value in arguments.items() if option != "per"}
        self._model = Model.of(y, prior, options, arguments["per"])
        self._parameters: list[Input] = []
        self._prior = self._model.described(self._parameters, per_group=False)
        self._is_proportion = False

    def inputs(self) -> list[Input]:
        return [*self._model.rows.values(), *self._parameters]

    def measures(self, source: Source) -> list[Measure]:
        """What to gather: the rows' statistics, and then the extremes of each parameter."""
        model, y = self._model, self._model.rows["y"].expr
        training = training_of(model.prior)
        # A guard stands before rows that lack a learned exposure, in case the data has its column.
        is_guarded = model.guarded_rows()["y"].expr is not y
        if is_guarded and training and training.options["exposure"] in source.schema:
            require_suited(model.prior, y, model.options)
        self._is_proportion = model.is_default and _dtype(y, source) == pl.Boolean
        rows = Measure(
            self._statistic(), list(model.rows.values()), model.others, "counts" in model.rows
        )
        return [rows, *(Measure("extremes", [item]) for item in self._parameters)]

    def _statistic(self) -> str:
        """The core's name for the least that the prior needs."""
        rows, likelihood = self._model.rows, self._model.prior.likelihood
        if "per" in rows:
            return "ratio"
        if likelihood.size in rows:
            return "events"
        kind = "spread" if likelihood.needs_spread and not self._is_proportion else "total"
        return kind if len(rows) == 1 else f"weighted_{kind}"

    def posteriors(self, tables: Iterator[Table], level: float) -> pl.Series:
        """The result, from the next of `tables`: one for each of its measures."""
        fields = dict(next(tables))
        if self._model.prior.likelihood.is_overdispersed:
            fields.setdefault("squared_sizes", fields["n"])
        else:
            fields.pop("squared_sizes", None)
        if self._is_proportion:
            fields["dtype"] = pl.Series([True])
        series = list(fields.values())
        labels = [self._model.rows["y"].label] * len(series)
        columns = []
        for parameter in self._prior["columns"]:
            table = next(tables)
            columns.append(parameter | {"inputs": (len(series), len(series) + 1)})
            series += [table[end].set(table["n"] == 0, None) for end in ("least", "greatest")]
            labels += [parameter["label"]] * 2
        return posteriors_of_groups(
            series,
            prior=self._prior | {"columns": columns},
            has_weights="weights" in self._model.rows,
            level=level,
            inputs=[{"label": label, "domain": "real", "is_measure": False} for label in labels],
            aggregates={name: place for place, name in enumerate(fields)},
        )


def _named(given: list[pl.Expr], keys: Sequence[str], source: Source | None) -> dict[str, pl.Expr]:
    """Each response by the name of its result. As in `agg`, a selector leaves out the keys."""
    pairs = []
    for expr in given:
        if not expr.meta.has_multiple_outputs():
            pairs.append((expr.meta.output_name(), expr))
        elif source is None:
            raise TypeError("y must name its columns here, since the partitions may differ")
        elif expr.meta.is_column_selection():
            groups = pl.LazyFrame(schema=dict(source.schema)).group_by(map(column, keys))
            names = groups.agg(expr).collect_schema().names()[len(keys) :]
            pairs += [(name, column(name)) for name in names]
        else:
            raise TypeError("y must have one expression for each result; give a list of them")
    responses = dict(pairs)
    if not responses:
        raise ValueError("y must name at least one column")
    if len(responses) < len(pairs):
        raise ValueError(f"y gives two results one name: {[name for name, _ in pairs]}")
    _keys.require_no_clash(keys, responses)
    return responses


def _by_column(value: Any, argument: str, responses: Mapping[str, pl.Expr]) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return dict.fromkeys(responses, value)
    for name in value:
        if name not in responses:
            hint = suggestion(str(name), responses)
            raise ValueError(f"{argument} has an entry for {name!r}, which is not in y{hint}")
    return {name: value.get(name) for name in responses}


def _on_cluster(data: Any, client: Any, keys: tuple[str, ...], exprs: list[pl.Expr]) -> Source:
    parts = listed_partitions(data, "data")
    names = [name for expr in exprs for name in expr.meta.root_names()]
    is_plain = all(column_name(expr) is not None or expr.meta.is_literal() for expr in exprs)
    return DaskPartitions(
        client, parts, by=keys, inputs=names, names={*keys, *names}, is_plain=is_plain
    )


def _dtypes(expr: pl.Expr, source: Source) -> dict[str, pl.DataType]:
    names = list(source.schema) if expr.meta.has_multiple_outputs() else expr.meta.root_names()
    require_columns(names, source.schema)
    return {name: source.schema[name] for name in names}


def _dtype(expr: pl.Expr, source: Source) -> pl.DataType:
    if (name := column_name(expr)) is not None:
        return source.schema[name]
    return pl.LazyFrame(schema=_dtypes(expr, source)).select(expr).collect_schema().dtypes()[0]


def _is_row_wise(expr: pl.Expr, source: Source) -> bool:
    return column_name(expr) is not None or ComputedOption(expr, _dtypes(expr, source)).is_row_wise


def _by_polars(
    requests: Sequence[_Request], by: Sequence[str], source: Source, level: float
) -> pl.DataFrame:
    """The query itself, for expressions such as `diff` and `first` that need a group's rows."""
    if isinstance(source, Partitioned):
        raise TypeError(
            "on a cluster, each expression must treat every row on its own, since a group may "
            "span partitions; compute the column first"
        )
    results = [posterior(**request.arguments, level=level) for request in requests]
    inputs = [*by, *(item.expr for request in requests for item in request.inputs())]
    try:
        frame = source.run(lambda rows: rows.group_by(map(column, by)).agg(results), inputs)
    except pl.exceptions.ComputeError as error:
        raise ValueError(str(error)) from None
    return frame[_keys.ranks(_keys.keys_of(frame, by)).first_rows]
