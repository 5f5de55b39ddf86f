"""One source's encoded units, from their encoding until the caller has their answers."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass

from .records import Answer, Unit, age
from .shared import SENT_BY, Shared

_LIVE_UNITS = 256


@dataclass(slots=True, eq=False)
class Dispatch:
    """Units that were taken to be sent. It is done once it has `answers`."""

    units: list[Unit]
    answers: deque[Answer] | None = None


class Outbox:
    """The units that wait to be sent, and those that were sent, in the order of their frames.

    Replies may come in any order, and answers still leave in this one. Every method needs the
    stream's lock. `is_complete` is set once the encoder has added its last unit.
    """

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self.waiting: deque[Unit] = deque()
        self.sent: deque[Dispatch] = deque()
        self.is_complete = False

    @property
    def finished(self) -> bool:
        return self.is_complete and not self.waiting and not self.sent

    @property
    def has_one_answer(self) -> bool:
        """Whether one answer is all that it holds."""
        return not self.waiting and len(self.sent) == 1 and len(self.sent[0].answers or ()) == 1

    @property
    def is_late(self) -> bool:
        """Whether the oldest waiting unit is past the time by which a live one must be sent."""
        return age(self.waiting[0]) > SENT_BY * self._shared.settings.max_latency

    def trim(self) -> int:
        """Remove the units that are too old for a live source, and count their frames."""
        frames = 0
        while len(self.waiting) > 1 and (self.is_late or len(self.waiting) > _LIVE_UNITS):
            frames += len(self.waiting.popleft().marks)
        return frames

    def seconds_until_due(self, most_bytes: int, at_once: bool) -> float:
        """A batch is due on count, on bytes or on age, or `at_once`."""
        pace, units = self._shared.pace, self.waiting
        # A caller that does not take its results holds up the sending.
        if not units or len(self.sent) >= pace.requests + 2:
            return math.inf
        full = len(units) >= pace.batch or units[0].gop is not None
        if full or self.is_complete or at_once or sum(unit.size for unit in units) >= most_bytes:
            return 0
        return self._shared.settings.max_latency * 0.15 - age(units[0])

    def take(self, most_bytes: int) -> Dispatch:
        """The next batch to send."""
        units = [self.waiting.popleft()]
        size = units[0].size
        while self.waiting and len(units) < self._shared.pace.batch:
            size += self.waiting[0].size
            if size > most_bytes or units[0].gop or self.waiting[0].gop:
                break
            units.append(self.waiting.popleft())
        self.sent.append(dispatch := Dispatch(units))
        return dispatch

    def next_answer(self) -> Answer | None:
        """Remove and give the answer whose turn it is, if it has come."""
        answer = None
        while answer is None and self.sent and (answers := self.sent[0].answers) is not None:
            answer = answers.popleft() if answers else None
            if not answers:
                self.sent.popleft()
                self._shared.sendable.notify()
        return answer
