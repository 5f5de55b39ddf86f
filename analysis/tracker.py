"""The stage that gives each object's boxes one id."""

from __future__ import annotations

from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

import numpy as np

from ..wire.results import Box, Event, Result
from .history import KEPT, History
from .matching import match, overlaps
from .motion import shapes_of
from .stage import Stage, moment
from .track import TrackState

# A box that scores this much gets an id at once.
CONFIDENT = 0.8
# Weaker boxes get one when their scores, over several frames, add up to this.
EVIDENCE = 1.0
# A box under a stronger one may be a part of that object, so only its score above this adds up.
DOUBT = 0.5
# Motion is carried forward by at most this many seconds from one result to the next.
LONGEST_STEP = 1.0
# After this many seconds with no result, an object is known again only if it has not moved.
LONGEST_GAP = 15.0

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
    """

    def __init__(self, *, keep: int | None = KEPT) -> None:
        # Lines and zones read these: the tracks that the latest call saw, and those that it ended.
        self.seen: list[TrackState] = []
        self.ended: list[TrackState] = []
        self._tracks: list[TrackState] = []
        self._history = History("tracks", keep)
        self._last_id = 0
        self._time = 0.0
        self._size: tuple[int, int] | None = None

    def start(self, size: tuple[int, int]) -> None:
        """Take `size`, the frame's height and width. This is needed only if they may change."""
        if self._size is not None:
            for track in self._tracks:
                track.scale(size[1] / self._size[1], size[0] / self._size[0])
        self._size = size

    def update(self, result: Result) -> Result:
        """Take `result`, the next in frame order, and return a copy whose boxes have ids."""
        self.seen, self.ended = [], []
        if result.boxes is None or result.error is not None:
            return result  # a failed frame does not say that anything has gone
        now = moment(result)
        gap, self._time = max(now - self._time, 0.0), now
        step = min(gap, LONGEST_STEP)
        for track in self._tracks:
            track.advance(step, is_lost=gap > LONGEST_GAP or track.is_overdue(now))
        ids = self._follow(result.boxes, now, step) if result.boxes else {}
        self._end([track for track in self._tracks if track.misses and track.is_over(now)])
        boxes = [_with_id(box, ids.get(place)) for place, box in enumerate(result.boxes)]
        return replace(result, boxes=boxes)

    def finish(self) -> list[Event]:
        """End every track. Objects that are seen after this get new ids."""
        self.seen = []
        self._end(self._tracks)
        return []

    def summary(self) -> dict[str, Any]:
        """The `tracks` so far, in order of id."""
        summary = self._history.summary(t.entry() for t in self._tracks if t.id is not None)
        summary["tracks"].sort(key=lambda entry: entry["id"])
        return summary

    def _follow(self, boxes: list[Box], now: float, step: float) -> dict[int, int | None]:
        """Continue and start tracks with these boxes. Return the ids by place in the list."""
        corners = np.array([box.box for box in boxes], float)
        scores = np.array([box.score for box in boxes], float)
        usable = np.flatnonzero(np.isfinite(corners).all(axis=1) & np.isfinite(scores))
        order = usable[np.argsort(-scores[usable], kind="stable")]
        doubles, covered = overlaps(
            corners[order], [boxes[place].label for place in order.tolist()]
        )
        order, covered = order[~doubles], covered[~doubles]
        places, shapes = order.tolist(), shapes_of(corners[order])
        matches = match(self._tracks, shapes, [boxes[place].label for place in places], step)

        ids = {}
        for place, shape, track, is_covered in zip(
            places, shapes.tolist(), matches, covered.tolist(), strict=True
        ):
            box = boxes[place]
            if track is None:
                track = TrackState(box, shape, now)
                self._tracks.append(track)
            else:
                track.see(box, shape, now)
            if track.id is None:
                track.evidence += max(box.score - DOUBT, 0) if is_covered else box.score
                if box.score >= CONFIDENT or track.evidence >= EVIDENCE:
                    track.id = self._last_id = self._last_id + 1
            ids[place] = track.id
            self.seen.append(track)
        return ids

    def _end(self, tracks: list[TrackState]) -> None:
        self.ended = tracks
        if tracks:
            gone = set(tracks)
            self._tracks = [track for track in self._tracks if track not in gone]
        for track in tracks:
            if track.id is not None:
                self._history.add(track.entry())


def _with_id(box: Box, number: int | None) -> Box:
    """`replace(box, id=number)`, which would take a fifth of the tracker's time."""
    values = list(_box_values(box))
    values[_ID_PLACE] = number
    return Box(*values)
