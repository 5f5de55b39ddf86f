"""Telling from the tracks whether the frames are too far apart for what moves."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from ...wire.errors import Notice
from ...wire.results import Box
from ..agreement import pair_boxes
from .boxes import sizes
from .track import LONG_STEP, TrackState

UNDERSAMPLED = "undersampled"

# A box that scores this much is seldom a detector's ghost.
STRONG = 0.5
# An object that vanishes is doubted if it was due to move this many sizes before the next frame.
LONG_STRIDE = 2.5
# A doubted track adds 1 to the suspicion, or less if its step was shorter than this.
FULL_STEP = 0.3
# Each track that was followed well takes this much off.
RELIEF = 0.5
ENOUGH = 3.0
# The rates that a warning may name. The first serves whatever a glimpse may have been.
RATES = (10, 15, 30, 60, 120)


class Undersampling:
    """Judges each track as it ends, and has a warning once too many were lost between frames.

    A track is doubted if it was only glimpsed, vanished at a speed that the frames could not keep
    up with, or changed greatly from one frame to the next. A lone one may be a ghost, so it takes
    several with few good tracks among them.

    Attributes:
        warning: The warning, which stays once it is there, since the counts stay too.
    """

    def __init__(self) -> None:
        self.warning: Notice | None = None
        self._suspicion = 0.0
        self._rate = self._followed = 0
        # The step and the stride in sizes of each of the latest doubted tracks.
        self._doubted: deque[tuple[float, float]] = deque(maxlen=int(ENOUGH))
        self._glimpsed: deque[Box] = deque(maxlen=32)

    def judge(self, track: TrackState) -> None:
        """Take a track that has ended."""
        stride = math.hypot(*track.stride) / float(sizes(np.array([track.corners]))[0])
        is_lost = track.misses > 0 and self._was_lost(track, stride)
        if step := track.step_after if is_lost else track.strained_step:
            weight = min(step / FULL_STEP, 1) ** (1 if track.strained_step else 2)
            self._suspicion = min(self._suspicion + weight, ENOUGH)
            self._doubted.append((step, stride if is_lost else 3))
            if self._suspicion == ENOUGH:
                self._warn()
        elif track.sightings > 3 and track.still_since > track.start:
            self._suspicion, self._followed = max(self._suspicion - RELIEF, 0), self._followed + 1

    def finish(self) -> None:
        """Take the end of the source. Two doubted tracks are enough if few others have moved."""
        if len(self._doubted) > max(self._followed, 1):
            self._warn()

    def _was_lost(self, track: TrackState, stride: float) -> bool:
        if track.sightings > 2 and stride > LONG_STRIDE:
            return True
        is_brief = track.sightings == 1 or (track.sightings < 4 and stride > 1)
        if not is_brief or track.step_after < LONG_STEP or track.evidence < STRONG:
            return False
        # A ghost comes back to the same place.
        is_ghost = pair_boxes([track.box], list(self._glimpsed), 0.8)
        self._glimpsed.append(track.box)
        return not is_ghost

    def _warn(self) -> None:
        # Tracks hold where objects move by about their own size from one frame to the next.
        needed = min(max(stride, 2) / step for step, stride in self._doubted)
        rate = next((rate for rate in RATES if rate >= needed), math.ceil(needed))
        if rate > self._rate:
            self._rate, step = rate, min(step for step, _ in self._doubted)
            self.warning = Notice(
                UNDERSAMPLED,
                f"objects moved too far between frames that were {step:.2g} s apart, so tracks and "
                f"counts may be wrong; they need about {rate} frames a second (fps={rate})",
            )
