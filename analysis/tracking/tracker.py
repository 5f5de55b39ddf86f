"""The stage that gives each object's boxes one id."""

from __future__ import annotations

import math
from dataclasses import fields, replace
from itertools import compress
from operator import attrgetter
from typing import Any

import numpy as np

from ...wire.errors import Notice
from ...wire.results import Box, Event, Result
from ..history import KEPT, History
from ..stage import Stage, moment
from .boxes import Flags, Floats, cut_edges, overlaps, shared_areas, sizes
from .glimpses import Glimpses
from .matching import Association
from .motion import SPEED, Motion
from .sway import SETTLING, Sway
from .track import TrackState
from .undersampling import Undersampling

# A box that scores this much gets an id at once.
CONFIDENT = 0.8
# Weaker boxes get one when their scores, over several frames, add up to this.
EVIDENCE = 1.0
# A box under a stronger one may be a part of that object, so only its score above this adds up.
DOUBT = 0.5
# At the frame's edge, a box with one side under this share of the other shows too little to be
# followed surely, so only this share of its score counts.
SLIVER = 0.2
# Motion is carried forward by at most this many seconds from one result to the next.
LONGEST_STEP = 1.0
# After this many seconds with no result, an object is known again only if it has not moved.
LONGEST_GAP = 15.0
# Frames have been dropped in a step that is this many times as long as the usual one, or as
# half a second.
DROPPED = 3
# An object that is missed has left if less than this share of it is expected inside the frame.
IN_FRAME = 0.2
# On a camera, a track ends once its record lists this many crossings and visits, so that something
# which never leaves, such as a flag on a line, cannot fill the memory.
LONGEST_RECORD = 1000

_BOX_FIELDS = [field.name for field in fields(Box)]
_ID_PLACE = _BOX_FIELDS.index("id")
_box_values = attrgetter(*_BOX_FIELDS)


class Tracker(Stage):
    """A stage that follows objects from result to result, and sets `id` on their boxes.

    It works in seconds, so frames may be sampled, dropped or unevenly spaced. Ids count from 1 and
    are never used twice. Boxes keep their order, place and label. One that belongs to no track has
    an `id` of None.

    Args:
        keep: The summary lists this many of the latest finished tracks, or all of them if None.
        first_id: The id to count from, to carry on after an earlier tracker.
    """

    def __init__(self, *, keep: int | None = KEPT, first_id: int = 1) -> None:
        # Later stages read these: the tracks that the latest call saw, those that it ended, all
        # that go on, and how far the camera sways.
        self.seen: list[TrackState] = []
        self.ended: list[TrackState] = []
        self.tracks: list[TrackState] = []
        self.sway = Sway()
        self._longest_record = math.inf if keep is None else LONGEST_RECORD
        self._motion = Motion.at(np.zeros((0, 4)), np.zeros((0, 4), bool), 0)
        self._history = History("tracks", keep)
        self._undersampling, self._glimpses = Undersampling(), Glimpses()
        self._last_id = first_id - 1
        self._time: float | None = None
        self._usual_gap, self._is_timed = math.inf, True
        self._frame: Floats = np.array([-np.inf, -np.inf, np.inf, np.inf])

    def start(self, size: tuple[int, int]) -> None:
        """Take `size`, the frame's height and width, by which boxes at its border are known."""
        if np.isfinite(self._frame).all():
            across, down = size[1] / self._frame[2], size[0] / self._frame[3]
            self._motion.scale(across, down)
            for track in self.tracks:
                track.scale(across, down)
        self._frame = np.array([0, 0, size[1], size[0]], float)

    def update(self, result: Result) -> Result:
        """Take `result`, the next in frame order, and return a copy whose boxes have ids."""
        self.seen, self.ended = [], []
        if result.boxes is None or result.error is not None:
            return result  # a failed frame does not say that anything has gone
        now = moment(result)
        gap = 0.0 if self._time is None else max(now - self._time, 0.0)
        self._time, self._is_timed = now, result.time is not None
        self._end([len(t.crossings) + len(t.visits) >= self._longest_record for t in self.tracks])
        speeds = self._motion.speeds.copy()
        is_lost = self._advance(now, gap)
        ids = self._follow(result.boxes, is_lost, now, min(gap, LONGEST_STEP))
        self._glimpses.trace(self.tracks, self._motion)
        if any(track.misses for track in self.tracks):
            self._miss(now, gap, speeds)
        self._usual_gap = min(gap or math.inf, 1.1 * self._usual_gap)
        boxes = [_with_id(box, ids.get(place)) for place, box in enumerate(result.boxes)]
        return replace(result, boxes=boxes)

    def finish(self) -> list[Event]:
        """End every track. Objects that are seen after this get new ids."""
        self.seen, self.ended, self._time = [], [], None
        self._end([True] * len(self.tracks))
        self._undersampling.finish()
        return []

    def summary(self) -> dict[str, Any]:
        """The `tracks` so far, in order of id."""
        summary = self._history.summary(t for t in self.tracks if t.id is not None)
        summary["tracks"].sort(key=lambda entry: entry["id"])
        return summary

    def warnings(self) -> list[Notice]:
        """`undersampled`, if the frames have been too far apart for what moved."""
        return [self._undersampling.warning] if self._undersampling.warning else []

    def _advance(self, now: float, gap: float) -> Flags:
        """Move the tracks on to now. Return which are lost, and now wait where they stood."""
        is_lost = np.array([gap > LONGEST_GAP or t.is_overdue(now) for t in self.tracks], bool)
        for track in self.tracks:
            track.misses += 1  # until it is seen
        if self.tracks:
            self._motion.advance(min(gap, LONGEST_STEP))
        if is_lost.any():
            spots = np.array([track.spot for track in compress(self.tracks, is_lost)])
            self._motion[is_lost] = Motion.at(spots, np.zeros(spots.shape, bool), 0)
        return is_lost

    def _follow(
        self, boxes: list[Box], is_lost: Flags, now: float, step: float
    ) -> dict[int, int | None]:
        """Continue and start tracks with these boxes. Return the ids by place in the list."""
        table = np.array([(*box.box, box.score) for box in boxes], float).reshape(-1, 5)
        usable = np.flatnonzero((np.abs(table) < 1e9).all(1))
        if not len(usable):
            return {}
        order = usable[np.argsort(-table[usable, 4], kind="stable")]
        doubles, covered = overlaps(table[order, :4], [boxes[at].label for at in order.tolist()])
        order, covered = order[~doubles], covered[~doubles]
        places, corners = order.tolist(), table[order, :4]
        corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2] + 1)

        is_steady = np.array([t.misses == 1 and t.sightings > 1 for t in self.tracks], bool)
        shift = self.sway.follow(self._motion.boxes[is_steady], corners, step)
        if shift.any():
            self._motion.shift(shift, shift / SETTLING)
        labels = [boxes[place].label for place in places]
        matching = Association(self.tracks, self._motion, corners, labels, self._frame)
        matching.run(is_lost, now, step)
        if (is_new := matching.rows < 0).any():
            self._motion += Motion.at(corners[is_new], matching.cut[is_new], SPEED)

        ids = {}
        for place, at, row, is_covered in zip(
            places, matching.boxes.tolist(), matching.rows.tolist(), covered.tolist(), strict=True
        ):
            box = boxes[place]
            if row < 0:
                self.tracks.append(TrackState(box, at, now, step))
            track = self.tracks[row]
            if row >= 0:
                track.see(box, at, now)
                track.has_leapt = row in matching.leapt
            if track.id is None:
                score = box.score * (SLIVER if self._is_sliver(box) else 1)
                if not track.has_leapt:
                    track.evidence += max(score - DOUBT, 0) if is_covered else score
                if score >= CONFIDENT or track.evidence >= EVIDENCE:
                    track.id = self._last_id = self._last_id + 1
            ids[place] = track.id
            self.seen.append(track)
        return ids

    def _is_sliver(self, box: Box) -> bool:
        x1, y1, x2, y2 = box.box
        short, long = sorted((x2 - x1, y2 - y1))
        thin_way = slice(int(x2 - x1 > y2 - y1), 4, 2)
        if short >= SLIVER * long:
            return False
        return bool(cut_edges(np.array([box.box]), self._frame)[0, thin_way].any())

    def _miss(self, now: float, gap: float, speeds: Floats) -> None:
        """Take note of the tracks that got no box, and end those that are over.

        `speeds` are those that the older tracks had before this result.
        """
        expected = self._motion.boxes
        has_left = shared_areas(expected, self._frame[None])[:, 0] < IN_FRAME * sizes(expected) ** 2
        for track, (across, down) in zip(self.tracks, speeds.tolist(), strict=False):
            if track.misses == 1:
                track.step_after, track.stride = gap, (across * gap, down * gap)
                track.went_unseen = gap > DROPPED * max(self._usual_gap, 0.5)
        pairs = zip(self.tracks, has_left.tolist(), strict=True)
        self._end([bool(track.misses) and track.is_over(now, is_out) for track, is_out in pairs])

    def _end(self, is_over: list[bool]) -> None:
        ended = list(compress(self.tracks, is_over))
        self.ended += ended
        if ended:
            remains = ~np.array(is_over)
            self.tracks, self._motion = (
                list(compress(self.tracks, remains)),
                self._motion[remains],
            )
        for track in ended:
            track.has_ended = True
            if self._is_timed:
                self._undersampling.judge(track)
            (self._glimpses if track.id is None else self._history).add(track)


def _with_id(box: Box, number: int | None) -> Box:
    """`replace(box, id=number)`, which would take a fifth of the tracker's time."""
    values = list(_box_values(box))
    values[_ID_PLACE] = number
    return Box(*values)
