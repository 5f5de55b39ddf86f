"""Holding back a source whose frames keep killing the worker, which other callers need too."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, MutableMapping
from weakref import WeakKeyDictionary

from ...wire import Notice
from ..flow.lane import Lane

# One bad frame costs up to four workers, and that must not hold back the frames after it.
_MOST_CRASHES = 6
_HOLD_SECONDS = 60

HELD_BACK = Notice(
    "internal",
    f"its frames keep killing the worker, so none is sent for {_HOLD_SECONDS} s; "
    "see the server's log",
)


class CrashGuard:
    """Counts the workers that each source has lost since its last answer: a circuit breaker."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # How many workers a lane has lost in a row, and when it lost the last.
        self._crashes: MutableMapping[Lane, tuple[int, float]] = WeakKeyDictionary()

    def note_crash(self, lane: Lane, sent_at: float) -> None:
        """Count a lost worker. Requests that were in flight together have met the same death."""
        with self._lock:
            count, last = self._crashes.get(lane, (0, sent_at))
            if sent_at >= last:
                self._crashes[lane] = count + 1, time.monotonic()
        if self.is_held_back(lane):
            lane.warn(HELD_BACK.message)

    def note_answer(self, lanes: Iterable[Lane]) -> None:
        with self._lock:
            for lane in lanes:
                self._crashes.pop(lane, None)

    def is_held_back(self, lane: Lane) -> bool:
        count, last = self._crashes.get(lane, (0, 0.0))
        return count >= _MOST_CRASHES and time.monotonic() - last < _HOLD_SECONDS
