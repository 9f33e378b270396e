"""What a model assumes of the rows, apart from any prior on its parameters."""

from __future__ import annotations

from typing import NamedTuple

from polars_bayes._base.plugin import Domain


class Likelihood(NamedTuple):
    """The distribution of a row, as far as reading and checking the rows depends on it."""

    options: tuple[str, ...]
    """The arguments that may say more about each row."""
    size: str | None = None
    """The one of those that gives each row's size. A Normal row has none."""
    option_domain: Domain = "non_negative"
    """The values that each of the options may hold."""
    response: Domain = "real"
    """The values that a response may hold."""
    response_without_size: Domain = "real"
    """The same where no size is given, and so each row's is 1."""
    mean: Domain = "real"
    """The values that a mean of responses may hold."""
    response_has_unit: bool = True
    """Whether the response may be a Duration, as a count of events may not."""
    size_has_unit: bool = False
    """Whether the size may be a Duration."""
    needs_spread: bool = False
    """Whether the posterior depends on the spread of the rows, and not only on their total."""
    is_overdispersed: bool = False
    """Whether a row varies more than its mean implies, and the more so the larger it is."""

    @property
    def is_normal(self) -> bool:
        return self.size is None


NORMAL = Likelihood(options=("weights", "counts"), needs_spread=True)

NORMAL_KNOWN_SIGMA = NORMAL._replace(needs_spread=False)

BINOMIAL = Likelihood(
    options=("trials",),
    size="trials",
    option_domain="whole",
    response="whole",
    response_without_size="binary",
    mean="proportion",
    response_has_unit=False,
)

OVERDISPERSED_BINOMIAL = BINOMIAL._replace(is_overdispersed=True)

POISSON = Likelihood(
    options=("exposure",),
    size="exposure",
    response="whole",
    response_without_size="whole",
    mean="non_negative",
    response_has_unit=False,
    size_has_unit=True,
)

OVERDISPERSED_POISSON = POISSON._replace(is_overdispersed=True)

GAMMA_KNOWN_SHAPE = Likelihood(
    options=("exposure",),
    size="exposure",
    response="non_negative",
    response_without_size="non_negative",
    mean="non_negative",
)
