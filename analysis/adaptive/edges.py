"""How close a box comes to a line or a zone's edge, where an estimate could change an event."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from ...wire import Options
from ...wire.results import Box, Rectangle

# A moving box's true way may lie this share of its size beside the straight one.
STRAY = 0.1
# Noise shifts a box's score this many times as much as its place, in shares of its size.
STEADIER = 5


class Edges:
    """The lines and the zones' outlines of one request."""

    def __init__(self, options: Options) -> None:
        self._lines, self._zones = (
            [np.array(points, np.float32).reshape(-1, 2) for points in (shapes or {}).values()]
            for shapes in (options.lines, options.zones)
        )
        self._down = 1 if options.anchor == "bottom" else 0.5

    def is_near(self, first: Box, last: Box, region: Rectangle) -> bool:
        """Whether the anchor may touch one on its way from the box `first` to the box `last`."""
        start, end = self._anchor(first), self._anchor(last)
        reach = float(np.linalg.norm(end - start)) / 2 + STRAY * _size(first)
        outlines, middle = self._lines + self._zones, (start + end) / 2
        return any(abs(_depth(outline, middle, region)) <= reach for outline in outlines)

    def margins(self, first: Box, last: Box, region: Rectangle) -> list[tuple[float, float]]:
        """How far each box is inside each zone, on the scale of a score's lead over a threshold."""

        def margin(zone: NDArray[np.float32], box: Box) -> float:
            return STEADIER * _depth(zone, self._anchor(box), region) / _size(box)

        return [(margin(zone, first), margin(zone, last)) for zone in self._zones]

    def _anchor(self, box: Box) -> NDArray[np.float64]:
        x1, y1, x2, y2 = box.box
        return np.array([(x1 + x2) / 2, y1 + (y2 - y1) * self._down])


def _size(box: Box) -> float:
    x1, y1, x2, y2 = box.box
    return max(x2 - x1, y2 - y1, 1)


def _depth(outline: NDArray[np.float32], point: NDArray[np.float64], region: Rectangle) -> float:
    """How many pixels `point` is inside an outline in fractions of the frame. Negative outside."""
    frame = np.array([max(region[::2]), max(region[1::2])], np.float32)
    return cv2.pointPolygonTest(outline * frame, point.tolist(), measureDist=True)
