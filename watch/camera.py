"""One camera: when it needs a stream, and what becomes of its results."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from typing import Any

from ..client import ServerError
from ..client.engine import StreamEngine
from ..client.flow.lane import Lane
from ..client.flow.stages import CLOSING
from ..client.http.retries import backoff
from ..client.log import log
from ..common.errors import UserError
from ..wire import InputError, Notice, Result, values
from ..wire.errors import brief
from .clips import ClipMaker
from .config import CameraConfig
from .events import CameraEvents
from .health import Health
from .journal import CameraState, Journal
from .stages import Breaks, LabelVisits

# A refusal is tried this many times less often, since many cameras lock out a wrong password.
_AFTER_REFUSAL = 30
_TRACKED = ("track", "lines", "zones", "ground", "attributes")


class WatchedCamera:
    """A camera of the file. A stream calls `begin`, `open`, `take` and `end`, in that order.

    Args:
        config: The camera's settings.
        journal: Where its events go.
        clips: What makes its clips.
        state: What it carries on from, if it has been watched before.

    Attributes:
        feed: That of its latest stream. After a change, `config` has that of the next.
        latest: Its latest answer, with its pixels, or None before the first.
        has_ended: Whether it has stopped, or its source was a recording and is over.
    """

    def __init__(
        self, config: CameraConfig, journal: Journal, clips: ClipMaker, state: CameraState | None
    ) -> None:
        self.config, self.name = config, config.name
        self.health = Health(config.name)
        self.health.is_offline = bool(state and state.is_offline)
        self.feed = config.feed
        self.latest: Result | None = None
        self.has_ended = False
        self._lock = threading.RLock()
        self._events = CameraEvents(config, journal, clips, state)
        self._engine: StreamEngine | None = None
        self._is_stopping = self._is_removed = False
        # These are of its latest stream.
        self._has_joined = self._was_interrupted = self._has_answered = False
        self._failures, self._due_at = 0, 0.0
        self._labels: list[str] = []
        # The summary of its latest stream's stages, and their doubts about it.
        self._found: dict[str, Any] = {}
        self._warnings: list[Notice] = []

    # For the fleet.

    @property
    def is_due(self) -> bool:
        """Whether it is in no stream, and it is time to try one."""
        return not (self._has_joined or self.has_ended) and time.monotonic() >= self._due_at

    def change(self, config: CameraConfig) -> None:
        """Go on with other settings. Only a change to its feed interrupts its frames."""
        with self._lock:
            earlier, self.config = self.config, config
            self._events.change(config)
            if config.feed != earlier.feed or self._is_removed:
                self._is_stopping = self._is_removed = self.has_ended = False
                self._failures, self._due_at = 0, 0.0
                self._interrupt()
            elif config.rules != earlier.rules:
                self._warn_of_unknown_labels()

    def stop(self, *, for_good: bool = False) -> None:
        """Read no more. Its open visits are kept for the next start, unless it is `for_good`."""
        with self._lock:
            self._is_stopping = True
            self._is_removed |= for_good
            self._interrupt()
            if not self.health.lane:
                self._finish()

    def check(self) -> None:
        """Do what no result would prompt, such as to report it offline when none comes."""
        with self._lock:
            health = self.health
            # A recording whose frames are all answered may still wait for attributes.
            if self.has_ended or self._is_stopping or (health.lane and health.lane.finished):
                return
            health.check()
            self._events.tick()
            if health.silence >= self.config.offline_after and not health.is_offline:
                health.is_offline = True
                silence = f"no frame has been answered for {health.silence:.0f} s"
                cause = f"; {health.cause}" if health.cause else ""
                log.warning("%s: %s%s", self.name, silence, cause)
                self._events.announce("offline")

    def summary(self) -> dict[str, Any]:
        """The counts of frames and alerts over all of its streams, and the latest one's summary."""
        with self._lock:
            self._note_findings()
            doubts = {"warnings": [w.to_dict() for w in self._warnings]} if self._warnings else {}
            return self._counts() | {"summary": self._found or None} | doubts

    def status(self) -> dict[str, Any]:
        """How it is doing now."""
        with self._lock:
            health, lane = self.health, self.health.lane
            states = {
                "ended": self.has_ended,
                "offline": health.is_offline,
                "dropping": health.dropping,
                "watching": self.latest,
                "starting": True,
            }
            warnings = [each.to_dict() for each in (lane.warnings if lane else self._warnings)]
            if health.dropping:
                warnings.append({"code": "dropping", "message": health.dropping})
            return self._counts() | {
                "state": next(state for state, holds in states.items() if holds),
                "latency_ms": round(1000 * lane.latency, 1) if lane and lane.latency else None,
                "silent_seconds": round(health.silence, 1),
                "warnings": warnings,
                "occupancy": self._events.occupancy(),
                "crossings": self._events.crossings(self._found.get("lines", {})),
            }

    # For its stream.

    def begin(self) -> None:
        """It is about to join a stream."""
        with self._lock:
            self.feed, self._has_joined = self.config.feed, True
            self._was_interrupted = self._has_answered = False

    def keywords(self, described: Mapping[str, Any]) -> dict[str, Any]:
        """What it is streamed with, given the server's description of its model."""
        keywords, first_id = self.feed.keywords.copy(), self._events.last_id + 1
        self._labels = list(keywords.get("prompts") or described.get("labels") or ())
        gives_boxes = described["task"] == "detect" or "boxes" in described.get("gives", ())
        # A model that gives no boxes can have no zone. Its labels stand in for the visits.
        by_labels = self.feed.is_plain and not gives_boxes
        if by_labels:
            del keywords["zones"]
        if any(map(keywords.get, _TRACKED)):
            keywords["on_record"] = lambda _, record: self._events.add_record(record)
        return keywords | {
            "stages": lambda: [*[LabelVisits(first_id)] * by_labels, Breaks()],
            "first_id": first_id,
            "shared_pixels": True,
            "on_packet": self._events.add_packet,
            "needs_attributes": False,
        }

    def open(self, engine: StreamEngine, lane: Lane) -> None:
        with self._lock:
            self._engine, self.health.lane = engine, lane
            self._events.start(self.feed, lane)
            self._warn_of_unknown_labels()
            if self._was_interrupted:
                engine.stop(lane)

    def take(self, result: Result) -> None:
        with self._lock:
            if result.error:
                self._report(f"a frame failed: {result.error.message}")
            elif CLOSING not in result.extra:
                if self.health.is_offline or not self._has_answered:
                    log.info("%s: watching", self.name)
                    self._note_findings()
                if self.health.is_offline:
                    self._events.announce("online")
                self.health.note_answer()
                self._has_answered, self.latest = True, result
            self._events.take(result)

    def end(self, fault: Exception | None) -> None:
        """Its part in a stream is over. `fault` is what ended that stream, if anything did."""
        with self._lock:
            lane = self.health.lane
            self._note_findings()
            if lane and lane.state != "failed":
                self.health.error = self._counts()["error"]
            self.health.end_lane()
            self._has_joined, self._engine = False, None
            self._events.interrupt()
            if lane and lane.state == "failed":
                fault = lane.error
            # Reading a recording again would repeat its events, or find the same fault.
            is_spent = self._has_answered or isinstance(fault, InputError)
            if self._is_stopping:
                self._finish()
            elif self._was_interrupted or not (fault or lane):
                pass  # it is due again at once
            elif fault is None or (is_spent and os.path.isfile(self.feed.source)):
                if fault:
                    self._report(_in_words(fault))
                else:
                    log.info("%s: it has ended", self.name)
                self._events.finish()
                self.has_ended = True
            else:
                self._report(_in_words(fault), " (trying again)")
                self._failures = 1 if self._has_answered else self._failures + 1
                is_refusal = isinstance(fault, InputError) and fault.code != "no_frames"
                pause = backoff(self._failures) * (_AFTER_REFUSAL if is_refusal else 1)
                self._due_at = time.monotonic() + pause

    def _interrupt(self) -> None:
        self._was_interrupted = True
        if self._engine:
            self._engine.stop(self.health.lane)

    def _finish(self) -> None:
        if self._is_removed:
            self._events.finish()
            self.latest = None
        else:
            self._events.suspend()
        self.has_ended = True

    def _counts(self) -> dict[str, Any]:
        alerts, lane, error = self._events.alerts, self.health.lane, self.health.error
        if not error and lane and lane.error:  # it has given no frame yet, and is being tried
            error = str(lane.error).removeprefix(f"{self.name}: ")
        error = error or (self.health.cause if self.health.is_offline else None)
        sent = {"events": alerts.sent, "quieted": alerts.quieted}
        return self.health.counts() | sent | {"error": error}

    def _note_findings(self) -> None:
        if self._engine and (lane := self.health.lane):
            self._found = self._engine.found(lane) or self._found
            self._warnings = lane.warnings or self._warnings
        if "zones" in self._found:
            self._found["zones"] = self._events.visits(self._found["zones"])

    def _report(self, error: str, outcome: str = "") -> None:
        """Warn of a fault, but not again and again while it lasts."""
        error = error.removeprefix(f"{self.name}: ").replace("--workflow", "workflow: true")
        if error != self.health.error and not self._is_stopping:
            log.warning("%s: %s%s", self.name, error, outcome)
            self.health.error = error

    def _warn_of_unknown_labels(self) -> None:
        known = [label.casefold() for label in self._labels]
        for name, rule in (self.config.rules or {}).items():
            for label in rule.labels or ():
                if known and label.casefold() not in known:
                    fault = f"{self.name}: the alert {name} waits for {brief(label)}"
                    advice = values.suggest(label, known)
                    log.warning("%s, which the model never gives; %.300s", fault, advice)


def _in_words(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    is_ours = isinstance(error, InputError | ServerError | UserError)
    # Another's text might quote the address with its password.
    return str(error) if is_ours else f"its stream raised {type(error).__name__}"
