"""Queues between a stream and its receivers, so that a slow or dead one holds up nothing."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, Self

from ..flow.shared import log
from ..http.retries import backoff
from .messages import EventMessage
from .receiver import NotDelivered, Receiver

MOST_EVENTS = 1000
MOST_BYTES = 64 * 2**20
CLOSING_SECONDS = 5.0

_WARN_EVERY = 60.0
# After this many unexplained failures of one message, the next is tried, to see whose fault it is.
_DOUBTS = 4
_REASONS = {
    "queue_full": "its queue was full",
    "refused": "it refused them",
    "stopped": "they were still waiting at the end",
}


class EventQueue:
    """One receiver's queue, and the thread that empties it.

    Messages go in order, and each is tried until it is delivered or refused. A full queue drops its
    oldest. Every message ends up counted as delivered or dropped.

    Args:
        receiver: Where the messages go.
        most_events: How many may wait.
        most_bytes: How large their snapshots may be together.
    """

    def __init__(
        self, receiver: Receiver, most_events: int = MOST_EVENTS, most_bytes: int = MOST_BYTES
    ) -> None:
        # After `redirect` these differ, until the thread has closed the one that it opened.
        self._receiver = self._opened = receiver
        self._most_events, self._most_bytes = most_events, most_bytes
        self._changed = threading.Condition()
        self._waiting: deque[EventMessage] = deque()
        self._bytes = 0
        self._events = self._delivered = 0
        self._dropped: Counter[str] = Counter()
        self._drops_said, self._drops_said_at = 0, -math.inf
        self._fault: str | None = None
        self._fault_said_at = -math.inf
        self._is_closed = False
        threading.Thread(target=self._run, name="framelane-events", daemon=True).start()

    def put(self, message: EventMessage) -> None:
        """Queue a message. This never waits for the receiver."""
        with self._changed:
            self._events += 1
            if self._is_closed:
                self._dropped["stopped"] += 1
            else:
                self._waiting.append(message)
                self._bytes += len(message.snapshot or b"")
                self._trim()
                if self._pending == 1:  # otherwise the thread is busy, or pausing between tries
                    self._changed.notify_all()
        self._say_drops()

    def redirect(self, receiver: Receiver) -> None:
        """Send to `receiver` from now on, and what is waiting too."""
        with self._changed:
            self._receiver = receiver
            self._changed.notify_all()

    def counts(self) -> dict[str, Any]:
        """The counts so far: events = delivered + dropped + pending."""
        with self._changed:
            return {
                "events": self._events,
                "delivered": self._delivered,
                "dropped": dict(self._dropped),
                "pending": self._pending,
            }

    def close(self, seconds: float = CLOSING_SECONDS) -> None:
        """Wait up to `seconds` for the queue to empty, then count what is left as dropped."""
        with self._changed:
            try:
                self._changed.notify_all()  # which cuts short a pause between tries
                self._changed.wait_for(lambda: not self._pending, seconds)
            finally:
                self._dropped += Counter(stopped=self._pending)
                self._is_closed, self._drops_said_at = True, -math.inf
                self._waiting.clear()
                self._changed.notify_all()
                self._say_drops()

    @property
    def _pending(self) -> int:
        return self._events - self._delivered - self._dropped.total()

    def _trim(self) -> None:
        while len(self._waiting) > 1 and (
            self._pending > self._most_events or self._bytes > self._most_bytes
        ):
            self._pop()
            self._dropped["queue_full"] += 1

    def _pop(self) -> EventMessage:
        self._bytes -= len(self._waiting[0].snapshot or b"")
        return self._waiting.popleft()

    def _run(self) -> None:
        self._attempt(lambda receiver: receiver.open())
        while not self._is_closed:
            with self._changed:
                self._changed.wait_for(self._has_work, _WARN_EVERY / 4)
                # It is off the queue while it is tried, so that a full queue cannot drop it.
                message = self._pop() if self._waiting else None
            if message:
                self._settle(message)
            elif self._opened is not self._receiver:
                self._attempt(lambda receiver: receiver.open())
            self._say_drops()
        self._opened.close()

    def _has_work(self) -> bool:
        return bool(self._waiting) or self._is_closed or self._opened is not self._receiver

    def _settle(self, message: EventMessage) -> None:
        """Try one message until it is delivered or refused, or the outbox closes."""
        failures = doubts = others_taken = 0
        while failure := self._attempt(partial(_deliver, message)):
            doubts += failure.blame == "either"
            if failure.blame == "message" or (failure.blame == "either" and others_taken):
                self._count(refusal=str(failure))
                return
            failures += 1
            with self._changed:
                if not self._is_closed:
                    self._changed.wait(backoff(failures))
                if self._is_closed:
                    return
            self._say_drops()
            if failure.blame == "either" and doubts >= _DOUBTS:
                others_taken += self._try_the_next()
        self._count()

    def _try_the_next(self) -> bool:
        """Whether the receiver takes the next message. If it does not, that keeps its place."""
        with self._changed:
            if not self._waiting:
                return False
            message = self._pop()
        if self._attempt(partial(_deliver, message)) is None:
            self._count()
            return True
        with self._changed:
            self._waiting.appendleft(message)
            self._bytes += len(message.snapshot or b"")
        return False

    def _attempt(self, work: Callable[[Receiver], None]) -> NotDelivered | None:
        """Call the receiver, and warn when it starts to fail and when it is back."""
        if self._opened is not self._receiver:
            self._opened.close()
            self._opened = self._receiver
        shown = self._opened.shown
        try:
            work(self._opened)
        except NotDelivered as error:
            failure = error
        except Exception as error:  # its text may hold a secret, and the thread must live on
            failure = NotDelivered(f"sending raised {type(error).__name__}", "either")
        else:
            if self._fault:
                log.warning("%s takes events again", shown)
            self._fault = None
            return None
        is_news = self._fault is None or time.monotonic() - self._fault_said_at > 10 * _WARN_EVERY
        if failure.blame != "message" and is_news and not self._is_closed:
            log.warning("%s: %s; its events are kept and tried again", shown, failure)
            self._fault, self._fault_said_at = str(failure), time.monotonic()
        return failure

    def _count(self, refusal: str | None = None) -> None:
        with self._changed:
            if self._is_closed:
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


def _deliver(message: EventMessage, receiver: Receiver) -> None:
    receiver.deliver(message)


class Outboxes:
    """Delivers messages to several receivers, each from a queue of its own.

    Close it, or use it in a `with` block, so that what is waiting gets a last chance.

    Args:
        receivers: The receivers, by the names that the counts give them.
    """

    def __init__(self, receivers: Mapping[str, Receiver]) -> None:
        self._lock = threading.Lock()
        self._outboxes: dict[str, EventQueue] = {}
        self._in_use: set[str] = set()
        self.change(receivers)

    def send(self, messages: Iterable[EventMessage], to: Collection[str] | None = None) -> None:
        """Queue `messages` for every receiver, or for those named in `to`. This never waits."""
        for message in messages:
            with self._lock:
                chosen = [name for name in self._in_use if to is None or name in to]
                outboxes = [self._outboxes[name] for name in chosen]
            for outbox in outboxes:
                outbox.put(message)

    def change(self, receivers: Mapping[str, Receiver]) -> None:
        """Send to these `receivers` from now on.

        A name keeps its queue, so what waits for a mistyped address goes to the corrected one. A
        receiver that is left out gets no new messages, and is still offered those that it has.
        """
        with self._lock:
            for name, receiver in receivers.items():
                if name in self._outboxes:
                    self._outboxes[name].redirect(receiver)
                else:
                    self._outboxes[name] = EventQueue(receiver)
            self._in_use = set(receivers)

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each receiver's counts so far: events = delivered + dropped + pending."""
        with self._lock:
            return {name: outbox.counts() for name, outbox in self._outboxes.items()}

    def close(self, seconds: float = CLOSING_SECONDS) -> None:
        """Wait up to `seconds` for the queues to empty. What is left is counted as dropped."""
        until = time.monotonic() + seconds
        try:
            for outbox in self._outboxes.values():
                outbox.close(max(0.0, until - time.monotonic()))
        finally:  # a Ctrl-C ends the wait, but not the counting
            for outbox in self._outboxes.values():
                outbox.close(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def delivery_lines(summary: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """`Outboxes.summary` as a sentence for each receiver."""
    return [
        f"{name}: {counts['delivered']} of {counts['events']} events delivered"
        + (f", {_drops_in_words(counts['dropped'])}" if counts["dropped"] else "")
        for name, counts in summary.items()
    ]


def _drops_in_words(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{count} dropped as {_REASONS[reason]}" for reason, count in dropped.items())
