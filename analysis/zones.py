"""The stage that times the visits of tracks to zones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..wire.results import Event
from ..wire.shapes import Shapes
from .counting import Counting, Sighting
from .history import stamp
from .tracking.track import Record, TrackState
from .tracking.tracker import Tracker

# It takes this many sightings in a row to start a visit or to end one.
SIGHTINGS = 2
# A track that lasts fewer seconds than this may be a ghost, and starts no visit.
YOUNGEST = 0.25


@dataclass(slots=True)
class Visit:
    """Where one track stands against one zone.

    `depth` is how far inside the zone it was at `time`, and is negative outside. It has been inside
    from `since` to `until`. The visit is open once its `enter` has been given, and then has an
    `entry` in the track's record. `streak` counts the latest sightings that speak for opening it
    or, if it is open, for closing it.
    """

    zone: str
    time: float
    depth: float
    since: float
    until: float
    streak: int
    entry: Record | None = None

    @property
    def seconds(self) -> float:
        return stamp(stamp(self.until) - stamp(self.since))


class Zones(Counting[Visit]):
    """A stage that adds `enter` and `leave` events for tracks whose anchor is inside a polygon.

    A visit ends when the box is clear of the zone or its track ends. So it outlasts a short miss,
    and a box that jitters on the zone's edge makes one visit.
    """

    option = "zones"

    def __init__(self, shapes: Shapes, tracker: Tracker, anchor: str | None = None) -> None:
        super().__init__(shapes, tracker, anchor)
        self._polygons = {
            name: np.array(points, np.float32).reshape(-1, 2) for name, points in shapes.items()
        }
        self._visits = dict.fromkeys(shapes, 0)
        self._seconds = dict.fromkeys(shapes, 0.0)

    def summary(self) -> dict[str, Any]:
        """The visits to each zone and their total seconds, with open visits as they stand."""
        seconds = dict(self._seconds)
        for visits in list(self.states.values()):
            for visit in visits:
                if visit.entry:
                    seconds[visit.zone] += visit.seconds
        zones = {
            name: {"visits": count, "seconds": stamp(seconds[name])}
            for name, count in self._visits.items()
        }
        return {"zones": zones}

    def begin(self, name: str, at: Sighting) -> Visit:
        depth = self._depth(name, at)
        return Visit(name, at.time, depth, at.time, at.time, streak=int(depth >= 0))

    def move(self, state: Visit, track: TrackState, at: Sighting) -> Iterator[Event]:
        depth = self._depth(state.zone, at)
        is_inside = depth >= 0
        if is_inside != (state.depth >= 0):
            at_edge = state.time + (at.time - state.time) * state.depth / (state.depth - depth)
            if not is_inside:
                state.until = at_edge
            elif not state.entry:
                state.since = at_edge
        if is_inside:
            state.until = at.time
        state.time, state.depth = at.time, depth

        if state.entry:
            state.entry["seconds"] = state.seconds
            is_clear = depth < -min(at.margin_x, at.margin_y)
            state.streak = state.streak + 1 if is_clear else 0
            if state.streak >= SIGHTINGS:
                yield from self.close(state, track)
            return
        state.streak = state.streak + 1 if is_inside else 0
        if state.streak >= SIGHTINGS and track.id is not None and at.time - track.start >= YOUNGEST:
            state.streak, start = 0, stamp(state.since)
            state.entry = {"zone": state.zone, "start": start, "seconds": state.seconds}
            track.visits.append(state.entry)
            self._visits[state.zone] += 1
            yield _event("enter", state.zone, track, state.since)

    def close(self, state: Visit, track: TrackState) -> Iterator[Event]:
        if state.entry:
            state.entry, state.streak, seconds = None, 0, state.seconds
            self._seconds[state.zone] += seconds
            yield {**_event("leave", state.zone, track, state.until), "seconds": seconds}

    def _depth(self, zone: str, at: Sighting) -> float:
        import cv2  # here, since it is slow to load and only zones need it

        return cv2.pointPolygonTest(self._polygons[zone], (at.x, at.y), measureDist=True)


def _event(kind: str, zone: str, track: TrackState, time: float) -> Event:
    return {"type": kind, "zone": zone, "id": track.id, "label": track.label, "time": stamp(time)}
