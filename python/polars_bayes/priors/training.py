"""What a learned prior remembers of the model that it was learned in."""

from __future__ import annotations

from typing import Any, NamedTuple


class Quantity(NamedTuple):
    """A column or a function of columns, such as a response, however it was written."""

    text: str
    columns: list[str]
    values: list[str] | None
    """What it gives for a few fixed rows of numbers; None if it cannot be computed from those."""


class Training(NamedTuple):
    """The model that `learn_prior` fitted, which gives a learned prior's numbers their meaning."""

    terms: list[str]
    variables: list[str]
    """Those on the right of the formula, as it spells them."""
    options: dict[str, str | None]
    """Those that were given, such as `weights`, each with its column if it was just a column."""
    quantities: dict[str, Quantity]
    """The response, and any weights, exposure or offset."""
    has_integer_sizes: bool
    """Whether the weights or the exposure were integers, and so may be numbers of rows."""
    basis: dict[str, dict[str, Any]]
    """The levels of the factors, and the constants of `scale()` and `poly()`."""
