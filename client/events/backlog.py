"""The events that one receiver has still to get."""

from __future__ import annotations

from collections import deque
from itertools import islice
from typing import Protocol

from .messages import EventMessage


class Backlog(Protocol):
    """Messages in the order of their sending. Its queue holds a lock for each call.

    `is_stored` says that what is left in it at the end will be there at the next start.
    """

    is_stored: bool

    def add(self, message: EventMessage) -> int:
        """Take a message, and say how many older ones were dropped to make room."""

    def first(self, count: int) -> list[EventMessage]:
        """The oldest messages, which stay until they are removed."""

    def remove(self, message: EventMessage) -> bool:
        """Let go of a message, and say whether it was still there."""

    def __len__(self) -> int: ...


class MemoryBacklog:
    """A backlog that drops its oldest messages when it is full, but not the one being tried.

    Args:
        most_events: How many it may hold.
        most_bytes: How large the snapshots of those that wait may be together.
    """

    is_stored = False

    def __init__(self, most_events: int = 1000, most_bytes: int = 64 * 2**20) -> None:
        self._most_events, self._most_bytes = most_events, most_bytes
        self._messages: deque[EventMessage] = deque()
        self._bytes = 0

    def add(self, message: EventMessage) -> int:
        self._messages.append(message)
        self._bytes += len(message.snapshot or b"")
        dropped, most_bytes = 0, self._most_bytes + len(self._messages[0].snapshot or b"")
        while len(self) > 2 and (len(self) > self._most_events or self._bytes > most_bytes):
            dropped += self.remove(self._messages[1])
        return dropped

    def first(self, count: int) -> list[EventMessage]:
        return list(islice(self._messages, count))

    def remove(self, message: EventMessage) -> bool:
        if is_there := message in self.first(2):
            self._messages.remove(message)
            self._bytes -= len(message.snapshot or b"")
        return is_there

    def __len__(self) -> int:
        return len(self._messages)
