"""The lists in a summary, which must not grow without end for a camera."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any, Protocol

KEPT = 500


class Listed(Protocol):
    def entry(self) -> dict[str, Any]:
        """It as the summary lists it."""


class History:
    """The finished entries of one list in the summary, such as its tracks.

    Args:
        name: The list's key in the summary.
        keep: Remember only this many of the latest entries, or all of them if None.
    """

    def __init__(self, name: str, keep: int | None) -> None:
        self.name = name
        self.entries: deque[Listed] = deque(maxlen=keep)
        self.added = 0

    def add(self, entry: Listed) -> None:
        self.entries.append(entry)
        self.added += 1

    def summary(self, unfinished: Iterable[Listed]) -> dict[str, Any]:
        """The list, with these entries at its end, and the number forgotten if there are any."""
        listed = {self.name: [each.entry() for each in (*self.entries, *unfinished)]}
        left_out = self.added - len(self.entries)
        return {**listed, f"{self.name}_left_out": left_out} if left_out else listed


def stamp(seconds: float) -> float:
    """A time as events and summaries give it: to the millisecond."""
    return round(seconds, 3)
