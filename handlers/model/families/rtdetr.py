"""RT-DETR, as Ultralytics exports it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....media.geometry import Size
from .base import (
    Arrays,
    Candidates,
    Family,
    Shapes,
    are_fractions,
    best_class,
    corners,
    in_pixels,
    reaching,
)


class RtDetr(Family):
    """One row for each query, which starts with a box's centre and sides as fractions.

    A score for each class follows or, in later releases, one score and its class.
    """

    gives = "[B, queries, 4 + classes] or [B, queries, 6], with boxes as fractions"
    threshold = 0.25
    most_boxes = 300

    def fits(self, shapes: Shapes, size: Size) -> bool:
        return len(shapes) == 1 and all(len(each) == 2 and each[1] > 4 for each in shapes.values())

    def resembles(self, arrays: Arrays, size: Size) -> bool:
        if not super().resembles(arrays, size):
            return False
        [table] = arrays.values()
        return are_fractions(table[:, :4]) and table[:, 4:].min() >= 0

    def count_classes(self, shapes: Shapes) -> int | None:
        [(_, columns)] = shapes.values()
        return None if columns == 6 else columns - 4

    def decode(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        [table] = arrays.values()
        # With two classes both forms have six columns. A column of scores is never all whole.
        if table.shape[1] == 6 and not np.any(table[:, 5] % 1):
            found = table[reaching(table[:, 4], threshold)]
            best: dict[str, Any] = {"scores": found[:, 4], "classes": found[:, 5].astype(int)}
        else:
            found = table[reaching(table[:, 4:].max(axis=1), threshold)]
            best = best_class(found[:, 4:])
        return Candidates(boxes=in_pixels(corners(found), size), **best)
