"""Turning a result's events into messages that make sense far from the stream."""

from __future__ import annotations

import base64
import copy
import uuid
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, cast

import simplejpeg

from ...drawing import Overlay
from ...media.images.decoding import fitted
from ...media.images.encoding import to_jpeg
from ...wire import Result
from ...wire.batch import Pixels
from ...wire.results import Event, to_json, utc_stamp
from ...wire.shapes import Shapes
from ..flow.stages import BREAK, event_key

VERSION = 1

_LONGEST_SIDE = 1280
_QUALITY = 80
# How many of the tracks that went out of sight keep the frame in which they were last seen.
_LAST_SIGHTINGS = 8


@dataclass(frozen=True, slots=True)
class EventMessage:
    """One event, as receivers get it. docs/watch.md lists its fields.

    Attributes:
        fields: The event's own fields, with `version`, `event_id`, `at` and `camera`.
        snapshot: A JPEG of the frame with the answer drawn on it, or None if there is no frame.
    """

    fields: dict[str, Any]
    snapshot: bytes | None = None

    def to_json(self) -> bytes:
        """The message as JSON, with the snapshot in base64."""
        snapshot = base64.b64encode(self.snapshot).decode() if self.snapshot else None
        return to_json(self.fields | {"snapshot": snapshot})


def message_for(
    event: Event, camera: str, at: datetime, snapshot: bytes | None = None
) -> EventMessage:
    """A message with a new id, for an `event` that happened `at` that time before a `camera`."""
    own = {"version": VERSION, "event_id": str(uuid.uuid4()), "at": utc_stamp(at), "camera": camera}
    return EventMessage(own | {name: event[name] for name in event if name not in own}, snapshot)


class Reporter:
    """Makes the messages for a stream's events. Give it every result, in order.

    Args:
        lines: The stream's lines, to draw on the snapshots.
        zones: The stream's zones, likewise.
    """

    def __init__(self, lines: Shapes | None = None, zones: Shapes | None = None) -> None:
        self._snapshots = defaultdict[str, Snapshots](lambda: Snapshots(lines, zones))

    def messages(self, result: Result) -> list[EventMessage]:
        """Take the next result, and give a message for each of its events."""
        camera = result.source or ""
        snapshots = self._snapshots[camera]
        snapshots.update(result)
        return [
            message_for(event, camera, time_of_day(event, result), snapshots.of(event))
            for event in result.events
            if event.get("type") != BREAK
        ]


def time_of_day(event: Event, result: Result) -> datetime:
    """When the event happened. A recording has no time of day, so its events get the present."""
    if result.at is None:
        return datetime.now(UTC)
    happened = event.get("time")
    is_timed = isinstance(happened, int | float) and result.time is not None
    earlier = cast(float, result.time) - cast(float, happened) if is_timed else 0
    return datetime.fromisoformat(result.at) - timedelta(seconds=earlier)


class _Frame:
    """A result and its picture, which is packed as a small JPEG if it is kept for long."""

    def __init__(self, result: Result, pixels: Pixels) -> None:
        self.result = replace(result, events=[], pixels=None)
        self.size = pixels.shape[0], pixels.shape[1]
        self._picture: Pixels | bytes = pixels

    def pack(self) -> None:
        if not isinstance(self._picture, bytes):
            self._picture = to_jpeg(self.small_picture(), 90)

    def small_picture(self) -> Pixels:
        if isinstance(self._picture, bytes):
            return cast(Pixels, simplejpeg.decode_jpeg(self._picture))
        return fitted(self._picture, _LONGEST_SIDE, _LONGEST_SIDE)


class Snapshots:
    """The frames of one source that an event may yet need.

    A visit often ends seconds after its object was last seen, and its snapshot should show the
    object and not the empty place. `lines` and `zones` are drawn on it.
    """

    def __init__(self, lines: Shapes | None = None, zones: Shapes | None = None) -> None:
        self._overlay = Overlay(lines, zones)
        self._latest: _Frame | None = None
        self._last_seen: dict[int, _Frame] = {}
        self._drawn: tuple[_Frame, bytes] | None = None
        # The frames of the events that are held back, and of those that have just been let go.
        self._held: dict[tuple[Any, ...], _Frame] = {}
        self._released: dict[tuple[Any, ...], _Frame] = {}

    def update(self, result: Result) -> None:
        """Take the next result. One with no `pixels` gives no frame."""
        self._overlay.update(result)
        self._drawn = None
        come = (key for key in map(event_key, result.events) if key in self._held)
        self._released = {key[:-1]: self._held.pop(key) for key in come}
        if result.pixels is not None and not result.error:
            self._see(result, result.pixels)
        for event in result.held_events:
            if frame := self._last_seen.get(event["id"], self._latest):
                frame.pack()
                self._held[event_key(event)] = frame

    def _see(self, result: Result, pixels: Pixels) -> None:
        seen = _ids(result)
        # Most of those that are missed once are back at once, so packing waits for a second miss.
        for track in self._last_seen.keys() - seen:
            self._last_seen[track].pack()
        if self._latest:
            self._last_seen |= dict.fromkeys(_ids(self._latest.result) - seen, self._latest)
        gone = [pair for pair in self._last_seen.items() if pair[0] not in seen]
        self._latest, self._last_seen = _Frame(result, pixels), dict(gone[-_LAST_SIGHTINGS:])

    def of(self, event: Event) -> bytes | None:
        """The JPEG for an event of the latest result."""
        track = event.get("track", event.get("id"))
        frame = self._last_seen.get(track, self._latest) if isinstance(track, int) else self._latest
        if (frame := self._released.get(event_key(event)[:-1], frame)) is None:
            return None
        if self._drawn is None or self._drawn[0] is not frame:
            # Drawing an earlier frame must not turn back the overlay's trails and counts.
            drawn = copy.deepcopy(self._overlay).draw(
                frame.small_picture(), frame.result, frame.size
            )
            self._drawn = frame, to_jpeg(drawn, _QUALITY)
        return self._drawn[1]


def _ids(result: Result) -> set[int]:
    return {box.id for box in result.boxes or () if box.id is not None}
