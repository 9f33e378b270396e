"""The questions that every multilevel fit answers, whatever its likelihood."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, cast

import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._base.arguments import probability
from polars_bayes._base.draws import Seed, draw_count, draw_index, seed_value
from polars_bayes._base.messages import listed, suggestion
from polars_bayes._native.multilevel import Effect, MultilevelModel
from polars_bayes._statistics.gathering import Batch, Gathered, Gatherer
from polars_bayes.results.base import BaseFit
from polars_bayes.results.multilevel.groupings import groupings_of, placement, varying_specs
from polars_bayes.results.new_rows import Prepared
from polars_bayes.results.solution import Solution


class BaseMultilevelFit(BaseFit):
    """A fit with group effects. `summary`, `contrast` and `vcov` are of its fixed terms."""

    def __init__(
        self,
        solution: Solution,
        gatherer: Gatherer[Any],
        gathered: Gathered[Any],
        levels: Sequence[tuple[tuple[str, ...], pl.DataFrame]],
        spread: float,
    ) -> None:
        """`levels` has the columns and sorted values of each grouping's key, and then of others."""
        super().__init__(solution, gatherer, gathered)
        self._model = cast(MultilevelModel, solution.model)
        self._groupings = groupings_of(solution.specification)
        self._levels = levels
        self._spread = spread

    @property
    def groupings(self) -> list[str]:
        """The names of the grouping factors. A nested one is `a:b`."""
        return [grouping.name for grouping in self._groupings]

    def spreads(self, level: float = 0.95) -> pl.DataFrame:
        """`group, term, other, mean, median, lower, upper` of the effects' sds and correlations.

        A row is an sd where `other` is null, and otherwise a correlation.
        """
        names = [(own.name, *spread) for own in self._groupings for spread in own.spreads()]
        columns = zip(("group", "term", "other"), zip(*names, strict=True), strict=True)
        labels = [pl.Series(name, values, pl.String) for name, values in columns]
        return pl.DataFrame([*labels, *self._model.spreads(probability(level)).values()])

    def effects(self, group: str, *, total: bool = False, level: float = 0.95) -> pl.DataFrame:
        """The keys of `group`, and `term, n, mean, sd, lower, upper` of each level's effects.

        They are deviations from the fixed terms, or with `total` have the one of their name added.
        """
        index = self._index_of(group)
        names, terms = self._groupings[index].columns, self.terms if total else []
        effects = [
            Effect(column, terms.index(name) if name in terms else None)
            for column, name in enumerate(names)
        ]
        columns = self._model.effects(index, effects, probability(level))
        labels = _keys.cycled("term", names, self._levels[index][1].height)
        return self._level_table(index, {"term": labels, **columns}, len(names))

    def posterior(
        self, term: str, *, group: str | None = None, level: float = 0.95, total: bool = False
    ) -> pl.DataFrame:
        """A column `posterior` of a fixed term, or with `group` of each level's effect on it.

        Effects are deviations from the fixed term, or with `total` have it added.
        """
        if group is None:
            return super().posterior(term, level=level)
        index = self._index_of(group)
        names = self._groupings[index].columns
        if term not in names:
            raise ValueError(
                f"term must be one that varies by '{group}' ({listed(names)}), got {term!r}"
            )
        fixed = self.terms.index(term) if total and term in self.terms else None
        column = self._model.effect_posterior(
            index, Effect(names.index(term), fixed), probability(level)
        )
        return self._level_table(index, {"posterior": column})

    def sample(
        self, n: int = 1000, *, group: str | None = None, seed: Seed = None, index: bool = False
    ) -> pl.DataFrame:
        """`n` independent draws of the fixed terms, or with `group` of each level's effects.

        The draws are joint: under one `seed`, draw i of every call belongs together.
        """
        if group is None:
            return super().sample(n, seed=seed, index=index)
        place = self._index_of(group)
        names, (keys, levels) = self._groupings[place].columns, self._levels[place]
        count = draw_count(n, levels.height * (len(names) + 2 * len(keys)))
        draws = self._model.sample_effects(place, count, seed_value(seed))
        columns = dict(zip(names, draws, strict=True))
        if index:
            name = "(draw)" if "draw" in names else "draw"
            columns = {name: draw_index(count, levels.height), **columns}
        return self._level_table(place, columns, count)

    def _index_of(self, group: str) -> int:
        names = self.groupings
        if group not in names:
            hint = suggestion(group, names) if isinstance(group, str) else ""
            raise ValueError(f"group must be one of {listed(names)}, got {group!r}{hint}")
        return names.index(group)

    def _level_table(
        self, key: int, columns: Mapping[str, pl.Series], repeats: int = 1
    ) -> pl.DataFrame:
        """The levels of a key and then `columns`, which have `repeats` rows for each."""
        names, levels = self._levels[key]
        specification = dataclasses.replace(self._solution.specification, by=names)
        return self._solution._replace(specification=specification, keys=levels).table(
            columns, repeats
        )

    def _settings(self) -> Mapping[str, object]:
        return {"spread": self._spread}

    def _placed(self, batch: Batch) -> Prepared:
        # Only a question about noise reads a key that is no grouping.
        at_hand = (own for own in self._levels if set(own[0]) <= set(batch.rows.design.keys))
        keys = [placement(batch, names, levels) for names, levels in at_hand]
        model = self._model.at_levels(varying_specs(self._groupings, batch), keys)
        rows = _native.NewRows(batch.rows.spec, batch.columns, batch.frame.height, None)
        return Prepared(rows, model, pl.DataFrame())

    def _log_densities(self, prepared: Prepared) -> pl.Series:
        return _model_of(prepared).log_densities(prepared.rows)

    def _left_out(self, prepared: Prepared, level: float) -> _native.Table:
        return _model_of(prepared).left_out(prepared.rows, level)

    def _averaged(self, at: Prepared, control: Prepared | None, level: float) -> _native.Table:
        others = None if control is None else (_model_of(control), control.rows)
        return _model_of(at).averaged_against(at.rows, others, level)

    def _printed_lines(self) -> list[str]:
        sizes = zip(self._groupings, self._levels, strict=False)
        return [
            f"levels: {', '.join(f'{own.name} {levels.height:,}' for own, (_, levels) in sizes)}"
        ]

    def _printed_tables(self) -> Mapping[str, pl.DataFrame]:
        return {"spreads": self.spreads()}


def _model_of(prepared: Prepared) -> MultilevelModel:
    return cast(MultilevelModel, prepared.model)
