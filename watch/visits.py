"""Following the visits to a camera's zones from their `enter` to their `leave`.

The zones stage says only when a visit starts and ends. An alert also needs to know how long one has
lasted so far, and that a parked car with a new track is no new arrival.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ..analysis.stage import moment
from ..wire import Box, Result
from ..wire.results import Event, Rectangle

# Two boxes are in the same place if they share this much of their joint area.
_SAME_PLACE = 0.6
# An object that stood for this many seconds and then vanished may only be out of sight.
_STOOD = 2.0
# It is waited for half as long as it stood, within these limits, and for at least a few results.
_LEAST_WAIT, _MOST_WAIT, _LEAST_RESULTS = 3.0, 300.0, 5


@dataclass(slots=True, eq=False)
class Presence:
    """One object's time in one zone, which may span several tracks.

    It was first there at `since` and last `seen` in `box`. It has been near `anchor` since
    `anchored`. `alerted` names the alerts that have dealt with its arrival. `leave` is set once
    its track has left, and it is then waited for during `seconds_left` and `results_left`.
    """

    zone: str
    track: int
    since: float
    seen: float
    labels: Counter[str]
    box: Rectangle | None = None
    anchor: Rectangle | None = None
    anchored: float = 0.0
    alerted: set[str | None] = field(default_factory=set)
    leave: Event | None = None
    seconds_left: float = 0.0
    results_left: int = 0

    @property
    def is_waited_for(self) -> bool:
        return self.seconds_left > 0 or self.results_left > 0

    def see(self, box: Box, time: float) -> None:
        self.box, self.seen = box.box, time
        self.labels[box.label] += 1
        if _overlap(self.anchor, box.box) < _SAME_PLACE:
            self.anchor, self.anchored = box.box, time

    def event(self, kind: str, time: float) -> Event:
        """An event of this visit that happened at `time`."""
        label = self.labels.most_common(1)[0][0]
        event = {"type": kind, "zone": self.zone, "id": self.track, "label": label}
        lasted = {} if kind == "enter" else {"seconds": round(time - self.since, 3)}
        return event | {"time": round(time, 3)} | lasted


class Presences:
    """The objects that are in one camera's zones. `present` holds those that are being tracked."""

    def __init__(self) -> None:
        self.present: dict[tuple[str, int], Presence] = {}
        self._missing: list[Presence] = []
        self._time = 0.0

    def update(self, result: Result) -> list[Presence]:
        """Take the next result, and return the visits that are now known to be over."""
        now, boxes = moment(result), {box.id: box for box in result.boxes or ()}
        if not result.error:
            # Time in which the camera showed nothing says nothing of who is there.
            watched = min(max(now - self._time, 0.0), 1.0)
            for presence in self._missing:
                presence.seconds_left -= watched
                presence.results_left -= 1
        self._time = now
        for (_, track), presence in self.present.items():
            if track in boxes:
                presence.see(boxes[track], now)
            elif (
                result.boxes is None and result.labels and result.labels[0].label in presence.labels
            ):
                presence.seen = now  # a classifier's label has no box
        for event in result.events:
            if event["type"] == "enter" and "zone" in event:
                self._enter(event, boxes.get(event["id"]), now)
            elif event["type"] == "leave" and (event.get("zone"), event.get("id")) in self.present:
                self._lose(self.present.pop((event["zone"], event["id"])), event["time"])
        over = [p for p in self._missing if not p.is_waited_for]
        self._missing = [presence for presence in self._missing if presence not in over]
        return over

    def interrupt(self) -> None:
        """The stream has ended and another may follow, whose tracks have other ids."""
        for presence in self.present.values():
            self._lose(presence, presence.seen)
        self.present.clear()

    def finish(self) -> list[Presence]:
        """End every visit, and return them."""
        self.interrupt()
        over, self._missing = self._missing, []
        return over

    def _enter(self, event: Event, box: Box | None, now: float) -> None:
        zone, place = event["zone"], box.box if box else None
        waited_for = [p for p in self._missing if p.zone == zone and p.is_waited_for]
        presence = max(waited_for, key=lambda p: _overlap(p.box, place), default=None)
        if presence and _overlap(presence.box, place) >= _SAME_PLACE:
            self._missing.remove(presence)
            presence.track, presence.leave = event["id"], None
        else:
            # The track's label counts twice, so that one odd box does not outvote it at once.
            presence = Presence(zone, event["id"], event["time"], now, Counter({event["label"]: 2}))
        if box:
            presence.see(box, now)
        self.present[zone, event["id"]] = presence

    def _lose(self, presence: Presence, time: float) -> None:
        presence.leave = presence.event("leave", time)
        presence.seconds_left = presence.results_left = 0
        stood = presence.seen - presence.anchored if presence.anchor else 0
        if stood >= _STOOD:
            presence.seconds_left = min(max(stood / 2, _LEAST_WAIT), _MOST_WAIT)
            presence.results_left = _LEAST_RESULTS
        self._missing.append(presence)


def _overlap(a: Rectangle | None, b: Rectangle | None) -> float:
    if a is None or b is None:
        return 0.0
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    joint = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / joint if joint > 0 else 0.0
