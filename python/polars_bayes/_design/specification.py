"""Everything that a fit knows apart from its data, and how it reads rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from polars_bayes._base.columns import label
from polars_bayes._data.opening import FrameOrSource, schema_of
from polars_bayes._design.options import ComputedOption, Options
from polars_bayes._design.rows import SIZES, Labelled, Rows
from polars_bayes.formula import Design, Formula
from polars_bayes.formula.coding import Coding
from polars_bayes.formula.design import Varying
from polars_bayes.formula.memory import Learned, Remembered


@dataclass(frozen=True, eq=False)
class Specification:
    formula: Formula
    coding: Coding
    terms: tuple[str, ...]
    learned: Learned
    by: tuple[str, ...]
    options: Options
    computed: dict[str, ComputedOption] = field(default_factory=dict)
    doubtful: Sequence[str] = ()
    """Text columns that the first fit refuses if its dropped rows show them to be numbers."""
    varying: tuple[Varying, ...] = ()
    noise_keys: tuple[str, ...] = ()
    """The keys of a grouping whose levels each have their own noise."""
    separates_responses: bool = False
    """Whether the left side is a `cbind` of responses that each have a model of their own."""

    @property
    def responses(self) -> tuple[str, ...]:
        """Their names."""
        return tuple(self.formula.responses)

    def settled(self) -> Specification:
        """The same model for later rows, once the first have all been read."""
        return replace(self, doubtful=()) if self.doubtful else self

    def require_row_wise(self) -> None:
        """Refuses to go beyond the fitted rows with an option that was computed from them all."""
        for name, option in self.computed.items():
            if name in self.options.given() and not option.is_row_wise:
                raise ValueError(
                    f"the expression for {name} looks at other rows, as a mean or a shift does, so "
                    "it would mean something else on new ones; add it to the data as a column, "
                    f"and fit with that column's name as {name}="
                )

    def rows(
        self, frame: FrameOrSource, *, has_response: bool = True, for_fitting: bool = True
    ) -> tuple[FrameOrSource, Rows, dict[str, str]]:
        """`frame` with its options attached, how to evaluate it, and the options' columns."""
        if not for_fitting:
            self.require_row_wise()
        design = Design(
            self.formula,
            schema_of(frame),
            Remembered(self.learned),
            self.coding,
            has_response=has_response,
            other_keys=self.noise_keys,
        )
        frame, names = self.options.attach(frame)
        sizes = {
            option: Labelled(label(value, option), names[option])
            for option, value in self.options.given().items()
            if option in SIZES
        }
        rows = Rows(
            design,
            len(self.terms),
            offset=names.get("offset"),
            varying=self.varying,
            doubtful=self.doubtful,
            separates_responses=self.separates_responses,
            **sizes,
        )
        return frame, rows, names

    def mentioned(self) -> list[str]:
        """Every name that the model might read as a column."""
        formula = self.formula
        others = (own for node in (formula.response, *formula.offsets) for own in node.walk())
        names = [*formula.predictors(), *(own.text for own in others if own.kind == "name")]
        return [*self.by, *names, *self.noise_keys, *self.options.inputs()]

    def levels_of(self, column: str) -> pl.Series | None:
        """The levels of a factor that is made of `column`, if there is one."""
        factors = (factor for factor in self._design().factors if factor.column == column)
        return next((factor.levels.series() for factor in factors), None)

    def _design(self) -> Design:
        """The design with no data at hand, which can name things but not evaluate them."""
        return Design(self.formula, None, Remembered(self.learned), self.coding, has_response=False)

    def baselines(self) -> dict[str, str]:
        """The name of the baseline level of each factor that has one, by the factor's spelling."""
        return self._design().baselines()

    def factor_terms(self) -> frozenset[str]:
        """The names of the terms that involve a factor."""
        marks = self._design().fixed.involves_factor()
        return frozenset(term for term, mark in zip(self.terms, marks, strict=True) if mark)

    def only(self, *options: str) -> Specification:
        """The same model, with no options but these. The noise's keys go with "sigma"."""
        given = self.options.given()
        if not (given or self.noise_keys):
            return self
        kept: dict[str, Any] = {name: given[name] for name in options if name in given}
        noise_keys = self.noise_keys if "sigma" in options else ()
        return replace(self, options=Options(**kept), noise_keys=noise_keys)
