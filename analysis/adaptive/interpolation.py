"""Estimating the answers that lie between two that the model gave."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...wire.results import Box, Label, Rectangle, Result
from ..agreement import agreement, match_boxes
from .change import Look, progress

# Boxes at the two ends with one label and this intersection over union are one object.
SAME_OBJECT = 0.3
# Embeddings with this cosine are close enough for those between them to be blended.
SAME_EMBEDDING = 0.98
# A box that scores this far above the threshold does not come and go with noise.
FIRM = 0.2
# How far below the lowest reported score a box is taken to score where it is missing.
MISSING = 0.04
# A pose or an outline is carried along with its box over at most this many frames...
LONGEST_DETAIL = 6
# ...and only if it has shifted within the box by less than this share of it.
RIGID = 0.05


class Bridge:
    """The model's answers for two frames, and what they suggest for the frames between.

    Args:
        first: The earlier answer.
        last: The later one.
        threshold: The score below which boxes do not count.
        reach: How far below that the answers still have boxes. Estimates have those too.

    Attributes:
        holds: Whether the two agree well enough for anything to be estimated from them.
        margins: For each finding that noise might overturn, how far it is from that at each end.
            A box that is missing at one end has a margin below 0 there.
    """

    def __init__(self, first: Result, last: Result, threshold: float, reach: float = 0.0) -> None:
        self._missing = missing = -MISSING - reach
        self._first, self._last, self._threshold = first, last, threshold
        before, after = first.boxes or [], last.boxes or []
        self._pairs, self._gone, self._new = match_boxes(before, after, SAME_OBJECT)
        self.margins = [(a.score - threshold, b.score - threshold) for a, b in self._pairs]
        self.margins += [(box.score - threshold, missing) for box in self._gone]
        self.margins += [(missing, box.score - threshold) for box in self._new]
        if first.labels and last.labels:
            self.margins.append((_lead(first.labels), _lead(last.labels)))
        self.holds = (
            not (first.error or last.error)
            # A score that is lower than any should be means that a handler has its own threshold.
            and all(-reach <= box.score - threshold < FIRM for box in self._gone + self._new)
            and _top(first) == _top(last)
            and _cosine(first, last) >= SAME_EMBEDDING
        )

    @property
    def has_own_fields(self) -> bool:
        """Whether fields of a custom handler differ. Nobody knows how to blend those."""
        ends = (Result(index=0, extra=end.extra) for end in (self._first, self._last))
        return agreement(*ends) < 1

    @property
    def unpaired(self) -> list[Rectangle]:
        """The boxes that only one end has."""
        return [box.box for box in self._gone + self._new]

    def objects(self, in_place: bool) -> list[tuple[Box, Box]]:
        """The two boxes of each object that counts at both ends, and stays `in_place` or not."""
        firm = ((a, b) for a, b in self._pairs if min(a.score, b.score) >= self._threshold)
        return [(a, b) for a, b in firm if _is_in_place(a, b) == in_place]

    def moving(self, steps: int) -> list[Rectangle]:
        """Where those objects may be that can be followed across this many steps."""
        return [
            _hull(a, b)
            for a, b in self._pairs
            if not (a.keypoints or a.polygons) or (steps <= LONGEST_DETAIL and _is_rigid(a, b))
        ]

    def fill(self, looks: Sequence[Look], shifts: Sequence[float]) -> list[Result]:
        """The estimates for the frames between the two.

        Args:
            looks: The frames, with the two at the ends.
            shifts: For each inner frame, the share of the picture's change that has happened by
                then. Boxes' scores follow this.
        """
        if self._first.boxes is None:  # labels and embeddings follow how far the picture has come
            shifts = progress(looks, looks[0].region)
        even = [step / (len(looks) - 1) for step in range(1, len(looks) - 1)]
        # An object may wait and then set off, so it moves when the picture around it does.
        paths = [
            even if _is_in_place(a, b) else progress(looks, _hull(a, b)) for a, b in self._pairs
        ]
        return [
            self._at(look, [path[step] for path in paths], shift)
            for step, (look, shift) in enumerate(zip(looks[1:-1], shifts, strict=True))
        ]

    def _at(self, look: Look, ways: list[float], shift: float) -> Result:
        first, last = self._first, self._last
        nearest = first if shift < 0.5 else last
        boxes, labels, embedding = nearest.boxes, nearest.labels, nearest.embedding
        if boxes is not None:
            boxes = self._boxes(ways, shift)
        if labels and first.labels and last.labels:
            labels = _blended_labels(first.labels, last.labels, shift)
        if embedding is not None and first.embedding is not None and last.embedding is not None:
            embedding = _blended_embedding(first.embedding, last.embedding, shift)
        return Result(
            index=look.index,
            time=look.time,
            boxes=boxes,
            labels=labels,
            embedding=embedding,
            estimated=True,
            extra=nearest.extra,
        )

    def _boxes(self, ways: list[float], shift: float) -> list[Box]:
        boxes = [_blended_box(*ab, way, shift) for ab, way in zip(self._pairs, ways, strict=True)]
        for some, fading in (self._gone, shift), (self._new, 1 - shift):
            boxes += (
                b for b in some if _mix(b.score - self._threshold, self._missing, fading) >= 0
            )
        boxes.sort(key=lambda box: -box.score)
        return boxes[: max(len(end.boxes or ()) for end in (self._first, self._last))]


def _mix(a: float, b: float, share: float) -> float:
    return a + (b - a) * share


def _hull(a: Box, b: Box) -> Rectangle:
    (x1, y1), (x2, y2) = map(min, a.box[:2], b.box[:2]), map(max, a.box[2:], b.box[2:])
    return x1, y1, x2, y2


def _is_in_place(a: Box, b: Box) -> bool:
    x1, y1, x2, y2 = a.box
    sides = (x2 - x1, y2 - y1) * 2
    return all(abs(p - q) <= RIGID * side for p, q, side in zip(a.box, b.box, sides, strict=True))


def _top(result: Result) -> str | None:
    return result.labels[0].label if result.labels else None


def _lead(labels: list[Label]) -> float:
    return labels[0].score - (labels[1].score if labels[1:] else 0)


def _cosine(a: Result, b: Result) -> float:
    return agreement(*(Result(index=0, embedding=end.embedding) for end in (a, b)))


def _blended_box(a: Box, b: Box, way: float, shift: float) -> Box:
    nearest = a if way < 0.5 else b
    x1, y1, x2, y2 = (round(_mix(p, q, way), 2) for p, q in zip(a.box, b.box, strict=True))
    box = replace(nearest, score=round(_mix(a.score, b.score, shift), 6), box=(x1, y1, x2, y2))
    if a.keypoints and b.keypoints and np.shape(a.keypoints) == np.shape(b.keypoints):
        points = np.add(a.keypoints, np.subtract(b.keypoints, a.keypoints) * way)
        points[:, :2] = points[:, :2].round(2)
        box = replace(box, keypoints=points.round(6).tolist())
    if nearest.polygons:
        outlines = [_within(points, nearest) * (x2 - x1, y2 - y1) for points in nearest.polygons]
        box = replace(box, polygons=[np.add(o, (x1, y1)).round(2).tolist() for o in outlines])
    return box


def _within(points: list[list[float]], box: Box) -> np.ndarray:
    """The points as fractions of the box."""
    x1, y1, x2, y2 = box.box
    places = np.reshape([point[:2] for point in points], (-1, 2))
    return np.asarray((places - (x1, y1)) / ((x2 - x1) or 1, (y2 - y1) or 1))


def _is_rigid(a: Box, b: Box) -> bool:
    """Whether the pose, and the middle of the outlines, sit in the two boxes alike."""
    first, last = (
        np.vstack(
            [
                _within(box.keypoints or [], box),
                *(_within(points, box).mean(0) for points in box.polygons or () if points),
            ]
        )
        for box in (a, b)
    )
    return first.shape == last.shape and bool((abs(first - last) < RIGID).all())


def _blended_labels(first: list[Label], last: list[Label], shift: float) -> list[Label]:
    """The nearer end's labels. The scores of those that both ends have are blended."""
    near, far, share = (first, last, shift) if shift < 0.5 else (last, first, 1 - shift)
    scores = {label.label: label.score for label in reversed(far)}
    blended = [
        Label(one.label, float(f"{_mix(one.score, scores.get(one.label, one.score), share):.6g}"))
        for one in near
    ]
    return sorted(blended, key=lambda label: -label.score)


def _blended_embedding(first: list[float], last: list[float], shift: float) -> list[float]:
    """A blend whose length is blended too, so that a unit vector stays one."""
    if first == last:
        return first
    ends = np.array([first, last], float)
    blend = ends[0] + (ends[1] - ends[0]) * shift
    length = _mix(float(np.linalg.norm(ends[0])), float(np.linalg.norm(ends[1])), shift)
    numbers: list[float] = (blend * length / (np.linalg.norm(blend) or 1)).round(7).tolist()
    return numbers
