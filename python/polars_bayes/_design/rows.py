"""The columns that the core needs for a regression, and their description."""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_bayes.formula.design import Design, Source, as_float

#: A column with what errors call it.
Labelled = tuple[str, Source]


class UnseenLevelError(ValueError):
    pass


class Rows:
    """`sources` are plain column names and expressions; `spec` refers to them by position."""

    def __init__(
        self,
        design: Design,
        width: int,
        *,
        weights: Labelled | None = None,
        counts: Labelled | None = None,
        sigma: Labelled | None = None,
        offset: Source | None = None,
    ) -> None:
        self.design = design
        self.sources: list[Source] = []
        self._places: dict[int, int] = {}
        offsets = [source for source in (design.offset, offset) if source is not None]
        offset = (
            as_float(offsets[0]) + as_float(offsets[1])
            if len(offsets) == 2
            else next(iter(offsets), None)
        )
        self.spec: dict[str, Any] = {
            "width": width,
            "intercept": design.formula.intercept,
            "response": self._add(design.response),
            "terms": [
                (self._add(x), self._add(cells), places) for x, cells, places in design.entries()
            ],
            "offset": self._add(offset),
            "weights": weights and (weights[0], self._add(weights[1])),
            "counts": counts and (counts[0], self._add(counts[1])),
            "sigma": sigma and (sigma[0], self._add(sigma[1])),
        }

    def _add(self, source: Source | None) -> int | None:
        if source is None:
            return None
        if id(source) not in self._places:
            self._places[id(source)] = len(self.sources)
            self.sources.append(source)
        return self._places[id(source)]

    @property
    def computed(self) -> int:
        return sum(not isinstance(source, str) for source in self.sources)

    def evaluate(self, frame: pl.DataFrame, usable: pl.Expr | None = None) -> list[pl.Series]:
        """The sources as Series. A level never seen is an error, unless its row is not `usable`."""
        exprs = {str(i): x for i, x in enumerate(self.sources) if not isinstance(x, str)}
        computed = frame.select(**exprs) if exprs else frame
        columns = [
            frame.get_column(source) if isinstance(source, str) else computed.get_column(str(index))
            for index, source in enumerate(self.sources)
        ]
        cells = [columns[index] for _, index, _ in self.spec["terms"] if index is not None]
        if any(series.has_nulls() for series in cells):
            self._refuse_unseen_levels(frame, pl.lit(True) if usable is None else usable)
        return columns

    def _refuse_unseen_levels(self, frame: pl.DataFrame, usable: pl.Expr) -> None:
        for factor in self.design.factors:
            is_unseen = usable & factor.values.is_not_null() & factor.codes().is_null()
            unseen = frame.select(level=factor.values.filter(is_unseen).first()).item()
            if unseen is not None:
                raise UnseenLevelError(
                    f"{factor.subject} has the level {unseen!r}, which the fit has not seen; "
                    "to allow for it, list every level in lmb(levels=...)"
                )
