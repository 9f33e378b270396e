"""What a fit of any kind is made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.terms import RESPONSE
from polars_bayes._design.footprint import Footprint
from polars_bayes._design.specification import Specification
from polars_bayes.priors.base import Prior


class Solution(NamedTuple):
    """A solved model. Every question that fits share is answered from this alone."""

    specification: Specification
    prior: Prior
    keys: pl.DataFrame
    """The sorted key of each of the model's groups. With no `by` there are no columns."""
    model: _native.Model
    footprint: Footprint

    @property
    def terms(self) -> tuple[str, ...]:
        return self.specification.terms

    @property
    def by(self) -> tuple[str, ...]:
        """The names of the keys, which end with that of any separate responses."""
        return (*self.specification.by, RESPONSE) if self.responses else self.specification.by

    @property
    def responses(self) -> tuple[str, ...]:
        """The names of the responses, if they are fitted separately."""
        return self.specification.responses if self.specification.separates_responses else ()

    def table(self, columns: Mapping[str, pl.Series], repeats: int = 1) -> pl.DataFrame:
        """The keys and then `columns`, which have `repeats` rows for each group.

        A fit cannot rename its keys, so a column that has the name of one goes in parentheses.
        """
        named = {f"({name})" if name in self.by else name: own for name, own in columns.items()}
        return _keys.with_keys(self.keys, self.by, named, repeats)

    def table_for(
        self, keys: pl.DataFrame, columns: Mapping[str, pl.Series], repeats: int = 1
    ) -> pl.DataFrame:
        """The same for the groups of some new rows, whose `keys` may be in any order."""
        table = self._replace(keys=keys).table(columns, repeats)
        if not (by := self.specification.by):
            return table
        # The rows of one key, for all its responses, already stand together and in order.
        firsts = _keys.ranks(keys[:, : len(by)]).first_rows.cast(pl.Int64).to_numpy() * repeats
        rows = np.add.outer(firsts, np.arange(repeats * max(len(self.responses), 1)))
        return table[pl.Series(rows.ravel())]

    def term_table(self, columns: Mapping[str, pl.Series], names: Sequence[str]) -> pl.DataFrame:
        """The same with a row for each of the `names`, which go in a column `term`."""
        terms = _keys.cycled("term", names, self.model.groups)
        return self.table({"term": terms, **columns}, len(names))

    def first_groups(self, count: int) -> Solution:
        model = self.model.take(pl.Series(range(count), dtype=pl.UInt32))
        return self._replace(keys=self.keys.head(count), model=model)

    def prior_alone(self) -> _native.Model:
        """The model with one group and no data."""
        if "mean" not in self.prior.parameters:
            raise ValueError(f"this needs a proper prior on the coefficients, not {self.prior}")
        return self.model.take(pl.Series([None], dtype=pl.UInt32))
