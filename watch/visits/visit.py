"""One visit, and what says whether it goes on."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ...analysis.agreement import box_overlaps
from ...wire import Box
from ...wire.batch import Pixels
from ...wire.results import Event, Rectangle
from .looks import Look, are_alike, blend, look_of

# Two boxes are in the same place if they share this much of their joint area.
SAME_PLACE = 0.6
# An object that stood for this many seconds and then vanished may only be out of sight.
STOOD = 2.0
# It is waited for half as long as it stood, within these limits, and for at least a few results.
LEAST_WAIT, _MOST_WAIT, _LEAST_RESULTS = 3.0, 300.0, 5
# What is back in its place after this many seconds unseen must look like it within the next few.
UNSEEN, _PROOF = 2.0, 1.5
# One that vanished among dropped frames has gone once this many results show its place empty.
EMPTY_RESULTS = 3


@dataclass(slots=True, eq=False)
class Visit:
    """One object's time in one zone, which may span several tracks. It is stored across restarts.

    Attributes:
        id: Its first track, which all of its events name.
        track: Its latest track.
        since: When it came.
        seen: When it was last seen, which was in `box`.
        anchor: The box that it has been near since `anchored`.
        look: What it looked like when it last stood, which was at `spot`.
        facts: Its speed and attributes.
        alerted: The alerts that have dealt with its arrival.
        left: When its track left. It is then waited for during `seconds_left` and `results_left`.
        heirs: The new tracks that may be this object, each with the time at which it appeared.
        is_cut_off: Whether the frames broke off while it was there, and it is not yet seen again.
        empty: How many results have shown its place empty, if it vanished among dropped frames.
        lapse: When it was last seen and when it was back, until its look has been confirmed.
    """

    zone: str
    id: int
    track: int
    since: float
    seen: float
    labels: Counter[str]
    box: Rectangle | None = None
    anchor: Rectangle | None = None
    anchored: float = 0.0
    look: Look | None = None
    spot: Rectangle | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    alerted: set[str | None] = field(default_factory=set)
    left: float | None = None
    seconds_left: float = 0.0
    results_left: int = 0
    heirs: dict[int, float] = field(default_factory=dict)
    is_cut_off: bool = False
    empty: int | None = None
    lapse: tuple[float, float] | None = None

    @property
    def label(self) -> str:
        return self.labels.most_common(1)[0][0]

    @property
    def stood(self) -> float:
        """For how many seconds it had stood still when it was last seen."""
        return self.seen - self.anchored if self.anchor else 0

    def event(self, kind: str, time: float) -> Event:
        """An event of this visit that happened at `time`."""
        event = {"type": kind, "zone": self.zone, "id": self.id, "label": self.label}
        lasted = {} if kind == "enter" else {"seconds": round(time - self.since, 3)}
        track = {} if self.track == self.id else {"track": self.track}
        return event | {"time": round(time, 3)} | lasted | track | self.facts

    def see(self, box: Box, now: float, pixels: Pixels | None) -> None:
        if now - self.seen > _MOST_WAIT:  # the light may be another by now
            self.look = self.lapse = None
        elif now - self.seen >= UNSEEN and self.look and not self.lapse:
            self.lapse = self.seen, now
        self.box, self.seen, self.is_cut_off, self.empty = box.box, now, False, None
        self.labels[box.label] += 1
        self.heirs.clear()
        if overlap(self.anchor, box.box) < SAME_PLACE:
            self.anchor, self.anchored = box.box, now
        if (self.lapse or now - self.anchored >= STOOD / 2) and (look := look_of(pixels, box.box)):
            if not self.lapse:
                self.look, self.spot = blend(self.look, look), box.box
            elif self.look and are_alike(self.look, look):
                self.lapse = None

    def miss(self, is_after_gap: bool, pixels: Pixels | None) -> None:
        """Take a result that lacks it. A place that still looks like it is the detector's miss."""
        if is_after_gap and self.box:
            self.empty = 0
        if self.empty is not None:
            there = look_of(pixels, self.spot)
            self.empty += not (self.look and there and are_alike(self.look, there))

    @property
    def is_in_doubt(self) -> bool:
        """Whether it is only just back after a lapse, and may yet turn out to be another object."""
        return self.lapse is not None and self.seen - self.lapse[1] < _PROOF

    @property
    def is_another(self) -> bool:
        """Whether what has come back to its place has had time to look like it, and does not."""
        if self.lapse is None or overlap(self.spot, self.box) < SAME_PLACE:
            return False
        return self.seen - max(self.lapse[1], self.anchored) >= _PROOF

    @property
    def has_walked_off(self) -> bool:
        return (self.empty or 0) >= EMPTY_RESULTS and not self.heirs

    def lose(self, time: float) -> None:
        """Its track has left at `time`, or has been cut off."""
        self.left, self.seconds_left, self.results_left = time, 0, 0
        if self.stood >= STOOD or self.is_cut_off:
            self.seconds_left = min(max(self.stood / 2, LEAST_WAIT), _MOST_WAIT)
            self.results_left = _LEAST_RESULTS

    @property
    def is_waited_for(self) -> bool:
        return self.seconds_left > 0 or self.results_left > 0 or bool(self.heirs)


def overlap(a: Rectangle | None, b: Rectangle | None) -> float:
    return float(box_overlaps([a], [b])[0, 0]) if a and b else 0.0
