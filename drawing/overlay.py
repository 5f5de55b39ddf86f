"""Drawing one source's answers on its frames."""

from __future__ import annotations

from collections import Counter, deque

import numpy as np

from ..analysis.stage import moment
from ..wire import Box, Result
from ..wire.batch import Pixels
from ..wire.display import counted, headline
from ..wire.shapes import Shapes
from .canvas import Canvas, Points
from .colours import WHITE, Colour, label_colour, track_colour
from .text import shortened

_TRAIL_SECONDS = 3.0
_TRAIL_POINTS = 100
_LONGEST_LABEL = 40
_SEEN = 0.5  # a keypoint that scores less is hidden, and the model has only guessed its place
_OPPOSITES = (("up", "down"), ("left", "right"))
# The limbs that join COCO's 17 keypoints: the head, then the arms, the trunk and the legs.
_SKELETON = (
    (0, 1), (0, 2), (1, 3), (2, 4), (5, 7), (7, 9), (6, 8), (8, 10),
    (5, 6), (5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16),
)  # fmt: skip


class Overlay:
    """Draws labels, boxes, masks, poses, ids, trails, lines, zones and their running counts.

    Make one for each source, and give it the results in order. It keeps only the counts and the
    last seconds of each trail, so its memory stays flat.

    Args:
        lines: The `lines` option, as `Options` holds it.
        zones: The `zones` option, as `Options` holds it.
    """

    def __init__(self, lines: Shapes | None = None, zones: Shapes | None = None) -> None:
        kinds = (("zone", zones or {}), ("line", lines or {}))
        self._shapes = {(kind, name): named[name] for kind, named in kinds for name in named}
        self._counts = {shape: Counter[str]() for shape in self._shapes}
        self._trails: dict[int, deque[tuple[float, float, float]]] = {}
        self._latest: object = None

    def update(self, result: Result) -> None:
        """Take in a result whose frame is not drawn, so that its events are counted too."""
        key = (result.index, result.time, result.events)
        if key == self._latest:  # one result may be drawn on several frames
            return
        self._latest = key
        for event in result.events:
            kind = "line" if event["type"] == "cross" else "zone"
            if (shape := (kind, str(event.get(kind)))) in self._counts:
                self._counts[shape][str(event.get("direction", event["type"]))] += 1
        now = moment(result)
        for box in result.boxes or ():
            if box.id is not None:
                x1, y1, x2, y2 = box.box
                trail = self._trails.setdefault(box.id, deque(maxlen=_TRAIL_POINTS))
                trail.append((now, (x1 + x2) / 2, (y1 + y2) / 2))
        for number, trail in list(self._trails.items()):
            while trail and not 0 <= now - trail[0][0] <= _TRAIL_SECONDS:
                trail.popleft()
            if not trail:
                del self._trails[number]

    def draw(self, pixels: Pixels, result: Result, size: tuple[int, int]) -> Pixels:
        """A copy of a frame with its answer drawn on it.

        Args:
            pixels: The frame as RGB, at its own size or scaled.
            result: Its answer. The same result may be given for several frames in a row.
            size: The height and width of the source frame, in whose pixels the boxes are.
        """
        self.update(result)
        canvas = Canvas(pixels)
        shapes = {shape: canvas.place(points) for shape, points in self._shapes.items()}
        for (kind, _), points in shapes.items():
            if kind == "zone":
                canvas.shade([points], WHITE, 0.15)
            canvas.stroke([points], WHITE, closed=kind == "zone")
        boxes = result.boxes or []
        for box in reversed(boxes):  # the best box ends up on top
            self._draw_box(canvas, box, size)

        # Text goes over all shapes. What matters most comes first, since room may run out.
        lines = [_scored(top.label, top.score) for top in (result.labels or [])[:3]]
        canvas.caption(lines or ([] if result.boxes is not None else [headline(result)[:200]]))
        for (kind, name), points in shapes.items():
            text = f"{shortened(name, _LONGEST_LABEL)}: {self._count(kind, name, points)}"
            canvas.tag(text, points[[np.lexsort(points.T)[0]]], WHITE)
        for box in boxes:
            named = box.labels[0] if box.labels else box
            number = "" if box.id is None else f"#{box.id} "
            corners, colour = canvas.place(box.box, size), _colour(box)
            speed = box.extra.get("speed_kmh")
            speed = f" {speed:.0f} km/h" if isinstance(speed, int | float) else ""
            whole = number + _scored(named.label, named.score) + speed
            for text in filter(None, (whole, number.strip() + speed, number.strip())):
                if canvas.tag(text, corners, colour):
                    break
        return canvas.pixels

    def _count(self, kind: str, name: str, points: Points) -> str:
        counts = self._counts[kind, name]
        if kind == "zone":
            visits = counted(counts["enter"], "visit")
            return f"{max(0, counts['enter'] - counts['leave'])} inside, {visits}"
        across, down = abs(points[1] - points[0])
        named = (pair for pair in _OPPOSITES if counts.keys() & pair)
        pair = next(named, _OPPOSITES[int(across <= down)])
        return ", ".join(f"{counts[direction]} {direction}" for direction in pair)

    def _draw_box(self, canvas: Canvas, box: Box, size: tuple[int, int]) -> None:
        colour = _colour(box)
        if outlines := [canvas.place(points, size) for points in box.polygons or () if points]:
            canvas.shade(outlines, colour, 0.4)
            canvas.stroke(outlines, colour, closed=True)
        x1, y1, x2, y2 = box.box
        canvas.stroke([canvas.place([x1, y1, x2, y1, x2, y2, x1, y2], size)], colour, closed=True)
        if box.id in self._trails:
            trail = canvas.place([place[1:] for place in self._trails[box.id]], size)
            canvas.stroke([trail], colour)
            canvas.dot(trail[-1], colour)
        if box.keypoints:
            points = canvas.place([point[:2] for point in box.keypoints], size)
            seen = [len(point) < 3 or point[2] >= _SEEN for point in box.keypoints]
            if len(points) == 17:
                canvas.stroke([points[[a, b]] for a, b in _SKELETON if seen[a] and seen[b]], colour)
            for point in points[seen]:
                canvas.dot(point, WHITE)


def _colour(box: Box) -> Colour:
    return label_colour(box.label) if box.id is None else track_colour(box.id)


def _scored(label: object, score: float) -> str:
    return f"{shortened(str(label), _LONGEST_LABEL)} {score:.0%}"
