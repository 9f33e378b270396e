"""Pieces of error messages."""

from __future__ import annotations

from collections.abc import Collection

_MOST_LISTED = 12


def suggestion(name: str, choices: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold()[:200], folded, n=1, cutoff=0.5)
    return f"; did you mean '{folded[nearest[0]]}'?" if nearest else ""


def listed(names: Collection[str]) -> str:
    """The first few names, separated by commas."""
    shown = ", ".join(list(names)[:_MOST_LISTED])
    return f"{shown}, ..." if len(names) > _MOST_LISTED else shown
