"""Opens a saved fit of any kind."""

from __future__ import annotations

import os
from typing import Any

import polars as pl

from polars_bayes.results.base import BaseFit
from polars_bayes.results.files import read_fit
from polars_bayes.results.glm.fit import GlmFit
from polars_bayes.results.linear.fit import Fit
from polars_bayes.results.multilevel.fit import MultilevelFit
from polars_bayes.results.multilevel.generalised import GeneralisedMultilevelFit
from polars_bayes.results.storage import unpacked

_KINDS: dict[str, type[BaseFit]] = {
    "lmb": Fit,
    "glmb": GlmFit,
    "lmerb": MultilevelFit,
    "glmerb": GeneralisedMultilevelFit,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a fit written by `save`, and gives one of the same kind."""
    return read_fit(path, _rebuilt)


def _rebuilt(model: dict[str, Any], table: pl.DataFrame) -> BaseFit:
    if model["kind"] not in _KINDS:
        raise ValueError(f"this release has no model '{model['kind']}'; upgrade polars-bayes")
    return _KINDS[model["kind"]]._restored(unpacked(model, table))
