"""Keeping a request with `auto_rate` within its limits on results and seconds."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from ....wire import Limits

# The share of the limit `seconds` that is planned for. The rest is for misjudging the pace.
_PLANNED = 0.8


class FrameQuota:
    """Says which frames of each block may be offered to the planner.

    All may, unless the rest of the video would then pass a limit. What is left is shared out by the
    use that was made of the frames so far, so a mostly still video loses none where it moves.

    Args:
        limits: The request's limits.
        frames: How many frames there are to choose from.
        began: When the request's seconds began to count, by `time.monotonic`.
    """

    def __init__(self, limits: Limits, frames: int, began: float) -> None:
        self._limits, self._frames, self._began = limits, frames, began
        self._passed = self._offered = self._results = 0
        self._credit = 1.0
        self._answering = 0.0
        self._reading_since: float | None = None

    def offer(self, count: int) -> Sequence[int]:
        """The places of the frames that may be used, in the next block of `count`."""
        if not count:
            return []
        left, affordable = self._frames - self._passed, self._affordable()
        self._passed += count
        # The video is taken to have begun with a still stretch, of which one frame in 30 was used.
        still = (affordable + self._results + 1) / 30
        use = (self._results + still / 30) / (self._offered + still)
        share = min(affordable / (left * use), 1) if affordable < left else 1
        # However little was used so far, a block takes at most a tenth of what is left, or four
        # times its even part, unless all later frames would still fit.
        most = max(affordable / 10, 4 * affordable * count / left, affordable - (left - count))
        self._credit += min(share * count, most, affordable) + 1e-9
        taken = min(math.floor(self._credit), count, self._limits.results - self._results - 1)
        if self._passed == self._frames:
            taken = count if affordable >= count else max(taken, 1)
        self._credit = min(self._credit - taken, 1)
        return [(step + 1) * count // taken - 1 for step in range(max(taken, 0))]

    def pass_failed(self) -> None:
        """Take a frame that did not decode, and so has a result without being offered."""
        self._passed += 1
        self._results += 1

    def spend(self, offered: int, results: int, seconds: float) -> None:
        """Take what a block came to: the frames offered, their results, and the time they took."""
        self._offered += offered
        self._results += results
        self._answering += seconds

    def _affordable(self) -> float:
        """How many more results fit in the limits."""
        results, now = self._limits.results - self._results, time.monotonic()
        if self._reading_since is None:
            self._reading_since = now
        if self._limits.seconds is None or not self._results or not self._answering:
            return results
        reading = (now - self._reading_since - self._answering) / self._passed
        spare = _PLANNED * self._limits.seconds - (now - self._began)
        spare -= reading * (self._frames - self._passed)
        return max(min(results, spare * self._results / self._answering), 0)
