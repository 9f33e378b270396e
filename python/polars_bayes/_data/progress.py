"""A progress bar for long work, in a terminal or a notebook."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

#: Seconds before a progress bar appears.
PROGRESS_DELAY = 2.0


@contextlib.contextmanager
def progress(
    unit: str, total: int | None = None, *, name: str | None = None
) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts the work done. The bar appears once that has taken a while."""
    bar = None
    done = 0
    started = time.monotonic()

    def advance(count: int) -> None:
        nonlocal bar, done
        done += count
        if bar is not None:
            bar.update(count)
        elif done != total and time.monotonic() - started >= PROGRESS_DELAY:
            bar = _progress_bar()(desc=name, unit=f" {unit}", total=total, initial=done)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


@functools.cache
def _progress_bar() -> Callable[..., Any]:
    from tqdm.auto import tqdm

    # tqdm's own class would start a thread, and fix the start method of `multiprocessing`.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return functools.partial(bar, unit_scale=True, miniters=1, leave=False, disable=None)
