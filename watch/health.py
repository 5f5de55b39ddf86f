"""How a camera is doing: its counts of frames, and whether it is silent or drops much."""

from __future__ import annotations

import time
from collections import Counter, deque
from typing import Any

from ..client.flow.lane import Lane
from ..client.log import log

# The states of a camera whose frames are being answered.
UP = ("watching", "dropping")

_COUNTS = ("captured", "answered", "failed", "reconnects")
# Drops are judged over this many seconds, or half of that at first.
_WINDOW = 20.0
# It is dropping much from the first share of its frames, until that is below the second.
_MUCH, _LITTLE = 0.25, 0.1
# The drops that come of too much work, and not of a choice or of a server that is away.
_CAUSES = {
    "stale": "the model or this machine is too slow; lower fps, or add adaptive: true",
    "decoder_behind": "this machine cannot decode it in time; use the camera's smaller stream",
    "undecodable": "its video arrives damaged; check its link, and use transport: tcp",
}


class Health:
    """One camera's counts over all of its streams.

    Attributes:
        lane: Its lane in the stream that is running, if one is.
        error: Why it last failed, until it gives an answer again.
        is_offline: Whether it has been reported as offline, and has given no answer since.
        dropping: In words, how much of its video it drops and why, while that is much.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self.lane: Lane | None = None
        self.error: str | None = None
        self.is_offline = False
        self.dropping: str | None = None
        self._answered_at = self._captured_at = time.monotonic()
        self._of_earlier_streams: Counter[str] = Counter()
        self._samples: deque[tuple[float, Counter[str]]] = deque()

    @property
    def silence(self) -> float:
        """The seconds since its last answer."""
        return time.monotonic() - self._answered_at

    @property
    def cause(self) -> str | None:
        """Which end is at fault while it is silent, if it is in a stream."""
        if self.lane is None:
            return None
        # Its frames have gone on coming for most of the time in which none was answered.
        has_frames = self._captured_at - self._answered_at > self.silence / 2
        is_sending = self.lane.state == "reading" and (has_frames or not self.lane.live)
        return "the server does not answer" if is_sending else "the camera sends no video"

    def note_answer(self) -> None:
        self._answered_at, self.error, self.is_offline = time.monotonic(), None, False

    def counts(self) -> dict[str, Any]:
        totals = self._totals()
        counts = {name: totals.pop(name, 0) for name in _COUNTS}
        return counts | {"dropped": dict(totals)}

    def end_lane(self) -> None:
        self._of_earlier_streams, self.lane = self._totals(), None

    def check(self) -> None:
        """Look at its latest counts, and warn when it starts to drop much and when it stops."""
        now, totals, samples = time.monotonic(), self._totals(), self._samples
        new = totals - (samples[-1][1] if samples else totals)
        # With only_changes, a still scene gives no results though all is well.
        if new["unchanged"] and not self.is_offline:
            self._answered_at = now
        if new["captured"]:
            self._captured_at = now
        if new["server_unavailable"]:
            samples.clear()  # which has a warning of its own
        samples.append((now, totals))
        while now - samples[0][0] > _WINDOW:
            samples.popleft()
        if now - samples[0][0] < _WINDOW / 2:
            return
        lately = totals - samples[0][1]
        share = min(1, sum(lately[reason] for reason in _CAUSES) / max(lately["captured"], 10))
        if share >= (_LITTLE if self.dropping else _MUCH):
            is_news, cause = not self.dropping, _CAUSES[max(_CAUSES, key=lately.__getitem__)]
            self.dropping = f"it drops {share:.0%} of its frames and may miss events, as {cause}"
            if is_news:
                log.warning("%s: %s", self._name, self.dropping)
        elif self.dropping:
            self.dropping = None
            log.warning("%s: it no longer drops many frames", self._name)

    def _totals(self) -> Counter[str]:
        """Each of `_COUNTS`, and the frames dropped for each reason."""
        totals = self._of_earlier_streams.copy()
        if lane := self.lane:
            with lane.shared.lock:
                totals.update({name: getattr(lane.stats, name) for name in _COUNTS})
                totals.update(lane.stats.dropped)
        return totals
