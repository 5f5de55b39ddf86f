"""Writing down what a camera has seen, and only then sending it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..client.events import EventMessage, Outboxes
from ..client.log import log
from .alerts import AlertsState
from .store import EventStore
from .store.events import counting, listing


@dataclass(slots=True)
class CameraState:
    """What a camera must know to carry on after a restart.

    Attributes:
        source: What it was reading, with no password.
        began: When it was first watched, by time.time. Its events' `time` counts from there.
        time: The `time` of its latest result.
        last_id: The highest id that a track has had.
        is_offline: Whether it was last reported as offline.
        alerts: Its open visits and quiet periods.
        lines: Every line that it has had, so that a broker can be rid of those that are gone.
        zones: Every zone, likewise.
    """

    source: str
    began: float
    time: float = 0.0
    last_id: int = 0
    is_offline: bool = False
    alerts: AlertsState = field(default_factory=AlertsState)
    lines: set[str] = field(default_factory=set)
    zones: set[str] = field(default_factory=set)


class Outgoing(NamedTuple):
    """A `message`, with its `clip` and the names of the receivers that it goes `to`, or None."""

    message: EventMessage
    clip: Path | None
    to: Collection[str] | None


_STATE = TypeAdapter(CameraState)


class Journal:
    """The way from the cameras to the store and the receivers. Any thread may use it."""

    def __init__(self, store: EventStore, outboxes: Outboxes) -> None:
        self._store, self._outboxes = store, outboxes

    def states(self) -> dict[str, CameraState]:
        """The stored state of every camera that has been watched."""
        found = {}
        for name, state in self._store.database.read("SELECT * FROM cameras"):
            try:
                found[name] = _STATE.validate_json(state)
            except ValidationError:
                log.warning("%s: its stored visits cannot be read, so it starts afresh", name)
        return found

    def write(
        self,
        camera: str,
        state: CameraState,
        outgoing: Sequence[Outgoing] = (),
        happened: Iterable[dict[str, Any]] = (),
        records: Iterable[dict[str, Any]] = (),
    ) -> None:
        """Store events with the state that follows them, so that no stop can part the two.

        Args:
            camera: The camera's name.
            state: What it is to carry on from.
            outgoing: The events to send.
            happened: The events to count by the hour.
            records: The records of objects that have gone.
        """
        store, queues = self._store, [self._outboxes.queues(each.to) for each in outgoing]
        statements = [*counting(happened), *listing(camera, records)]
        for (message, clip, _), receivers in zip(outgoing, queues, strict=True):
            name = store.files.name_of(clip) if clip else None
            statements += store.storing(message, name, receivers)
        # pydantic would warn of each tuple that has a validator of our own.
        row = camera, _STATE.dump_json(state, warnings=False).decode()
        store.database.write([*statements, ("INSERT OR REPLACE INTO cameras VALUES (?, ?)", row)])
        for each, receivers in zip(outgoing, queues, strict=True):
            for queue in receivers.values():
                queue.put(each.message)
