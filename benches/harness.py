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


class Case(NamedTuple):
    table: str
    name: str
    rows: int
    target: float | None
    build: Callable[[int], Race]


CASES: list[Case] = []


def case(
    table: str, name: str, rows: Iterable[int], target: float | None = None, **grid: Iterable[Any]
) -> Callable[[Callable[..., Race]], Callable[..., Race]]:
    """Registers a race for each size and each combination of `grid`, which `name` may mention."""

    def register(build: Callable[..., Race]) -> Callable[..., Race]:
        for choice, size in itertools.product(itertools.product(*grid.values()), rows):
            options = dict(zip(grid, choice, strict=True))
            CASES.append(
                Case(
                    table, name.format(**options), size, target, functools.partial(build, **options)
                )
            )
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


def median_time(call: Call, budget: float) -> float:
    """Of at least five runs, unless a few already take several times the budget."""
    times = [seconds(call)]
    while sum(times) < (budget if len(times) >= 5 else 4 * budget):
        times.append(seconds(call))
    return statistics.median(times)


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
        times[name] = first if first > 8 * budget else median_time(call, budget)
    best = min(race.peers, key=times.__getitem__, default=None)
    return {
        "seconds": median_time(race.ours, budget),
        "peak_mb": peak,
        "peer": best,
        "peers": times,
    }
