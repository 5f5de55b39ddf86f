"""Boxes that came to nothing, which may yet prove to have shown an object that was tracked later.

A detector often loses a vehicle while that is very near. One that comes nearer coasts through the
gap on its known speed. One that drives away has no speed yet, so its way is traced back afterwards.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from ..agreement import box_overlaps
from .boxes import sizes
from .motion import Motion
from .track import TrackState

# A track's way is traced back once it has this many sightings and is this many seconds old...
SIGHTINGS, AGE = 4, 0.3
# ...if it moves by this many sizes a second, and then for these seconds before its first box.
FAST, REACH = 2.0, 0.5
# A box fits that way if it has this intersection over union with where the object was.
LEAST_OVERLAP = 0.2


class Glimpses:
    """The latest tracks that ended with no id."""

    def __init__(self) -> None:
        self._ended: deque[TrackState] = deque(maxlen=32)

    def add(self, track: TrackState) -> None:
        self._ended.append(track)

    def trace(self, tracks: list[TrackState], motion: Motion) -> None:
        """Give each track that has just come of age the glimpse that lies on its way, if any."""
        for row, track in enumerate(tracks):
            if track.is_traced or track.sightings < SIGHTINGS or track.end - track.start < AGE:
                continue
            track.is_traced, own = True, motion[np.array([row])]
            if not track.step_before or np.hypot(*own.speeds[0]) < FAST * sizes(own.boxes)[0]:
                continue
            best = LEAST_OVERLAP
            for other in (*self._ended, *tracks):
                is_before = other.id is None and 0 < track.start - other.end <= REACH
                if is_before and other.label in track.votes:
                    earlier = own.backwards()
                    earlier.advance(track.end - other.end)
                    if (overlap := box_overlaps(earlier.boxes, [other.box.box])[0, 0]) > best:
                        best, track.glimpse = overlap, (other.end, other.box.box)
