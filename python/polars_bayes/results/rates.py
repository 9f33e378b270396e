"""The responses of some rows, with the trials or exposure that each is a total over."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from polars_bayes.results.base import BaseFit


class Responses(NamedTuple):
    values: pl.Series
    sizes: pl.Series | None
    """Each row's trials or exposure, if the model has them."""
    is_exposure: bool


def responses_of(fit: BaseFit, data: pl.DataFrame) -> Responses:
    prepared = fit._prepare(data, "data", is_noisy=False, has_response=True)
    spec, columns = prepared.rows.spec, prepared.rows.columns
    option = spec["trials"] or spec["exposure"]
    # The two responses of a binomial model are its successes and its failures.
    places = [option[1]] if option else spec["responses"] if len(spec["responses"]) > 1 else []
    parts = [columns[place].cast(pl.Float64) for place in places]
    sizes = sum(parts[1:], parts[0]) if parts else None
    return Responses(fit._observed(prepared), sizes, spec["exposure"] is not None)
