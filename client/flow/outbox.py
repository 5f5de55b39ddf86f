"""One source's encoded work items, from their encoding until the caller has their answers."""

from __future__ import annotations

import math
import time
from collections import deque
from dataclasses import dataclass, field

from .records import Answered, WorkItem, age
from .shared import SENT_BY, Shared

_LIVE_WORK_ITEMS = 256


@dataclass(slots=True, eq=False)
class Dispatch:
    """One source's part of a batch that was taken to be sent, with its answers once it is done."""

    answers: deque[Answered] = field(default_factory=deque)
    is_done: bool = False


class Outbox:
    """The work items that wait to be sent, and those that were sent, in the order of their frames.

    Replies may come in any order, and answers still leave in this one. Every method needs the
    stream's lock. `is_complete` is set once the encoder has added its last work item.
    With `adaptive`, answers do not leave from their dispatch: they are put in `ready`, in order.
    """

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self.waiting: deque[WorkItem] = deque()
        self.sent: deque[Dispatch] = deque()
        self.ready: deque[Answered] = deque()
        self.is_complete = False

    @property
    def finished(self) -> bool:
        return self.is_complete and not (self.waiting or self.sent or self.ready)

    @property
    def has_one_answer(self) -> bool:
        """Whether one answer is all that it holds."""
        if self.ready:
            is_idle = not self.waiting and all(dispatch.is_done for dispatch in self.sent)
            return is_idle and len(self.ready) == 1
        return not self.waiting and len(self.sent) == 1 and len(self.sent[0].answers) == 1

    @property
    def is_late(self) -> bool:
        """Whether the oldest waiting item is past the time by which a live one must be sent."""
        return age(self.waiting[0]) > SENT_BY * self._shared.settings.max_latency

    @property
    def is_unread(self) -> bool:
        """Whether the caller has left an answer in `ready` for longer than a live one may take."""
        oldest = self.ready[0].infos[-1].captured if self.ready else math.inf
        return time.monotonic() - oldest > 2 * self._shared.settings.max_latency

    def trim(self) -> int:
        """Remove the work items that are too old for a live source, and count their frames."""
        frames = 0
        while len(self.waiting) > 1 and (self.is_late or len(self.waiting) > _LIVE_WORK_ITEMS):
            work_item = self.waiting.popleft()
            frames += len(work_item.infos)
            if work_item.then:
                work_item.then([])
        return frames

    @property
    def can_send(self) -> bool:
        """Whether it has items to send. A caller that does not take its results holds them up."""
        concurrency = self._shared.concurrency
        # Many sources share the limit, since each answer may hold a whole frame.
        share = max(3, concurrency.most_work_items // max(1, self._shared.sources))
        return bool(self.waiting) and len(self.sent) < min(concurrency.requests + 2, share)

    def start_dispatch(self) -> Dispatch:
        """The place for the answers of the work items that are taken next."""
        self.sent.append(dispatch := Dispatch())
        return dispatch

    def next_answer(self) -> Answered | None:
        """Remove and give the answer whose turn it is, if it has come."""
        answer = None
        while answer is None and self.sent and self.sent[0].is_done:
            answers = self.sent[0].answers
            answer = answers.popleft() if answers else None
            if not answers:
                self.sent.popleft()
                if self.waiting:
                    self._shared.sendable.notify()
        return answer or (self.ready.popleft() if self.ready else None)
