"""The frames that show an object best: large, sure, in the clear, and not cut off."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..wire.results import Rectangle, Result
from .history import stamp
from .stage import moment
from .tracking.boxes import cut_edges, shared_areas, sizes

MOST_VIEWS = 3
# Frames that are close together look alike, so only one counts of each span of these seconds.
_SPAN = 0.2
# An object was seen, so a box that covers this share of it only surrounds it, as a bridge's may.
_INSIDE = 0.8


class View(NamedTuple):
    """One box of an object. Of two views, the greater is the better.

    Attributes:
        is_whole: Whether the model saw it in this frame, and the frame's edge does not cut it.
        quality: Its size in pixels, times its score and the share that nothing hides.
    """

    is_whole: bool
    quality: float
    frame: int
    time: float | None
    box: Rectangle
    span: int

    @property
    def weight(self) -> float:
        """How much an answer for this view counts beside those for the object's others."""
        return max(self.quality, 1e-6) * (1 if self.is_whole else 0.25)

    def entry(self) -> dict[str, Any]:
        """The view as a record has it."""
        return {"index": self.frame, "time": self.time and stamp(self.time), "box": list(self.box)}


def views_in(result: Result, size: tuple[int, int] | None) -> dict[int, View]:
    """The view of each tracked object in a result, by its id. `size` is the frame's."""
    boxes = {box.id: box for box in result.boxes or () if box.id is not None}
    if not boxes:
        return {}
    table = np.array([(*box.box, box.score) for box in boxes.values()], float)
    corners, size_of = table[:, :4], sizes(table[:, :4])
    # Of two objects that overlap, the one that stands lower in the picture is in front.
    shared, area = shared_areas(corners, corners), size_of**2
    hides = (corners[:, 3] > corners[:, 3:]) & (shared < _INSIDE * area[:, None])
    quality = size_of * table[:, 4] * (1 - shared.max(1, where=hides, initial=0) / area)
    is_whole = np.full(len(boxes), not result.estimated)
    if size:
        is_whole &= ~cut_edges(corners, np.array([0, 0, size[1], size[0]])).any(1)
    index, time, span = result.index, result.time, int(moment(result) / _SPAN)
    return {
        number: View(whole, good, index, time, box.box, span)
        for (number, box), whole, good in zip(
            boxes.items(), is_whole.tolist(), quality.tolist(), strict=True
        )
    }


def keep_if_better(views: list[View], view: View) -> bool:
    """Put `view` among an object's best `views`, which are in falling order, if it belongs."""
    if len(views) == MOST_VIEWS and view[:2] <= views[-1][:2]:
        return False  # as most are
    rival = next((old for old in views if old.span == view.span), None)
    if rival is None and len(views) == MOST_VIEWS:
        rival = views[-1]
    if rival is not None:
        if view[:2] <= rival[:2]:
            return False
        views.remove(rival)
    views.append(view)
    views.sort(key=lambda each: each[:2], reverse=True)
    return True
