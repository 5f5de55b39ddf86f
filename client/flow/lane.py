"""One source's bounded queues, and the count of what became of each of its frames."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from dataclasses import dataclass

from ...wire import Options, Result
from .pace import Pace
from .records import Answer, Gop, Shot, Unit
from .settings import StreamSettings
from .tally import Tally

log = logging.getLogger("framelane.client")

# No wait is longer than this, so stopping needs no lock and is safe in a signal handler.
POLL = 0.1
# The shares of max_latency by which a live frame must be encoded, and be sent.
_ENCODED_BY, _SENT_BY = 0.3, 0.6
TRIP_SHARE = 1 - _SENT_BY
_WAITING_SHOTS, _LIVE_SHOTS, _LIVE_UNITS = 4, 32, 256


class Stopped(Exception):
    """Raised in a reader when the stream takes no more frames."""


class Shared:
    """What all threads of a stream share. One lock guards every queue and count."""

    def __init__(self, settings: StreamSettings, options: Options, clips: bool) -> None:
        self.settings, self.options, self.clips = settings, options, clips
        self.lock = threading.RLock()
        self.sendable = threading.Condition(self.lock)
        self.answered = threading.Condition(self.lock)
        self.pace = Pace()
        self.began = time.monotonic()
        self.reads_until = math.inf
        self.closed = False
        self.fault: BaseException | None = None
        self.any_captured = False

    @property
    def stopping(self) -> bool:
        return self.closed or time.monotonic() >= self.reads_until


@dataclass(slots=True, eq=False)
class Dispatch:
    """A batch that was taken to be sent. It is done once it has `answers`."""

    units: list[Unit]
    answers: deque[Answer] | None = None


class Lane:
    """A source that is not `live` waits for room. A live one drops its oldest frames."""

    def __init__(self, name: str, shared: Shared) -> None:
        self.name, self.shared = name, shared
        self.live = False
        self.state = "opening"
        self.total: int | None = None
        self.error: Exception | None = None
        self.latest: Result | None = None
        self.latency: float | None = None
        self.tally = Tally()
        self.jobs: deque[Dispatch] = deque()
        # Set when an encoded frame gets no answer, so only_changes must not compare with it.
        self.missed = False
        self._changed = threading.Condition(shared.lock)
        self._shots: deque[Shot | Gop] = deque()
        self._units: deque[Unit] = deque()
        self._warned: deque[str] = deque(maxlen=32)
        self._read_all = self._encoded_all = False

    # For the reader.

    def put(self, item: Shot | Gop) -> None:
        with self._changed:
            while not self.live and len(self._shots) >= _WAITING_SHOTS:
                self.check()
                self._changed.wait(POLL)
            self.check()
            self.shared.any_captured, self.state = True, "reading"
            self.tally.captured += len(item.marks)
            self._shots.append(item)
            self._trim_shots()
            self._changed.notify_all()

    def lose(self, reason: str, count: int = 1) -> None:
        """Count frames that arrived but cannot be put."""
        with self._changed:
            self.check()
            self.tally.captured += count
            self.drop(reason, count)

    def check(self) -> None:
        if self.shared.stopping:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.check()
            time.sleep(min(left, POLL))

    def end_reading(self) -> None:
        with self._changed:
            self._read_all = True
            self._changed.notify_all()

    # For the encoder.

    def next_shot(self) -> Shot | Gop | None:
        """The next to encode, once there is room for it. None at the end."""
        with self._changed:
            while not self.shared.closed:
                self._trim_shots()
                if self._shots and self._has_room():
                    self._changed.notify_all()
                    return self._shots.popleft()
                if not self._shots and (self._read_all or self.shared.stopping):
                    break
                self._changed.wait(POLL)
        return None

    def add(self, unit: Unit) -> None:
        with self._changed:
            self._units.append(unit)
            self._trim_units()
            self.shared.sendable.notify()

    def end_encoding(self) -> None:
        with self._changed:
            self._encoded_all = True
            self.shared.sendable.notify()
            self.shared.answered.notify()

    # For the senders, which hold the lock.

    def seconds_until_due(self, most_bytes: int, idle: bool) -> float:
        """A batch is due on count, on bytes or on age."""
        pace = self.shared.pace
        # A caller that does not take its results holds up the sending.
        if not self._units or len(self.jobs) >= pace.requests + 2:
            return math.inf
        full = len(self._units) >= pace.batch or self._units[0].gop is not None
        if full or self._encoded_all or (idle and self.live):
            return 0
        if sum(unit.size for unit in self._units) >= most_bytes:
            return 0
        return self.shared.settings.max_latency * 0.15 - age(self._units[0])

    def take(self, most_bytes: int) -> Dispatch:
        self._trim_units()
        units = [self._units.popleft()]
        size = units[0].size
        while self._units and len(units) < self.shared.pace.batch:
            size += self._units[0].size
            if size > most_bytes or units[0].gop or self._units[0].gop:
                break
            units.append(self._units.popleft())
        self.jobs.append(job := Dispatch(units))
        self._changed.notify_all()
        return job

    # For any thread.

    @property
    def finished(self) -> bool:
        return self._encoded_all and not self._units and not self.jobs

    def drop(self, reason: str, count: int) -> None:
        with self._changed:
            if count and not self.shared.closed:
                self.tally.dropped[reason] += count

    def warn(self, message: str) -> None:
        if message not in self._warned and not self.shared.closed:
            self._warned.append(message)
            log.warning("%s: %s", self.name, message)

    def _has_room(self) -> bool:
        # A window needs every frame encoded, so whole windows are dropped instead.
        if self.live and self.shared.clips:
            return True
        if len(self._units) < max(self.shared.pace.batch, 2):
            return True
        return self.live and self._is_older(self._units[0], _SENT_BY)

    def _trim_shots(self) -> None:
        while self.live and len(self._shots) > 1:
            late = not self.shared.clips and self._is_older(self._shots[0], _ENCODED_BY)
            if not late and len(self._shots) <= _LIVE_SHOTS:
                break
            self.drop("stale", len(self._shots.popleft().marks))

    def _trim_units(self) -> None:
        while self.live and len(self._units) > 1:
            if not self._is_older(self._units[0], _SENT_BY) and len(self._units) <= _LIVE_UNITS:
                break
            self.drop("stale", len(self._units.popleft().marks))

    def _is_older(self, item: Shot | Gop | Unit, share: float) -> bool:
        return age(item) > share * self.shared.settings.max_latency


def age(item: Shot | Gop | Unit) -> float:
    return time.monotonic() - item.marks[-1].captured
