"""A prior as plain values, for a saved fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from polars_bayes.priors.base import Prior, training_of, with_training
from polars_bayes.priors.kinds import KINDS
from polars_bayes.priors.training import Quantity, Training


def prior_to_record(prior: Prior) -> dict[str, Any]:
    record = {"kind": type(prior).__name__, **prior.parameters}
    if (training := training_of(prior)) is not None:
        record["training"] = training._asdict()
    return record


def prior_from_record(record: Mapping[str, Any]) -> Prior:
    parameters = dict(record)
    kinds = {kind.__name__: kind for kind in KINDS}
    kind = kinds[parameters.pop("kind")]
    training = parameters.pop("training", None)
    if training is not None:
        quantities = {name: Quantity(*own) for name, own in training["quantities"].items()}
        training = Training(**training)._replace(quantities=quantities)
    return with_training(kind(**parameters), training)
