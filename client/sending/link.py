"""A stream's requests to the server: how long to wait for one, and when to try again."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from ...media.body import Body
from ...wire import Options, Prediction
from ..flow.lane import Lane
from ..flow.pace import backoff
from ..flow.shared import POLL, TRIP_SHARE, Stopped, log
from ..http.connection import Connection, Target
from ..http.errors import ServerError

_FILE_TRIP = 1.0
_LIVE_TIMEOUT = 6.0
# A server that restarts listens before it has loaded its models and workflows.
_LOADING_SECONDS = 120


class Link:
    """The way to one served model, which all sending threads use.

    It teaches the stream's pace from each round trip, and keeps the count of failures in a row.
    `in_flight` is the number of batches that are being sent.
    """

    def __init__(self, connection: Connection, target: Target, lanes: Sequence[Lane]) -> None:
        self._connection, self._target, self._lanes = connection, target, lanes
        self._shared = lanes[0].shared
        self.in_flight = 0
        self._failures = 0
        self._live_timeout = _LIVE_TIMEOUT
        self._missing_since: float | None = None

    def post(self, lane: Lane, body: bytes, options: Options, count: int) -> Prediction:
        shared, began = self._shared, time.monotonic()
        # A broken link gives no sign, and a live frame is not worth waiting minutes for.
        timeout = min(self._live_timeout if lane.live else math.inf, self._connection.timeout)
        reached, alone = True, count == self.in_flight == 1
        try:
            prediction = self._connection.predict(self._target, Body(body), options, timeout)
        except ServerError as error:
            reached = error.code != "unreachable"
            if error.code == "timeout":
                self._live_timeout = max(self._live_timeout, timeout * 1.5)
            raise
        finally:
            with shared.lock:
                lane.tally.bytes_sent += len(body) * reached
        seconds = time.monotonic() - began
        with shared.lock:
            if self._failures:
                log.warning("%s answers again", self._connection.shown)
            self._failures, self._missing_since = 0, None
            # Soon enough to get past a long upload that happens to share a server batch.
            self._live_timeout = 4 * max(seconds, shared.settings.max_latency, 0.5)
            hurried = any(other.live and not other.finished for other in self._lanes)
            budget = TRIP_SHARE * shared.settings.max_latency if hurried else _FILE_TRIP
            backlog = count >= shared.pace.batch or self.in_flight >= shared.pace.requests
            shared.pace.note(seconds, budget, backlog=backlog, alone=alone)
        return prediction

    def pause(self, error: ServerError, lost: int) -> None:
        """Wait before another try, or raise what no try can mend."""
        shared, now = self._shared, time.monotonic()
        with shared.lock:
            if error.code in ("no_model", "bad_url"):
                self._missing_since = self._missing_since or now
                if now - self._missing_since > _LOADING_SECONDS:
                    raise error
            elif error.code == "bad_token":
                raise error
            if not self._failures:
                log.warning("%s; trying again", error.message.partition("; ")[0])
            self._failures += 1
            until = now + backoff(max(self._failures, 2 * lost))
        while not shared.closed and time.monotonic() < until:
            time.sleep(POLL / 2)
        if shared.closed:
            raise Stopped
