"""YOLOX, as its own export script writes it."""

from __future__ import annotations

import functools

import numpy as np

from ....media.geometry import Size
from .base import (
    STRIDES,
    Array,
    Arrays,
    Candidates,
    Family,
    Shapes,
    best_class,
    best_with_objectness,
    corners,
    count_cells,
    has_no_objectness,
)


class YoloX(Family):
    """One row for each cell of its grids. A box is usually given relative to its cell."""

    gives = "[B, cells, 5 + classes], with a row for each cell at strides 8, 16 and 32"
    threshold = 0.3

    def fits(self, shapes: Shapes, size: Size) -> bool:
        if [len(shape) for shape in shapes.values()] != [2]:
            return False
        [(rows, columns)] = shapes.values()
        return columns > 5 and _cells(size, rows) is not None

    def resembles(self, arrays: Arrays, size: Size) -> bool:
        return super().resembles(arrays, size) and not has_no_objectness(*arrays.values())

    def count_classes(self, shapes: Shapes) -> int:
        return next(iter(shapes.values()))[1] - 5

    def decode(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        [table] = arrays.values()
        rows, chances = best_with_objectness(table, table.shape[1] - 5, threshold)
        boxes = table[rows, :4]
        # With --decode_in_inference the shape is the same. The centres are then in pixels, and
        # average half the width. Otherwise they are offsets within a cell or two.
        if table[:, 0].mean() < size[1] / 4:
            grid = _cells(size, len(table))
            assert grid is not None
            places, strides = grid[rows, :2], grid[rows, 2:]
            boxes = np.hstack([boxes[:, :2] + places, np.exp(boxes[:, 2:])]) * strides
        return Candidates(boxes=corners(boxes), **best_class(chances))


@functools.lru_cache(maxsize=64)
def _cells(size: Size, count: int) -> Array | None:
    """The column, row and stride of each cell, or None if no set of grids has `count` cells."""
    for strides in STRIDES:
        if count_cells(size, strides) == count:
            cells = [
                (column, row, stride)
                for stride in strides
                for row in range(-(-size[0] // stride))
                for column in range(-(-size[1] // stride))
            ]
            return np.array(cells, np.float32)
    return None
