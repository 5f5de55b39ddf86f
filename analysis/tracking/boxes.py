"""The geometry of many boxes at once. Each is a row of x1, y1, x2, y2."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Places = NDArray[np.intp]

# Boxes with different labels and this intersection over union are one object.
SAME_OBJECT = 0.6
# A box with this share of its area under a stronger one may be just a part of that object.
COVERED = 0.3
# An edge that is this many sizes from the frame's border, or less, is cut by it.
AT_BORDER = 0.05


def centres(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def sides(boxes: Floats) -> Floats:
    """The widths and heights. A side counts as at least one pixel."""
    return np.maximum(boxes[:, 2:] - boxes[:, :2], 1)


def sizes(boxes: Floats) -> Floats:
    """The square roots of the areas."""
    both = sides(boxes)
    return np.sqrt(both[:, 0] * both[:, 1])


def shared_areas(rows: Floats, columns: Floats) -> Floats:
    """The area that each pair of boxes has in common."""
    x1, y1, x2, y2 = rows.T[:, :, None]
    left, top, right, bottom = columns.T.copy()
    wide, tall = np.minimum(x2, right), np.minimum(y2, bottom)
    wide -= np.maximum(x1, left)
    tall -= np.maximum(y1, top)
    area: Floats = np.maximum(wide, 0, out=wide)
    area *= np.maximum(tall, 0, out=tall)
    return area


def cut_edges(boxes: Floats, frame: Floats) -> Flags:
    """Which edges lie on or beyond those of `frame`, so that the object may go on there."""
    return (boxes - frame) * [1, 1, -1, -1] <= AT_BORDER * sizes(boxes)[:, None]


def overlaps(boxes: Floats, labels: list[str]) -> tuple[Flags, Flags]:
    """For boxes in falling order of score: which double a stronger box, and which lie under one."""
    shared = shared_areas(boxes, boxes)
    area = shared.diagonal()
    # A double is covered too, so only these few pairs need a closer look.
    rows, columns = np.nonzero(shared > COVERED * area)
    doubles, covered = np.zeros((2, len(boxes)), bool)
    if len(rows) > len(boxes):  # each box covers itself
        stronger, weaker = rows[rows < columns], columns[rows < columns]
        both = shared[stronger, weaker]
        is_same = both > SAME_OBJECT * (area[stronger] + area[weaker] - both)
        covered[weaker] = True
        for first, second in zip(stronger[is_same], weaker[is_same], strict=True):
            doubles[second] |= labels[first] != labels[second]
    return doubles, covered
