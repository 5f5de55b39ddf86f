"""One object, followed from frame to frame."""

from __future__ import annotations

import math
from typing import Any

from ..wire.results import Box
from .history import stamp
from .motion import Motion, Shape, scaled

# A track is lost once it has been missed for this many seconds and in this many results. The
# second rule is for sparse sampling, where one miss is already a long time.
LOST_SECONDS = 2.0
LOST_RESULTS = 3
# An object that stood still is waited for longer: half as long as it stood, up to this.
LONGEST_WAIT = 30.0


class TrackState:
    """What is known of one object. Its `id` is None until the tracker believes that it is real.

    `start` is when it was first seen and `end` when it was last seen, at `box` and `shape`.
    `spot` is its mean box since `still_since`, the time at which it last stopped moving.
    """

    def __init__(self, box: Box, shape: Shape, now: float) -> None:
        self.id: int | None = None
        self.motion = Motion(shape)
        self.start = self.still_since = now
        self.spot = shape
        self.still_sightings = 1
        self.is_lost = False
        self.sightings = 0
        self.evidence = 0.0
        self.votes: dict[str, tuple[int, float]] = {}
        self._record(box, shape, now)

    def advance(self, seconds: float, *, is_lost: bool) -> None:
        """Move on to the next result. A lost object is looked for only where it stood."""
        self.is_lost = is_lost
        self.misses += 1  # until it is seen
        if is_lost:
            self.motion.hold(self.spot)
        else:
            self.motion.advance(seconds)

    def see(self, box: Box, shape: Shape, now: float) -> None:
        """Add the box that was matched to this track."""
        self.motion.correct(shape)
        x, y, log_width, log_height = self.spot
        across, down = shape[0] - x, shape[1] - y
        # It stands still while its centre stays in that box, as it does when it is partly hidden.
        if 2 * abs(across) < math.exp(log_width) and 2 * abs(down) < math.exp(log_height):
            self.still_sightings += 1
            share = 1 / self.still_sightings
            self.spot = (
                x + share * across,
                y + share * down,
                log_width + share * (shape[2] - log_width),
                log_height + share * (shape[3] - log_height),
            )
        else:
            self.spot, self.still_since, self.still_sightings = shape, now, 1
        self._record(box, shape, now)

    def _record(self, box: Box, shape: Shape, now: float) -> None:
        self.box, self.shape, self.end, self.misses = box, shape, now, 0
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

    def is_over(self, now: float) -> bool:
        """Whether to stop looking for it, even at the place where it stood."""
        if self.id is None:
            return self.misses >= LOST_RESULTS
        wait = min((self.end - self.still_since) / 2, LONGEST_WAIT)
        return self.is_overdue(now) and now - self.end > wait

    def scale(self, across: float, down: float) -> None:
        """Follow a change in the frame's width and height, by these factors."""
        self.motion.scale(across, down)
        self.shape, self.spot = scaled(self.shape, across, down), scaled(self.spot, across, down)

    def entry(self) -> dict[str, Any]:
        """The track as the summary lists it."""
        times = {"start": stamp(self.start), "end": stamp(self.end)}
        return {"id": self.id, "label": self.label, **times}
