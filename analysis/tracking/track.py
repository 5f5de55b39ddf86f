"""One object, followed from frame to frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...wire.results import Box
from ..history import stamp

if TYPE_CHECKING:
    from ..views import View

Record = dict[str, Any]

# A track is lost once it has been missed for this many seconds and in this many results. The
# second rule is for sparse sampling, where one miss is already a long time.
LOST_SECONDS = 2.0
LOST_RESULTS = 3
# An object that stood still is waited for longer: half as long as it stood, up to this.
LONGEST_WAIT = 30.0
# One that may not be real is waited for only this long, and again for those results.
BRIEF_SECONDS = 0.45
# Frames that are closer together than this are never too far apart for a change in size. Over
# four times as long, even a walker may grow by a third.
LONG_STEP = 0.15


class TrackState:
    """What is known of one object.

    Attributes:
        id: Its number, which is None until the tracker believes that it is real.
        start: When it was first seen.
        end: When it was last seen.
        box: Its latest box.
        corners: That box's corners, with any edge that an obstacle hid put back.
        spot: Its mean box since `still_since`, the time at which it last stopped moving.
        has_leapt: Whether its second box was far from its first, and may be another object's. The
            next box settles that, by lying where the two point.
        step_before: The seconds from the last frame that lacked it to `start`, or 0 if none did.
        step_after: The seconds from `end` to the next frame, if that lacked it.
        stride: How far it was due to move across and down in that step, in pixels.
        went_unseen: Whether frames were dropped in that step, so that it may have walked off.
        strained_step: The seconds of a step in which it moved and changed in size so much that it
            could easily have been lost, or 0 if there was none.
        glimpse: The time and corners of a lone box from before `start` that lies on its way.
        at: The time of day of `start`, for a live source. This and the rest come from later stages.
        views: Its best views, in falling order.
        crossings: The lines that it has crossed, as its record lists them.
        visits: Its visits to zones, likewise.
        speed_kmh: Its mean speed, if that is known.
        attributes: What second models have said of it, by the attribute's name.
    """

    def __init__(self, box: Box, corners: Sequence[float], now: float, step: float) -> None:
        self.id: int | None = None
        self.start = self.still_since = now
        self.spot: Sequence[float] = box.box
        self.still_sightings = 1
        self.has_leapt = False
        self.step_before, self.step_after = step, 0.0
        self.stride = (0.0, 0.0)
        self.strained_step = 0.0
        self.sightings = 0
        self.evidence = 0.0
        self.votes: dict[str, tuple[int, float]] = {}
        self.glimpse: tuple[float, Sequence[float]] | None = None
        self.is_traced = self.went_unseen = self.has_ended = False
        self.at: str | None = None
        self.views: list[View] = []
        self.crossings: list[Record] = []
        self.visits: list[Record] = []
        self.speed_kmh: float | None = None
        self.attributes: dict[str, Record] = {}
        self._record(box, corners, now)

    def see(self, box: Box, corners: Sequence[float], now: float) -> None:
        """Add the box that was matched to this track."""
        left, top, right, bottom = self.spot
        x1, y1, x2, y2 = box.box
        step = now - self.end
        if (
            LONG_STEP < step < 4 * LONG_STEP
            and self.misses == 1
            and _is_strained(self.box.box, box.box)
        ):
            self.strained_step = step
        # It stands still while its centre stays in that box, as it does when it is partly hidden.
        if 2 * left < x1 + x2 < 2 * right and 2 * top < y1 + y2 < 2 * bottom:
            self.still_sightings += 1
            share = 1 / self.still_sightings
            self.spot = (
                left + share * (x1 - left),
                top + share * (y1 - top),
                right + share * (x2 - right),
                bottom + share * (y2 - bottom),
            )
        else:
            self.spot, self.still_since, self.still_sightings = box.box, now, 1
        self._record(box, corners, now)

    def _record(self, box: Box, corners: Sequence[float], now: float) -> None:
        self.box, self.corners, self.end, self.misses = box, corners, now, 0
        self.sightings += 1
        count, total = self.votes.get(box.label, (0, 0.0))
        self.votes[box.label] = (count + 1, total + box.score)

    @property
    def label(self) -> str:
        """The label that its boxes had most. The higher scores settle a tie."""
        return max(self.votes, key=self.votes.__getitem__)

    def is_overdue(self, now: float) -> bool:
        """Whether it has been missed for too long to guess where it has moved to."""
        return self.misses >= LOST_RESULTS and now - self.end > LOST_SECONDS

    def is_over(self, now: float, has_left: bool) -> bool:
        """Whether to stop looking for it. `has_left` says that its course led out of the frame."""
        if self.id is None or self.has_leapt:
            return has_left or (self.misses >= LOST_RESULTS and now - self.end > BRIEF_SECONDS)
        wait = 0 if self.went_unseen else min((self.end - self.still_since) / 2, LONGEST_WAIT)
        return (self.is_overdue(now) or has_left) and now - self.end > wait

    def scale(self, across: float, down: float) -> None:
        """Follow a change in the frame's width and height, by these factors."""
        box, self.corners, self.spot = (
            (x1 * across, y1 * down, x2 * across, y2 * down)
            for x1, y1, x2, y2 in (self.box.box, self.corners, self.spot)
        )
        self.box = replace(self.box, box=box)

    def entry(self) -> Record:
        """The object's record, as the summary lists it. What does not apply is left out."""
        count, total = self.votes[self.label]
        fields = {
            "id": self.id,
            "label": self.label,
            "start": stamp(self.start),
            "end": stamp(self.end),
            "at": self.at,
            "score": round(total / count, 4),
            "speed_kmh": self.speed_kmh,
            "crossings": list(map(dict, self.crossings)) or None,
            "visits": list(map(dict, self.visits)) or None,
            "best": self.views[0].entry() if self.views else None,
            "attributes": dict(self.attributes) or None,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _is_strained(before: Sequence[float], after: Sequence[float]) -> bool:
    """Whether a box has moved by half its size, and both sides have changed by a third."""
    width, height = before[2] - before[0], before[3] - before[1]
    wider, taller = (after[2] - after[0]) / max(width, 1), (after[3] - after[1]) / max(height, 1)
    across, down = (after[n] + after[n + 2] - before[n] - before[n + 2] for n in (0, 1))
    is_resized = min(wider, taller) > 4 / 3 or max(wider, taller) < 3 / 4
    return is_resized and math.hypot(across, down) ** 2 > width * height
