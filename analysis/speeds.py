"""The stage that measures how fast each object moves over the ground."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..wire.errors import Notice
from ..wire.ground import Ground, Matrix, homography
from ..wire.results import Box, Event, Result
from .objects import Describer
from .tracking.boxes import cut_edges, sizes
from .tracking.track import TrackState
from .tracking.tracker import Tracker

NO_TIMES = "no_times"

# No speed comes from fewer whole boxes than this, or from fewer seconds.
LEAST_BOXES, LEAST_SECONDS = 4, 0.4
# A speed is given if its standard error is under this share of it, plus these metres a second.
KNOWN = (0.025, 0.25)
# Until its own boxes show otherwise, a detector's edge is off by this share of the box, plus these
# pixels.
JITTER = (0.02, 0.5)
# A track is fitted in straight legs, so that turns and stops count. A leg takes at least the first
# of these seconds, and goes on until its speed is known well or the second has passed.
LEG_SECONDS = (1.0, 4.0)
# In the mean of the legs, one that is known to these metres a second counts for half of its time.
_HALF_WEIGHT = 0.5
_REFIT_SECONDS = 0.2


class Footfall(NamedTuple):
    """Where a box touched the ground, and its jitter each way, in fractions of the frame."""

    time: float
    x: float
    y: float
    jitter_x: float
    jitter_y: float


@dataclass(slots=True)
class Journey:
    """One track's latest leg, and the sums over its finished ones."""

    leg: list[Footfall] = field(default_factory=list)
    fitted_at: float = -math.inf
    # Their seconds and weights, and their speeds and variances by those weights.
    sums: Matrix = field(default_factory=lambda: np.zeros(4))


class Speeds(Describer):
    """A stage that sets each track's mean speed so far, and puts it on its boxes as `speed_kmh`.

    Args:
        ground: The points that tie the frame to the ground, as `wire.ground.points` returns them.
        tracker: The stage that runs before this one.
    """

    def __init__(self, ground: Ground, tracker: Tracker) -> None:
        self._to_frame = homography(ground)
        self._to_ground = np.linalg.inv(self._to_frame)
        self._tracker = tracker
        self._journeys: dict[TrackState, Journey] = {}
        self._size = (1, 1)
        self._is_untimed = False

    def start(self, size: tuple[int, int]) -> None:
        self._size = size

    def update(self, result: Result) -> Result:
        self.finish()
        if not self._tracker.seen:
            return result
        if result.time is None:
            self._is_untimed = True
        elif not result.estimated:
            self._follow(self._tracker.seen, result.time)
        speeds = {track.id: track.speed_kmh for track in self._tracker.seen if track.id}
        boxes = [with_speed(box, speeds.get(box.id or 0)) for box in result.boxes or ()]
        return replace(result, boxes=boxes)

    def finish(self) -> list[Event]:
        """Give the tracks that have just ended their final speeds."""
        for track in self._tracker.ended:
            if journey := self._journeys.pop(track, None):
                track.speed_kmh = self._mean_speed(journey)
        return []

    def is_ready(self, track: TrackState, is_due: bool) -> bool:
        return is_due or track.speed_kmh is not None

    def warnings(self) -> list[Notice]:
        message = "these images have no times, so they give no speeds; send a video or a camera"
        return [Notice(NO_TIMES, message)] if self._is_untimed else []

    def _follow(self, tracks: list[TrackState], now: float) -> None:
        height, width = self._size
        corners = np.array([track.box.box for track in tracks], float)
        # A box that lacks only its top still shows where the object stands.
        edges, frame = [0, 2, 3], np.array([0, 0, width, height])
        is_hidden = np.abs(corners - [track.corners for track in tracks]) > 1
        is_whole = ~(cut_edges(corners, frame) | is_hidden)[:, edges].any(1)
        jitter = JITTER[0] * sizes(corners) + JITTER[1]
        feet = np.column_stack([corners[:, [0, 2]].mean(1), corners[:, 3], jitter, jitter])
        feet /= [width, height, width, height]
        is_whole &= feet[:, :2] @ self._to_ground[2, :2] + self._to_ground[2, 2] > 0  # the horizon
        for track, foot, is_usable in zip(tracks, feet.tolist(), is_whole.tolist(), strict=True):
            if is_usable:
                journey = self._journeys.setdefault(track, Journey())
                journey.leg.append(Footfall(now, *foot))
                if now - journey.fitted_at >= _REFIT_SECONDS:
                    journey.fitted_at, track.speed_kmh = now, self._mean_speed(journey)

    def _mean_speed(self, journey: Journey) -> float | None:
        """The km/h over all legs, or None if that is not known. A leg that is done is closed."""
        sums, leg = journey.sums, journey.leg
        seconds = leg[-1].time - leg[0].time
        if len(leg) >= LEAST_BOXES and seconds > 0:
            speed, error = self._fit(np.array(leg))
            weight = seconds / (error**2 + _HALF_WEIGHT**2)
            sums = sums + np.array([seconds, weight, weight * speed, (weight * error) ** 2])
            if seconds >= LEG_SECONDS[0 if _is_known(speed, 2 * error) else 1]:
                journey.sums, journey.leg = sums, leg[-1:]
        seconds, weight, weighted, variance = sums.tolist()
        if seconds < LEAST_SECONDS or not _is_known(weighted / weight, variance**0.5 / weight):
            return None
        return round(float(3.6 * weighted / weight), 1)

    def _fit(self, leg: Matrix) -> tuple[float, float]:
        """The metres a second of the steady, straight motion that fits best, and their error.

        A pixel is a hand's breadth nearby and many metres near the horizon, so the misfit is
        measured in the picture. A box that is far off the fit counts for little.
        """
        times, feet, jitter = leg[:, 0] - leg[:, 0].mean(), leg[:, 1:3], leg[:, 3:]
        places = np.column_stack([feet, np.ones(len(leg))]) @ self._to_ground.T
        nearness, metres = places[:, 2], places[:, :2] / places[:, 2:]
        # For each box, how many jitters its foot moves across and down for a metre each way.
        slopes = self._to_frame[:2, :2] - feet[:, :, None] * self._to_frame[2, :2]
        slopes *= (nearness[:, None] / jitter)[:, :, None]
        design = np.concatenate([slopes, slopes * times[:, None, None]], 2).reshape(-1, 4)
        target = (slopes @ (metres - metres[-1])[:, :, None]).ravel()
        weights = np.ones(len(target))
        for _ in range(4):
            covariance = np.linalg.pinv(design.T * weights @ design)
            motion = covariance @ (design.T * weights @ target)
            misfits = target - design @ motion
            weights = 1 / (1 + (misfits / (4 * np.median(np.abs(misfits)) + 0.5)) ** 2)
        # The jitter that was assumed counts for as much as two boxes.
        spread = covariance[2:, 2:] * (weights @ misfits**2 + 4) / weights.sum()
        speed = math.hypot(*motion[2:])
        along = motion[2:] @ spread @ motion[2:] / speed**2 if speed else np.trace(spread)
        # Noise across the way only ever adds to a speed, so it is taken off again.
        return math.sqrt(max(speed**2 - (np.trace(spread) - along), 0)), math.sqrt(max(along, 0))


def with_speed(box: Box, speed: float | None) -> Box:
    """The box with this `speed_kmh`, or with none."""
    if box.extra.get("speed_kmh") == speed:
        return box
    others = {name: value for name, value in box.extra.items() if name != "speed_kmh"}
    return replace(box, extra=others if speed is None else others | {"speed_kmh": speed})


def _is_known(speed: float, error: float) -> bool:
    return error <= KNOWN[0] * speed + KNOWN[1]
