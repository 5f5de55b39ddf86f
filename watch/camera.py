"""Keeping one camera's stream running, and sending its alerts."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ..client import ServerError, Stream
from ..client.events import EventMessage, Outboxes, Reporter
from ..client.events.messages import message_for
from ..client.flow.stages import CLOSING
from ..common.errors import UserError
from ..wire import InputError, Result, values
from ..wire.errors import brief
from ..wire.results import Event
from .alerts import Alerts
from .config import CameraConfig, Feed
from .labels import LabelVisits

log = logging.getLogger("framelane.client")

_COUNTS = ("captured", "answered", "failed", "reconnects")
# The longest pauses between tries. Many cameras lock out a client that keeps a wrong password.
_SOON, _LATER = 4.0, 60.0


class WatchedCamera:
    """A thread that streams one camera, and opens the stream again whenever it fails or changes.

    Args:
        config: The camera's settings.
        outboxes: Where its events go.

    Attributes:
        error: Why it last failed, until it gives an answer again.
        is_offline: Whether it has been reported as offline, and has given no answer since.
    """

    def __init__(self, config: CameraConfig, outboxes: Outboxes) -> None:
        self.config, self._outboxes = config, outboxes
        self.error: str | None = None
        self._lock = threading.RLock()
        self._woken = threading.Event()
        self._is_stopping = self.is_offline = False
        self._alerts = Alerts(config.rules)
        self._reporter = Reporter()
        self._stream: Stream | None = None
        self._latest: Result | None = None
        self._labels: list[str] = []
        self._began = self._answered_at = time.monotonic()
        self._counts: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._unchanged = 0
        self._found: dict[str, Any] = {"summary": None}
        self._thread = threading.Thread(target=self._run, name="framelane-watch", daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        """Whether it was stopped, or its source was a recording and is over."""
        return not self._thread.is_alive()

    def change(self, config: CameraConfig) -> None:
        """Go on with other settings. A change to the alerts alone leaves the stream running."""
        with self._lock:
            earlier, self.config = self.config, config
            self._alerts.change(config.rules)
            if config.feed != earlier.feed:
                self._interrupt()
            elif config.rules != earlier.rules:
                self._warn_of_unknown_labels()

    def stop(self) -> None:
        """Read no more. The thread ends once what was read is answered."""
        with self._lock:
            self._is_stopping = True
            self._interrupt()

    def join(self, seconds: float) -> None:
        """Wait for the thread to end, for at most `seconds`."""
        self._thread.join(seconds)

    def check_health(self) -> None:
        """Report the camera as offline, once, if it has gone too long with no answer."""
        with self._lock:
            silence = time.monotonic() - self._answered_at
            if silence < self.config.offline_after or self.has_ended or self._is_stopping:
                return
            # With only_changes, a still scene gives no results though all is well.
            if self._stream and self.config.feed.keywords.get("only_changes"):
                before = self._unchanged
                self._unchanged = self._stream.summary()["dropped"].get("unchanged", 0)
                if self._unchanged > before:
                    self._answered_at = time.monotonic()
                    return
            if not self.is_offline:
                self.is_offline = True
                log.warning("%s: no frame has been answered for %.0f s", self.config.name, silence)
                self._announce("offline")

    def summary(self) -> dict[str, Any]:
        """The counts of frames and alerts over all of its streams, and the latest one's summary."""
        with self._lock:
            counts, dropped, found = self._counts.copy(), self._dropped.copy(), self._found
            if self._stream:
                found = found | _add_counts(self._stream, counts, dropped)
            totals = {name: counts[name] for name in _COUNTS} | {"dropped": dict(dropped)}
            alerts = {"events": self._alerts.sent, "quieted": self._alerts.quieted}
            return totals | alerts | {"error": self.error} | found

    def _interrupt(self) -> None:
        self._woken.set()
        if self._stream:
            self._stream.stop()

    def _run(self) -> None:
        pause = 0.25
        while not self._is_stopping:
            self._woken.clear()
            feed, answered = self.config.feed, self._counts["answered"]
            try:
                self._watch(feed)
                if not self._woken.is_set():
                    log.info("%s: it has ended", self.config.name)
                    break
            except Exception as error:  # whatever it is, the other cameras carry on
                has_answered = self._counts["answered"] > answered
                # Reading a recording again would repeat its events, or find the same fault.
                if os.path.isfile(feed.source) and (has_answered or isinstance(error, InputError)):
                    self._report(_in_words(error), "")
                    break
                self._report(_in_words(error), " (trying again)")
                is_refusal = isinstance(error, InputError) and error.code != "no_frames"
                pause = 0.5 if has_answered else min(2 * pause, _LATER if is_refusal else _SOON)
                self._woken.wait(max(pause, _SOON) if is_refusal else pause)
            with self._lock:
                if self.config.feed.source != feed.source:
                    self._finish()
        with self._lock:
            self._finish()

    def _watch(self, feed: Feed) -> None:
        """Run one stream to its end."""
        name = self.config.name
        with feed.server.connect() as client:
            facts = client.describe(feed.model, workflow=feed.workflow)
            keywords = _keywords_for(feed, facts)
            stream = client.stream(
                feed.model, {name: feed.source}, workflow=feed.workflow, **keywords
            )
            try:
                with self._lock:
                    if self._is_stopping or self.config.feed != feed:
                        self._woken.set()
                        return
                    self._stream, self._unchanged = stream, 0
                    drawn = {} if feed.is_plain else keywords
                    self._reporter = Reporter(drawn.get("lines"), drawn.get("zones"))
                    self._labels = list(keywords.get("prompts") or facts.get("labels") or ())
                    self._warn_of_unknown_labels()
                if stream.preview_url:
                    log.info("%s: preview at %s", name, stream.preview_url)
                # Each stream's clock starts at 0, but visits and quiet periods outlast a stream.
                so_far = (self._latest and self._latest.time) or 0.0
                offset = max(time.monotonic() - self._began, so_far)
                for count, result in enumerate(stream):
                    if not count and result.at is None:  # a recording goes by its own times
                        offset = so_far
                    self._take(_later_by(offset, result), is_first=not count)
            finally:
                stream.close()
                with self._lock:
                    self._stream = None
                    self._found |= _add_counts(stream, self._counts, self._dropped)
                    self._alerts.interrupt()

    def _take(self, result: Result, is_first: bool) -> None:
        with self._lock:
            self._latest = result
            if result.error:
                self._report(f"a frame failed: {result.error.message}", "")
            elif CLOSING not in result.extra:
                self._answered_at = time.monotonic()
                if is_first or self.is_offline:
                    log.info("%s: watching", self.config.name)
                if self.is_offline:
                    self.is_offline = False
                    self._announce("online")
                self.error = None
            self._send(self._reporter.messages(result, self._alerts.update(result)))

    def _finish(self) -> None:
        if self._latest:
            # Its own events have been drawn and counted once already.
            last = replace(self._latest, events=[], pixels=None)
            self._send(self._reporter.messages(last, self._alerts.finish()))

    def _announce(self, kind: str) -> None:
        events = self._alerts.offer(
            {"type": kind, "time": round(time.monotonic() - self._began, 3)}
        )
        self._send([message_for(event, self.config.name, datetime.now(UTC)) for event in events])

    def _send(self, messages: list[EventMessage]) -> None:
        for message in messages:
            for queue in self._outboxes.queues(self._alerts.receivers_of(message.fields)).values():
                queue.put(message)
            log.info("%s: %s", self.config.name, _sentence(message.fields))

    def _report(self, error: str, outcome: str) -> None:
        """Warn of a fault, but not again and again while it lasts."""
        error = error.removeprefix(f"{self.config.name}: ").replace("--workflow", "workflow: true")
        if error != self.error and not self._is_stopping:
            log.warning("%s: %s%s", self.config.name, error, outcome)
            self.error = error

    def _warn_of_unknown_labels(self) -> None:
        known = [label.casefold() for label in self._labels]
        for name, rule in (self.config.rules or {}).items():
            for label in rule.labels or ():
                if known and label.casefold() not in known:
                    fault = (
                        f"the alert {name} waits for {brief(label)}, which the model never gives"
                    )
                    log.warning(
                        "%s: %s; %.300s", self.config.name, fault, values.suggest(label, known)
                    )


def _keywords_for(feed: Feed, facts: dict[str, Any]) -> dict[str, Any]:
    """A model that gives no boxes can have no zone. Its labels stand in for the visits."""
    if not feed.is_plain or facts["task"] == "detect" or "boxes" in facts.get("gives", ()):
        return feed.keywords
    return feed.keywords | {"zones": None, "stages": lambda: [LabelVisits()]}


def _add_counts(stream: Stream, counts: Counter[str], dropped: Counter[str]) -> dict[str, Any]:
    """Add a stream's counts to these, and return what its stages found and warned of."""
    [source] = stream.summary()["sources"].values()
    counts.update({name: source[name] for name in _COUNTS})
    dropped.update(source["dropped"])
    return {key: source[key] for key in ("summary", "warnings") if source.get(key)}


def _later_by(offset: float, result: Result) -> Result:
    if not offset or result.time is None:
        return result
    events = [
        e | {"time": round(e["time"] + offset, 3)} if "time" in e else e for e in result.events
    ]
    return replace(result, time=result.time + offset, events=events)


def _in_words(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    is_ours = isinstance(error, InputError | ServerError | UserError)
    # Another's text might quote the address with its password.
    return str(error) if is_ours else f"its stream raised {type(error).__name__}"


def _sentence(event: Event) -> str:
    """An event in a few words, for the terminal."""
    who, seconds = f"{event.get('label')} {event.get('id')}", event.get("seconds", 0)
    words = {
        "cross": f"{who} crossed {event.get('line')} going {event.get('direction')}",
        "enter": f"{who} entered {event.get('zone')}",
        "stay": f"{who} has been in {event.get('zone')} for {seconds:g} s",
        "leave": f"{who} left {event.get('zone')} after {seconds:.1f} s",
    }.get(event["type"], event["type"])
    return f"{words} at {event['at']}" + (f" ({event['alert']})" if event.get("alert") else "")
