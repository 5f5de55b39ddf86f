"""The sending threads: when a request is due, and whose frames go into it."""

from __future__ import annotations

import math
import time
from collections import deque

from ..flow.lane import Lane
from ..flow.outbox import Dispatch
from ..flow.records import age
from ..flow.shared import POLL, Shared
from .batches import BatchEntry
from .delivery import Delivery
from .link import Link

# The share of max_latency for which a work item waits for its batch to fill.
_FILLED_BY = 0.15
# Cameras that share requests start one this often at most, unless it is full. A request costs the
# server as much as several small frames do.
_SPACING = 0.05


class Senders:
    """The work of a stream's sending threads, each of which calls `send_next` until it closes.

    The lanes take turns. Live ones form one group, whose frames share requests where the model
    allows that. Any other lane is a group by itself.
    """

    def __init__(self, shared: Shared) -> None:
        self._turns: dict[Lane, None] = {}  # the lane whose turn is next comes first
        self._shared, self._link = shared, Link(shared, self._turns)
        self._delivery = Delivery(self._link, shared.served)
        self._last_taken = -math.inf

    def add(self, lane: Lane) -> None:
        """The caller holds the lock, as for `remove`."""
        self._turns[lane] = None

    def remove(self, lane: Lane) -> None:
        del self._turns[lane]

    @property
    def _mixes(self) -> bool:
        return self._shared.served.facts.may_mix and len(self._turns) > 1

    def send_next(self) -> None:
        shared = self._shared
        with shared.sendable:
            entries, dispatches = self._take(self._wait_for_group())
            self._link.in_flight += 1
            shared.sendable.notify()
        answers = self._delivery.settle(entries)
        with shared.lock:
            for (lane, work_item), own in zip(entries, answers, strict=True):
                dispatches[lane].is_done = True
                (work_item.then or dispatches[lane].answers.extend)(own)
            self._link.in_flight -= 1
            shared.answered.notify()
            shared.sendable.notify()

    def _wait_for_group(self) -> list[Lane]:
        """The lanes of the next request, once that is due and there is room for it."""
        shared = self._shared
        while True:
            shared.check()
            wait, has_room = 5 * POLL, self._link.in_flight < shared.concurrency.requests
            for group in self._groups() if has_room else ():
                if (due := self._seconds_until_due(group)) <= 0:
                    return group
                wait = min(wait, due)
            shared.sendable.wait(wait)

    def _groups(self) -> list[list[Lane]]:
        """The lanes that have something to send, by the request that they would share."""
        groups: dict[Lane | None, list[Lane]] = {}
        for lane in self._turns:
            if lane.outbox.can_send:
                shares = self._mixes and lane.live and not lane.outbox.waiting[0].gop
                groups.setdefault(None if shares else lane, []).append(lane)
        return list(groups.values())

    def _seconds_until_due(self, group: list[Lane]) -> float:
        """A batch is due on count, on bytes or on age. A live one is also due on an idle link."""
        shared = self._shared
        work_items = [work_item for lane in group for work_item in lane.outbox.waiting]
        if (
            len(work_items) >= shared.concurrency.batch
            or work_items[0].gop
            or (work_items[0].then and not group[0].live)  # the next depend on their answers
            or any(lane.outbox.is_complete for lane in group)
            or sum(work_item.size for work_item in work_items) >= self._delivery.most_bytes
        ):
            return 0
        latency = shared.settings.max_latency
        due = _FILLED_BY * latency - max(age(lane.outbox.waiting[0]) for lane in group)
        if group[0].live and not self._link.in_flight:
            spacing = _SPACING * min(latency, 1) if self._mixes else 0
            return min(due, self._last_taken + spacing - time.monotonic())
        return due

    def _take(self, group: list[Lane]) -> tuple[list[BatchEntry], dict[Lane, Dispatch]]:
        """An item from each lane in turn until the batch is full, so that all get a like share."""
        entries: list[BatchEntry] = []
        dispatches: dict[Lane, Dispatch] = {}
        turns, size = deque(group), 0
        while turns and len(entries) < self._shared.concurrency.batch:
            lane = turns.popleft()
            if lane not in dispatches:
                lane.trim_work_items()
            work_item = lane.outbox.waiting[0]
            size += work_item.size
            is_over = size > self._delivery.most_bytes
            if entries and (is_over or work_item.gop or entries[0].work_item.gop):
                break
            if lane not in dispatches:
                dispatches[lane] = lane.outbox.start_dispatch()
            entries.append(BatchEntry(lane, lane.take_work_item()))
            del self._turns[lane]
            self._turns[lane] = None
            if lane.outbox.waiting:
                turns.append(lane)
        self._last_taken = time.monotonic()
        return entries, dispatches
