"""Says where NaN or infinity came from, once some group's statistics have proved to hold one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from polars_bayes._data.sources import Source, Stream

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


def is_undefined(values: pl.Expr) -> pl.Expr:
    return ~values.cast(pl.Float64).is_finite()


def refuse_undefined(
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
