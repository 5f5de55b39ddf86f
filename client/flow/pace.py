"""How much to have in flight. Pure rules over numbers."""

from __future__ import annotations

import math

MOST_REQUESTS = 8
_MOST_UNITS = 512


class Pace:
    """Keeps a request's round trip near a budget, by the number of units in flight.

    More in flight fills the server's batches and hides the network. Past that it only queues.
    """

    def __init__(self, most_units: int = _MOST_UNITS) -> None:
        self._most_units = most_units
        self._units = 1.0
        self._replies = 0
        self._quickest = math.inf
        self.round_trip = 0.0

    @property
    def requests(self) -> int:
        if self._units < 2:
            return 1
        return min(max(round(math.sqrt(self._units)), 2), MOST_REQUESTS)

    @property
    def batch(self) -> int:
        return int(self._units // self.requests)

    def note(self, seconds: float, budget: float, *, backlog: bool, alone: bool) -> None:
        """Learn from one reply. `backlog` says that more could have been sent, and `alone` that
        it held one unit and nothing else was in flight."""
        self.round_trip = seconds
        self._replies += 1
        # Such a request met no queue of ours, so its time is what the network and the model cost.
        self._quickest = seconds if alone else min(self._quickest, seconds)
        if seconds > max(budget, 1.5 * self._quickest):
            self._units = max(1.0, self._units * 0.8)
        elif alone and backlog and 4 * seconds < budget:
            # Even one after another, this many fit half the budget, so there is no need to creep.
            self._units = max(self._units + 1, min(budget / max(2 * seconds, 1e-6), 16))
        elif backlog and self._replies > 1:  # the first reply may have waited for a cold model
            step = max(1, self._units / 4) if seconds < budget / 2 else max(0.5, self._units / 16)
            self._units = min(self._units + step, self._most_units)
