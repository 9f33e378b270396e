"""Says where NaN or infinity came from, once some group's statistics have proved to hold one."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from polars_bayes import _native
from polars_bayes._base.columns import IntoColumn, column, label
from polars_bayes._base.plugin import Input
from polars_bayes._data.sources import Source
from polars_bayes._data.streams import Stream
from polars_bayes._design.specification import Specification
from polars_bayes._design.usable import usable_rows
from polars_bayes.formula.variables import Numeric

_CURE = "drop those rows, or make the values null, as .fill_nan(None) does for NaN"


class Spoiled(NamedTuple):
    """How many of the groups have statistics that are not finite."""

    groups: int
    among: int

    def error(self, cause: str, cure: str = _CURE) -> ValueError:
        return ValueError(
            f"cannot learn a prior: {cause}, which spoils {self.groups:,} of the {self.among:,} "
            f"groups; {cure}"
        )

    def overflow(self) -> ValueError:
        return self.error("some values are too large to add up or square", "rescale them")


def _is_undefined(values: pl.Expr) -> pl.Expr:
    return ~values.cast(pl.Float64).is_finite()


def _refuse_undefined(
    source: Source,
    spoiled: Spoiled,
    suspects: Mapping[str, pl.Expr],
    is_used: pl.Expr,
    inputs: Iterable[object] = (),
) -> None:
    """Raises for the first suspect whose test holds in any row that is used."""
    if isinstance(source, Stream):
        # There is no second pass to tell them apart.
        raise spoiled.error(f"{' or '.join(suspects)} holds NaN or infinity")
    tallies = [(is_used & test).sum().alias(name) for name, test in suspects.items()]
    found = source.run(lambda rows: rows.select(tallies), inputs)
    for name, count in found.row(0, named=True).items():
        if count:
            rows = "1 row" if count == 1 else f"{count:,} rows"
            raise spoiled.error(f"{name} holds NaN or infinity in {rows}")


def refuse_inputs(
    source: Source, spoiled: Spoiled, inputs: Collection[Input], read: Iterable[object] = ()
) -> NoReturn:
    """Raises, with the first of the `inputs` that is to blame."""
    is_used = pl.all_horizontal(item.expr.is_not_null() for item in inputs)
    suspects = {item.label: _is_undefined(item.expr) for item in inputs}
    _refuse_undefined(source, spoiled, suspects, is_used, read)
    raise spoiled.overflow()


def spoiled_groups(stats: _native.Stats) -> Spoiled | None:
    """How many groups have statistics that are not finite, if any have."""
    is_finite = np.isfinite(stats.parts().records)
    if is_finite.all():
        return None
    is_sound = is_finite.reshape(stats.groups, -1).all(axis=1)
    return Spoiled(stats.groups - int(is_sound.sum()), stats.groups)


def refuse_rows(
    spoiled: Spoiled, source: Source, specification: Specification, labels: dict[str, str]
) -> None:
    """Raises, unless every group that is not finite has a standard error of zero or infinity."""
    source, rows, names = specification.rows(source)
    design, se = rows.design, names.get("sigma")
    is_used = usable_rows(design.columns, names)
    for option, value in specification.options.given().items():
        labels[names[option]] = label(value, "se" if option == "sigma" else option)
    suspects = {}
    for name in (*design.columns, *names.values()):
        if source.schema[name].is_float():
            test = column(name).is_nan() if name == se else _is_undefined(column(name))
            suspects[labels.get(name, f"column '{name}'")] = test
    computed: dict[str, list[IntoColumn | None]] = {}
    computed[specification.formula.response.spelling()] = [design.response]
    computed["the offset"] = [design.offset]
    for variable in design.variables.values():
        if isinstance(variable, Numeric):
            computed[variable.spelling] = list(variable.columns)
    for spelling, values in computed.items():
        if tests := [_is_undefined(value) for value in values if isinstance(value, pl.Expr)]:
            suspects[spelling] = pl.any_horizontal(tests)
    read = [*specification.by, *design.columns, *names.values()]
    _refuse_undefined(source, spoiled, suspects, is_used, read)
    if se is not None:
        is_extreme = is_used & column(se).cast(pl.Float64).is_in([0.0, math.inf])
        keys = [column(name) for name in specification.by]
        excused = source.run(lambda rows: rows.filter(is_extreme).select(keys).unique(), read)
        if excused.height >= spoiled.groups:
            return
    raise spoiled.overflow()
