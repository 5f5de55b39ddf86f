"""The sending threads, and whose frames each sends next."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from ..flow.lane import Lane
from ..flow.outbox import Dispatch
from ..flow.shared import POLL
from ..http.connection import Connection, Target
from .delivery import Delivery
from .link import Link
from .model_facts import ModelFacts


class Senders:
    """The work of a stream's sending threads. Each calls `run`, and the lanes take turns."""

    def __init__(
        self, connection: Connection, target: Target, model: ModelFacts, lanes: Sequence[Lane]
    ) -> None:
        self._lanes = deque(lanes)
        self._shared = lanes[0].shared
        self._link = Link(connection, target, lanes)
        self._delivery = Delivery(self._link, model)

    def run(self) -> None:
        shared = self._shared
        while taken := self._next_job():
            lane, job = taken
            answers = self._delivery.settle(lane, job.units)
            with shared.lock:
                job.answers = deque(answers)
                self._link.in_flight -= 1
                shared.answered.notify()
                shared.sendable.notify()

    def _next_job(self) -> tuple[Lane, Dispatch] | None:
        shared = self._shared
        with shared.sendable:
            while not shared.closed:
                wait, most_bytes = 5 * POLL, self._delivery.most_bytes
                idle = not self._link.in_flight
                for lane in self._lanes if self._link.in_flight < shared.pace.requests else ():
                    due = lane.outbox.seconds_until_due(most_bytes, lane.live and idle)
                    if due <= 0:
                        self._lanes.remove(lane)
                        self._lanes.append(lane)
                        self._link.in_flight += 1
                        shared.sendable.notify()
                        return lane, lane.take(most_bytes)
                    wait = min(wait, due)
                shared.sendable.wait(wait)
        return None
