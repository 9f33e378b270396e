"""The model of one mean, proportion or rate, as the arguments of `posterior` state it."""

from __future__ import annotations

from typing import Any, NamedTuple

from polars_bayes._base.columns import IntoColumn, IntoValue
from polars_bayes._base.plugin import Input
from polars_bayes._design.suitability import suited_response
from polars_bayes.expressions.parameters import add_parameter
from polars_bayes.expressions.statistics import row_inputs
from polars_bayes.priors.base import Prior, is_for_regression_only, likelihood_of, update_of
from polars_bayes.priors.kinds import Flat
from polars_bayes.priors.matching import scalar_parameters

_FLAT = Flat()
_JEFFREYS = {"family": "beta_binomial", "constants": {"alpha": 0.5, "beta": 0.5}, "columns": []}


class Model(NamedTuple):
    """A prior, and the rows that it is updated with."""

    prior: Prior
    is_default: bool
    """Whether none was given, so that a Boolean response gets Jeffreys' prior in its place."""
    rows: dict[str, Input]
    """The response, as "y", and then each option that is given."""
    options: dict[str, IntoValue | None]

    @classmethod
    def of(
        cls,
        y: IntoColumn,
        prior: Prior | None,
        options: dict[str, IntoValue | None],
        per: IntoValue | None,
    ) -> Model:
        """Checks that the arguments go together."""
        chosen = _FLAT if prior is None else prior
        require_one_parameter(chosen)
        if per is not None:
            _require_per_alone(chosen, options)
        rows = row_inputs(y, chosen.likelihood, options)
        if per is not None:
            rows["per"] = Input.of(per, "per", "non_negative", is_measure=True)
        return cls(chosen, prior is None and per is None, rows, options)

    @property
    def others(self) -> str:
        """What the core calls the inputs after the response."""
        return "per" if "per" in self.rows else self.prior.likelihood.size or "multipliers"

    def guarded_rows(self) -> dict[str, Input]:
        """The rows, unless the prior was learned for others. Some of that shows only in a query."""
        y = self.rows["y"]
        return self.rows | {"y": y._replace(expr=suited_response(self.prior, y.expr, self.options))}

    def described(self, inputs: list[Input], *, per_group: bool) -> dict[str, Any]:
        """`described_prior`, with what a Boolean response gets."""
        described = described_prior(self.prior, inputs, per_group=per_group)
        return described | {"for_booleans": _JEFFREYS if self.is_default else None}


def require_one_parameter(prior: Prior) -> None:
    likelihood_of(prior)
    if is_for_regression_only(prior):
        name = type(prior).__name__
        raise TypeError(f"the prior {name} is for regressions: use lmb('y ~ 1', ...) with it")


def _require_per_alone(prior: Prior, options: dict[str, IntoValue | None]) -> None:
    if not isinstance(prior, Flat):
        raise TypeError(f"per= takes no prior but Flat(), got {prior!r}; leave the prior out")
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"per= takes each row as one unit; leave out {name}=")


def described_prior(
    prior: Prior, inputs: list[Input], *, per_group: bool, se: IntoValue | None = None
) -> dict[str, Any]:
    """The prior as the plugin reads it. Parameters from columns are appended to `inputs`."""
    parameters = scalar_parameters(prior)
    parameters.pop("row_size", None)
    columns = []
    if se is not None:
        del parameters["sigma"]
        columns.append(add_parameter(inputs, "sigma", 0, se, per_group=per_group, argument="se"))
    constants = {name: value for name, value in parameters.items() if isinstance(value, float)}
    for name, value in parameters.items():
        if name not in constants:
            columns.append(add_parameter(inputs, name, 0, value, per_group=per_group))
    return {"family": update_of(prior), "constants": constants, "columns": columns}
