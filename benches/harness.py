"""Times one case beside its peers, after checking that their answers agree."""

from __future__ import annotations

import functools
import itertools
import re
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[], Any]


@dataclass
class Race:
    ours: Call
    peers: dict[str, Call]
    numbers: Callable[[Any], Any]
    """Turns our answer into the numbers that a peer's must match."""
    peer_numbers: Callable[[Any], Any] | None = None
    """The same for a peer's answer, if that has another form."""
    rtol: float = 1e-6
    atol: float = 1e-8
    also: dict[str, Call] = field(default_factory=dict)
    """Timed and reported, but not what the target is measured against."""
    close: Call = lambda: None


class Case(NamedTuple):
    table: str
    name: str
    rows: int
    target: float | None
    build: Callable[[int], Race]
    quick_rows: int
    """The most rows in quick mode."""


CASES: list[Case] = []

#: The rows at which the survey times each call.
SIZES = (100_000, 10_000_000)

QUICK_ROWS = 200_000

#: A peer that takes more seconds than this is run only once.
SLOW = 1.0


def case(
    table: str,
    name: str,
    rows: Iterable[int],
    target: float | None = None,
    *,
    quick_rows: int = QUICK_ROWS,
    **grid: Iterable[Any],
) -> Callable[[Callable[..., Race]], Callable[..., Race]]:
    """Registers a race for each size and each combination of `grid`, which `name` may mention."""

    def register(build: Callable[..., Race]) -> Callable[..., Race]:
        for choice, size in itertools.product(itertools.product(*grid.values()), rows):
            options = dict(zip(grid, choice, strict=True))
            own = functools.partial(build, **options)
            CASES.append(Case(table, name.format(**options), size, target, own, quick_rows))
        return build

    return register


def resident(name: str) -> float:
    """`VmRSS` or `VmHWM` of this process, in MB. Linux only."""
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def with_peak(call: Call) -> tuple[Any, float]:
    """The result of `call`, and how far it raised resident memory."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    return call(), resident("VmHWM") - before


def seconds(call: Call) -> float:
    start = time.perf_counter()
    result = call()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def median_times(calls: dict[str, Call], budget: float) -> dict[str, float]:
    """Over at least five rounds. The calls take turns, so that drift hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    start, rounds = time.perf_counter(), 0
    while rounds < 5 or time.perf_counter() - start < budget:
        for name, call in calls.items():
            times[name].append(seconds(call))
        rounds += 1
    return {name: statistics.median(own) for name, own in times.items()}


def run(race: Race, budget: float) -> dict[str, Any]:
    answer, peak = with_peak(race.ours)
    expected = np.array(race.numbers(answer), dtype=float)
    del answer
    times, rivals = {}, race.peers | race.also
    for name, call in rivals.items():
        start = time.perf_counter()
        answer = call()
        first = time.perf_counter() - start
        found = np.array((race.peer_numbers or race.numbers)(answer), dtype=float)
        np.testing.assert_allclose(expected, found, race.rtol, race.atol, err_msg=name)
        del answer
        if first > SLOW:
            times[name] = first
    quick = {name: call for name, call in rivals.items() if name not in times}
    times |= median_times(quick | {"": race.ours}, budget)
    race.close()
    best = min(race.peers, key=times.__getitem__, default=None)
    return {
        "seconds": times.pop(""),
        "peak_mb": peak,
        "peer": best,
        "peers": times,
    }
