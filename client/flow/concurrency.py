"""How much to have in flight. Pure rules over numbers."""

from __future__ import annotations

import math

MOST_REQUESTS = 8
_MOST_WORK_ITEMS = 512


class ConcurrencyControl:
    """Keeps a request's round trip near a budget, by the number of work items in flight.

    More in flight fills the server's batches and hides the network. Past that it only queues.
    """

    def __init__(self, most_work_items: int = _MOST_WORK_ITEMS) -> None:
        self.most_work_items = most_work_items
        self._work_items = 1.0
        self._replies = 0
        self._quickest = math.inf
        self.round_trip = 0.0

    @property
    def requests(self) -> int:
        if self._work_items < 2:
            return 1
        return min(max(round(math.sqrt(self._work_items)), 2), MOST_REQUESTS)

    @property
    def batch(self) -> int:
        return int(self._work_items // self.requests)

    def note(self, seconds: float, budget: float, *, backlog: bool, alone: bool) -> None:
        """Learn from one reply. `backlog` says that more could have been sent, and `alone` that
        it held one work item and nothing else was in flight."""
        self.round_trip = seconds
        self._replies += 1
        # Such a request met no queue of ours, so its time is what the network and the model cost.
        self._quickest = seconds if alone else min(self._quickest, seconds)
        if seconds > max(budget, 1.5 * self._quickest):
            self._work_items = max(1.0, self._work_items * 0.8)
        elif alone and backlog and 4 * seconds < budget:
            # Even one after another, this many fit half the budget, so there is no need to creep.
            self._work_items = max(self._work_items + 1, min(budget / max(2 * seconds, 1e-6), 16))
        elif backlog and self._replies > 1:  # the first reply may have waited for a cold model
            step = (
                max(1, self._work_items / 4)
                if seconds < budget / 2
                else max(0.5, self._work_items / 16)
            )
            self._work_items = min(self._work_items + step, self.most_work_items)
