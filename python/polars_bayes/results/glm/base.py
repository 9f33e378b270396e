"""What a fit with a family and a link has, with or without group effects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, cast

from polars_bayes import _native
from polars_bayes._native.generalised import GeneralisedModel
from polars_bayes._native.glm import CoefficientPrior, Family, GlmModel
from polars_bayes.results.base import BaseFit
from polars_bayes.results.glm import rows
from polars_bayes.results.new_rows import Prepared
from polars_bayes.results.storage import Stored


class Settings(NamedTuple):
    """What a GLM is, beside its formula and its rows."""

    family: Family
    dispersion: float | None
    """If it was given."""
    prior: CoefficientPrior

    @classmethod
    def from_details(cls, details: Mapping[str, Any]) -> Self:
        """Those of a saved fit."""
        family = Family(details["family"], details["link"])
        return cls(family, details["dispersion"], CoefficientPrior(**details["coefficients"]))


class BaseGlmFit(BaseFit):
    """A fit that keeps its distinct rows."""

    _own: Settings

    @property
    def family(self) -> str:
        return self._own.family.name

    @property
    def link(self) -> str:
        return self._own.family.link

    def _may_be_overdispersed(self) -> bool:
        specification = self._solution.specification
        has_trials = specification.options.trials is not None or specification.formula.has_cbind
        return self.family == "poisson" or has_trials

    def _stored(self) -> Stored:
        details = {**self._settings(), "coefficients": self._own.prior._asdict()}
        return rows.to_stored(self._gathered.part, details)

    def _settings(self) -> Mapping[str, object]:
        own = {"family": self.family, "link": self.link, "dispersion": self._own.dispersion}
        return {**own, **super()._settings()}

    def _predicted(
        self, prepared: Prepared, level: float, *, is_noisy: bool, scale: str
    ) -> _native.Table:
        if scale == "response":
            return super()._predicted(prepared, level, is_noisy=is_noisy, scale=scale)
        if is_noisy:
            raise ValueError("an observation is on the response's scale; leave out scale='link'")
        return cast(GlmModel | GeneralisedModel, prepared.model).predict_link(prepared.rows, level)

    def _printed_lines(self) -> list[str]:
        family = f"family: {self.family}, with the {self.link} link"
        if self._own.dispersion is not None:
            family += f" and dispersion {self._own.dispersion:g}"
        return [family, *super()._printed_lines()]
