"""What `postprocess` is told about the input that an output belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...media.geometry import Size, map_box
from ...wire import Options
from ...wire.results import Rectangle


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """One frame or clip, as it went into the model. For a clip, this describes its first frame.

    Attributes:
        index: The frame's number in its source.
        time: Its time in seconds, or None for an image that has none.
        size: The height and width of the model's input.
        region: The part of the source frame that the input shows, as x1, y1, x2, y2. With
            padding, it reaches past the frame.
        options: The request's options, with the archive's defaults filled in.
        bounds: The part of the source frame that was there to be seen. Boxes end at its edges.
    """

    index: int
    time: float | None
    size: Size
    region: Rectangle
    options: Options
    bounds: Rectangle | None = None

    def to_source(self, box: Sequence[float]) -> list[float]:
        """Map a box back to pixels of the upright source frame.

        Args:
            box: x1, y1, x2, y2 in pixels of the model's input.
        """
        height, width = self.size
        x1, y1, x2, y2 = (min(max(float(v), 0), (width, height)[i % 2]) for i, v in enumerate(box))
        x1, y1, x2, y2 = map_box((x1, y1, x2, y2), self.size, self.region)
        corners = [min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)]
        if self.bounds:
            edges = [sorted(self.bounds[axis::2]) for axis in (0, 1, 0, 1)]
            corners = [min(max(v, lo), hi) for v, (lo, hi) in zip(corners, edges, strict=True)]
        return [round(float(v), 2) for v in corners]

    def points_to_source(self, points: ArrayLike) -> list[list[float]]:
        """Map points, such as those of a pose or an outline, back to pixels of the source frame.

        Args:
            points: Pairs x, y in pixels of the model's input.
        """
        sides = self.size[::-1]
        near, far = np.reshape(self.region, (2, 2))
        inside = np.asarray(points, np.float64).reshape(-1, 2).clip(0, sides)
        mapped = near + inside * (far - near) / sides
        if self.bounds:
            mapped = mapped.clip(*np.sort(np.reshape(self.bounds, (2, 2)), axis=0))
        placed: list[list[float]] = mapped.round(2).tolist()
        return placed
