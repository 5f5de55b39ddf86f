"""What each receiver has still to get."""

from __future__ import annotations

from contextlib import suppress

from ...client.events import EventMessage
from .events import EventStore


class StoredBacklog:
    """One receiver's backlog, which has no limit and outlasts a stop. See `Backlog`.

    An event is put in it by the transaction that stores the event, so `add` only counts.
    """

    is_stored = True

    def __init__(self, store: EventStore, receiver: str) -> None:
        self._store, self._receiver = store, receiver
        self._count = waiting(store).get(receiver, 0)

    def add(self, message: EventMessage) -> int:
        self._count += 1
        return 0

    def first(self, count: int) -> list[EventMessage]:
        rows = self._store.database.read(
            "SELECT fields, snapshot, NULL FROM deliveries JOIN events ON number = event "
            "WHERE receiver = ? ORDER BY event LIMIT ?",
            self._receiver,
            count,
        )
        # An event may be found just before it is counted, and others may change the file.
        if bool(rows) != bool(self._count):
            self._count = waiting(self._store).get(self._receiver, 0)
        messages = []
        for event in (self._store.event_from(*row) for row in rows):
            snapshot = None
            with suppress(OSError):  # it may have just been deleted to make room
                snapshot = event.snapshot.read_bytes() if event.snapshot else None
            messages.append(EventMessage(event.fields, snapshot))
        return messages

    def remove(self, message: EventMessage) -> bool:
        event = "(SELECT number FROM events WHERE event_id = ?)"
        statement = f"DELETE FROM deliveries WHERE receiver = ? AND event = {event}"
        self._store.database.write([(statement, (self._receiver, message.fields["event_id"]))])
        self._count = max(self._count - 1, 0)
        return True

    def __len__(self) -> int:
        return self._count


def waiting(store: EventStore) -> dict[str, int]:
    """How many events wait for each receiver that has any."""
    return dict(store.database.read("SELECT receiver, count(*) FROM deliveries GROUP BY receiver"))
