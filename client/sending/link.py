"""A stream's requests to the server: how long to wait for one, and when to try again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable

from ...media.body import Body
from ...wire import Prediction
from ..flow.lane import Lane
from ..flow.shared import TRIP_SHARE, Shared
from ..http.errors import ServerError
from ..http.retries import backoff, policy_for
from ..log import log
from .batches import Batch

_FILE_TRIP = 1.0
_LIVE_TIMEOUT = 6.0


class Link:
    """The way to one served model, which all sending threads use.

    It reports each round trip to the concurrency control, and counts the failures in a row.
    `in_flight` is the number of batches that are being sent.
    """

    def __init__(self, shared: Shared, lanes: Iterable[Lane]) -> None:
        self._shared, self._lanes = shared, lanes
        self.in_flight = 0
        self._failures = 0
        self._least_timeout = max(_LIVE_TIMEOUT, 4 * shared.settings.max_latency)
        self._live_timeout = self._least_timeout
        self._failing_since: dict[str, float] = {}

    def post(self, batch: Batch) -> Prediction:
        """Send a batch once."""
        lane, count = batch.entries[0].lane, len(batch.entries)
        shared, served, began = self._shared, self._shared.served, time.monotonic()
        connection, concurrency = served.connection, shared.concurrency
        # A broken link gives no sign, and a live frame is not worth waiting minutes for.
        timeout = min(self._live_timeout if lane.live else math.inf, connection.timeout)
        reached, alone = True, count == self.in_flight == 1
        try:
            prediction = connection.predict(served.target, Body(batch.body), batch.options, timeout)
            seconds = time.monotonic() - began
            if self._failures and not prediction.identity:  # it may be back with another model
                served.ask_again()
            served.note_reply(prediction.identity, batch.model)
        except ServerError as error:
            reached = error.code != "unreachable"
            if error.code == "timeout":
                self._live_timeout = max(self._live_timeout, timeout * 1.5)
            raise
        finally:
            with shared.lock:
                if reached:
                    _count_bytes(batch)
        with shared.lock:
            if self._failures:
                log.warning("%s answers again", connection.shown)
            self._failures, self._failing_since = 0, {}
            self._live_timeout = max(self._least_timeout, 4 * seconds)
            hurried = any(other.live and not other.finished for other in self._lanes)
            budget = TRIP_SHARE * shared.settings.max_latency if hurried else _FILE_TRIP
            backlog = count >= concurrency.batch or self.in_flight >= concurrency.requests
            concurrency.note(seconds, budget, backlog=backlog, alone=alone)
        return prediction

    def pause(self, error: ServerError, failures: int) -> None:
        """Wait before another try of a body that has had `failures`, or raise what none mends."""
        shared, policy, now = self._shared, policy_for(error), time.monotonic()
        with shared.lock:
            if error.code == "unreachable":  # A server that comes back must load its models anew.
                self._failing_since.clear()
            since = self._failing_since.setdefault(error.code, now)
            if policy.fatal and now - since >= policy.patience:
                raise error
            if not self._failures:
                log.warning("%s; trying again", error.message.partition("; ")[0])
            self._failures += 1
        shared.sleep(backoff(max(self._failures, failures)))


def _count_bytes(batch: Batch) -> None:
    """Each source is charged for its own frames, and the first for the batch's header too."""
    rest, first = len(batch.body), batch.entries[0].lane
    for lane, work_item in batch.entries:
        if lane is not first:
            lane.stats.bytes_sent += work_item.size
            rest -= work_item.size
    first.stats.bytes_sent += rest
