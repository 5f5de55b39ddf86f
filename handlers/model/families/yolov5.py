"""YOLOv5, as export.py of its own repository writes it, for boxes or for masks."""

from __future__ import annotations

from ....media.geometry import Size
from .base import (
    STRIDES,
    Arrays,
    Candidates,
    Family,
    Shapes,
    best_class,
    best_with_objectness,
    corners,
    count_cells,
    mixed_masks,
    shapes_of,
    table_and_prototypes,
)

_ANCHORS = 3  # in each cell


class YoloV5(Family):
    """One row for each anchor: a box in pixels, an objectness, classes and any mask weights."""

    gives = "[B, anchors, 5 + classes]"
    threshold = 0.25
    most_boxes = 1000

    def fits(self, shapes: Shapes, size: Size) -> bool:
        return self.count_classes(shapes) > 0

    def resembles(self, arrays: Arrays, size: Size) -> bool:
        rows, _, _ = table_and_prototypes(shapes_of(arrays))
        usual = [_ANCHORS * count_cells(size, strides) for strides in STRIDES]
        return rows in usual and super().resembles(arrays, size)

    def count_classes(self, shapes: Shapes) -> int:
        _, columns, prototypes = table_and_prototypes(shapes)
        return columns - 5 - prototypes

    def decode(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        table, *prototypes = sorted(arrays.values(), key=lambda array: array.ndim)
        count = self.count_classes(shapes_of(arrays))
        rows, chances = best_with_objectness(table, count, threshold)
        return Candidates(
            boxes=corners(table[rows, :4]),
            **best_class(chances),
            mask=mixed_masks(table[rows, 5 + count :], prototypes[0]) if prototypes else None,
        )
