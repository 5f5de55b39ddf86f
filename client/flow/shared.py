"""What all threads of one stream share: the model, the lock, the concurrency, and when to stop."""

from __future__ import annotations

import math
import threading
import time

from .concurrency import ConcurrencyControl
from .served_model import ServedModel
from .settings import StreamSettings

# Every wait ends within a few of these, so stopping needs no lock and is safe in a signal handler.
POLL = 0.1
# The shares of max_latency by which a live frame must be encoded, and be sent.
ENCODED_BY, SENT_BY = 0.3, 0.6
TRIP_SHARE = 1 - SENT_BY
# The encoder chooses between WebP and JPEG anew after this many frames.
CHOICE_FRAMES = 16
# How many frames may be in flight while each is also kept whole, at megabytes apiece.
_WHOLE_FRAMES = 32


class Stopped(Exception):
    """Ends a reader when the stream takes no more frames, and any thread when it has closed."""


class Shared:
    """The state that belongs to a whole stream. Its one lock guards every queue and count."""

    def __init__(self, settings: StreamSettings, served: ServedModel) -> None:
        self.settings, self.served, self.options = settings, served, served.facts.options
        self.lock = threading.RLock()
        self.sendable = threading.Condition(self.lock)
        self.encodable = threading.Condition(self.lock)
        self.answered = threading.Condition(self.lock)
        self.concurrency = (
            ConcurrencyControl(_WHOLE_FRAMES) if settings.keeps_pixels else ConcurrencyControl()
        )
        self.began = time.monotonic()
        self.reads_until = math.inf
        self._closed = threading.Event()
        self.fault: BaseException | None = None
        self.any_captured = False
        self.sources = 0

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    @property
    def stopping(self) -> bool:
        return self.closed or time.monotonic() >= self.reads_until

    def close(self) -> None:
        """The caller holds the lock."""
        self._closed.set()
        self.sendable.notify_all()
        self.encodable.notify_all()

    def check(self) -> None:
        if self.closed:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise Stopped
