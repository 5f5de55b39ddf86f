"""Queues between a stream and its receivers, so that a slow or dead one holds up nothing."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from operator import methodcaller
from typing import Any, Self

from ..http.retries import backoff
from ..log import log
from .backlog import Backlog, MemoryBacklog
from .messages import EventMessage
from .receiver import Cameras, NotDelivered, Receiver

CLOSING_SECONDS = 5.0

_WARN_EVERY = 60.0
_LONGEST_HOLD = 3600.0
# After this many unexplained failures of one message, the next is tried, to see whose fault it is.
_DOUBTS = 4
_REASONS = {
    "queue_full": "its queue was full",
    "refused": "it refused them",
    "stopped": "they were still waiting at the end",
}


class EventQueue:
    """One receiver's backlog, and the thread that empties it.

    Messages go in order, and each is tried until it is delivered or refused.

    Args:
        receiver: Where the messages go.
        backlog: Where they wait.
    """

    def __init__(self, receiver: Receiver, backlog: Backlog) -> None:
        # After `redirect` these differ, until the thread has closed the one that it opened.
        self._receiver = receiver
        self._opened: Receiver | None = None
        self._backlog = backlog
        self._changed = threading.Condition()
        self._cameras: Cameras | None = None
        self._delivered = 0
        self._dropped: Counter[str] = Counter()
        self._drops_said, self._drops_said_at = 0, -math.inf
        self._fault: str | None = None
        self._fault_said_at = self._held_until = -math.inf
        self._is_closed = self.is_retired = False
        self._thread = threading.Thread(target=self._run, name="framelane-events", daemon=True)
        self._thread.start()

    def put(self, message: EventMessage) -> None:
        """Queue a message. This never waits for the receiver."""
        with self._changed:
            self._dropped += Counter(queue_full=self._backlog.add(message))
            if len(self._backlog) == 1:  # or else the thread is busy, or pausing between tries
                self._changed.notify_all()
        self._say_drops()

    def report(self, cameras: Cameras) -> None:
        """Give the receiver the state of `cameras`, unless it is failing to take a message."""
        with self._changed:
            self._cameras = cameras
            if not self._backlog:
                self._changed.notify_all()

    def redirect(self, receiver: Receiver | None) -> None:
        """Send to `receiver` from now on, and what is waiting too. With None, it is retired:
        the earlier one is closed once it has taken what it is owed."""
        with self._changed:
            # One that has not changed keeps its connection, and any pause that it asked for. One
            # that just fails is made anew, since the file of its certificates may have been mended.
            settings = receiver.settings if receiver else None
            is_failing = self._fault and time.monotonic() >= self._held_until
            if receiver and (is_failing or not settings or settings != self._receiver.settings):
                self._receiver, self._held_until = receiver, -math.inf
            self.is_retired = receiver is None
            self._changed.notify_all()

    def counts(self) -> dict[str, Any]:
        """The counts so far: events = delivered + dropped + pending. `error` is why it fails."""
        with self._changed:
            pending = len(self._backlog)
            return {
                "events": self._delivered + self._dropped.total() + pending,
                "delivered": self._delivered,
                "dropped": dict(self._dropped),
                "pending": pending,
                "error": self._fault,
            }

    def close(self, seconds: float = CLOSING_SECONDS) -> None:
        """Wait up to `seconds` for the backlog to empty. What is left and not stored is dropped."""
        with self._changed:
            try:
                self._changed.notify_all()  # which cuts short a pause between tries
                self._changed.wait_for(lambda: not self._backlog, seconds)
            finally:
                while self._backlog and not self._backlog.is_stored:
                    self._dropped["stopped"] += self._backlog.remove(*self._backlog.first(1))
                self._is_closed, self._drops_said_at = True, -math.inf
                self._changed.notify_all()
                self._say_drops()
        self._thread.join(min(seconds, 1))  # a receiver may have a goodbye to send

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self._has_work, _WARN_EVERY / 4)
                if self._is_closed:
                    break
                waiting, cameras, self._cameras = self._backlog.first(1), self._cameras, None
                self._changed.notify_all()  # it may have turned out to be empty
            if waiting:
                self._settle(*waiting)
            elif self.is_retired:
                self._close_receiver()
            elif self._opened is not self._receiver:
                self._attempt(lambda receiver: receiver.open())
            if cameras is not None and not self._is_closed:
                self._attempt(methodcaller("report", cameras))
            self._say_drops()
        self._close_receiver()

    def _has_work(self) -> bool:
        is_due = self._opened is not (None if self.is_retired else self._receiver)
        return is_due or self._is_closed or bool(self._backlog) or self._cameras is not None

    def _close_receiver(self) -> None:
        opened, self._opened, self._fault = self._opened, None, None
        if opened:
            opened.close()

    def _settle(self, message: EventMessage) -> None:
        """Try one message until it is delivered or refused, or the queue closes."""
        failures = doubts = others_taken = 0
        while failure := self._deliver(message):
            doubts += failure.blame == "either"
            if failure.blame in ("message", "picture") or (others_taken and doubts > _DOUBTS):
                break
            failures += 1
            with self._changed:
                if not self._is_closed:
                    self._changed.wait(backoff(failures))
                while not self._is_closed and (left := self._held_until - time.monotonic()) > 0:
                    self._changed.wait(left)
                if self._is_closed:
                    return
                is_suspect = failure.blame == "either" and doubts >= _DOUBTS
                following = self._backlog.first(2)[1:] if is_suspect else []
            self._say_drops()
            if following and not self._deliver(*following):
                self._count(following[0])
                doubts, others_taken = _DOUBTS, 1
        self._count(message, failure)

    def _deliver(self, message: EventMessage) -> NotDelivered | None:
        return self._attempt(methodcaller("deliver", message))

    def _attempt(self, work: Callable[[Receiver], None]) -> NotDelivered | None:
        """Call the receiver, and warn when it starts to fail and when it is back."""
        if time.monotonic() < self._held_until:
            return NotDelivered("it has asked for a pause")
        if self._opened is not (receiver := self._receiver):
            self._close_receiver()
            self._opened = receiver
        try:
            work(receiver)
        except NotDelivered as error:
            failure = error
        except Exception as error:  # its text may hold a secret, and the thread must live on
            failure = NotDelivered(f"sending raised {type(error).__name__}", "either")
        else:
            if self._fault:
                log.warning("%s takes events again", receiver.shown)
            self._fault = None
            return None
        now = time.monotonic()
        if failure.retry_after and receiver is self._receiver:
            self._held_until = now + min(failure.retry_after, _LONGEST_HOLD)
        is_news = self._fault is None or now - self._fault_said_at > 10 * _WARN_EVERY
        if failure.blame in ("receiver", "either") and is_news and not self._is_closed:
            log.warning("%s: %s; its events are kept and tried again", receiver.shown, failure)
            self._fault, self._fault_said_at = str(failure), now
        return failure

    def _count(self, message: EventMessage, refusal: NotDelivered | None = None) -> None:
        with self._changed:
            if self._is_closed or not self._backlog.remove(message):
                return
            if refusal is None:
                self._delivered += 1
            else:
                if not self._dropped["refused"]:
                    log.warning("%s refused an event: %s", self._receiver.shown, refusal)
                self._dropped["refused"] += 1
            self._changed.notify_all()

    def _say_drops(self) -> None:
        """Warn of the first drop at once, and of the count at most once a minute."""
        with self._changed:
            dropped, now = dict(self._dropped), time.monotonic()
            total = sum(dropped.values())
            if total == self._drops_said or now - self._drops_said_at < _WARN_EVERY:
                return
            self._drops_said, self._drops_said_at = total, now
        log.warning("%s: %s", self._receiver.shown, _drops_in_words(dropped))


class Outboxes:
    """Delivers messages to several receivers, each from a queue of its own.

    Close it, or use it in a `with` block, so that what is waiting gets a last chance.

    Args:
        receivers: The receivers, by the names that the counts give them.
        backlog_for: Gives the backlog for a receiver's name. By default it is in memory.
    """

    def __init__(
        self,
        receivers: Mapping[str, Receiver],
        backlog_for: Callable[[str], Backlog] = lambda _: MemoryBacklog(),
    ) -> None:
        self._backlog_for = backlog_for
        self._queues: dict[str, EventQueue] = {}
        self.change(receivers)

    def queues(self, to: Collection[str] | None = None) -> dict[str, EventQueue]:
        """The queues of the receivers that take new messages, or of those named in `to`."""
        named = ((name, queue) for name, queue in self._queues.items() if to is None or name in to)
        return {name: queue for name, queue in named if not queue.is_retired}

    def send(self, messages: Iterable[EventMessage]) -> None:
        """Queue `messages` for every receiver. This never waits."""
        for message in messages:
            for queue in self.queues().values():
                queue.put(message)

    def change(self, receivers: Mapping[str, Receiver]) -> None:
        """Send to these `receivers` from now on.

        A name keeps its queue, so what waits for a mistyped address goes to the corrected one. A
        receiver that is left out gets no new messages, and is still offered those that it has.
        """
        new = [name for name in receivers if name not in self._queues]
        for name, queue in self._queues.items():
            queue.redirect(receivers.get(name))
        # Other threads go through the dict, so it is replaced and never changed.
        self._queues = self._queues | {
            name: EventQueue(receivers[name], self._backlog_for(name)) for name in new
        }

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each receiver's counts so far: events = delivered + dropped + pending."""
        return {name: queue.counts() for name, queue in self._queues.items()}

    def close(self, seconds: float = CLOSING_SECONDS) -> None:
        """Wait up to `seconds` for the queues to empty."""
        until = time.monotonic() + seconds
        try:
            for queue in self._queues.values():
                queue.close(max(min(seconds, 0.5), until - time.monotonic()))
        finally:  # a Ctrl-C ends the wait, but not the counting
            for queue in self._queues.values():
                queue.close(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def delivery_lines(summary: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """`Outboxes.summary` as a sentence for each receiver."""
    return [
        f"{name}: {counts['delivered']} of {counts['events']} events delivered"
        + (f", {_drops_in_words(counts['dropped'])}" if counts["dropped"] else "")
        + (f", {counts['pending']} kept for the next start" if counts["pending"] else "")
        for name, counts in summary.items()
    ]


def _drops_in_words(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{count} dropped as {_REASONS[reason]}" for reason, count in dropped.items())
