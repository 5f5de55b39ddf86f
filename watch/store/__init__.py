"""What `watch` keeps from one run to the next: one SQLite file, with pictures and clips."""

from .events import EventPage, EventStore, StoredEvent

__all__ = ["EventPage", "EventStore", "StoredEvent"]
