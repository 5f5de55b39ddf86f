"""Ultralytics' YOLOv8, YOLO11 and YOLO26, for boxes, masks or poses."""

from __future__ import annotations

import math

from ....media.geometry import Size
from .base import (
    Arrays,
    Candidates,
    Family,
    Shapes,
    are_fractions,
    best_class,
    corners,
    is_cell_count,
    mixed_masks,
    reaching,
    shapes_of,
    table_and_prototypes,
)

_MOST_BOXES = 300


class Ultralytics(Family):
    """An export is raw or end to end, and the shape of its table says which.

    A raw table has a column for each cell: a box by its centre and sides, and a score for each
    class. An end-to-end table has a row for each object: its corners, its score and its class. In
    both, the weights of a mask or the points of a pose come last.
    """

    gives = "[B, 4 + classes, cells], or [B, objects, 6] if it is end to end"
    threshold = 0.25
    most_boxes = _MOST_BOXES

    def fits(self, shapes: Shapes, size: Size) -> bool:
        rows, columns, _ = table_and_prototypes(shapes)
        count = self.count_classes(shapes)
        # An end-to-end table with columns that the config does not explain is not a raw one.
        unexplained = rows == _MOST_BOXES > columns
        return count is None or (count > 0 and not unexplained)

    def resembles(self, arrays: Arrays, size: Size) -> bool:
        rows, columns, _ = table_and_prototypes(shapes_of(arrays))
        if is_cell_count(columns, size):
            return rows > 4
        table = min(arrays.values(), key=lambda array: array.ndim)
        return rows == _MOST_BOXES and columns >= 6 and not are_fractions(table[:, :4])

    def count_classes(self, shapes: Shapes) -> int | None:
        rows, columns, prototypes = table_and_prototypes(shapes)
        last = prototypes + math.prod(self.config.keypoints or (0,))
        return None if columns == 6 + last else rows - 4 - last

    def decode(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        table, *prototypes = sorted(arrays.values(), key=lambda array: array.ndim)
        count = self.count_classes(shapes_of(arrays))
        if count is None:
            found = table[reaching(table[:, 4], threshold)]
            found = found[found[:, 4] > 0]  # rows of zeros fill up the table
            boxes, last = found[:, :4], found[:, 6:]
            best = {"scores": found[:, 4], "classes": found[:, 5].astype(int)}
        else:
            found = table[:, reaching(table[4 : 4 + count].max(axis=0), threshold)].T
            boxes, last = corners(found), found[:, 4 + count :]
            best = best_class(found[:, 4 : 4 + count])
        pose = self.config.keypoints
        weights = sum(map(len, prototypes))
        return Candidates(
            boxes=boxes,
            **best,
            keypoints=last[:, weights:].reshape(len(last), *pose) if pose else None,
            mask=mixed_masks(last[:, :weights], prototypes[0]) if prototypes else None,
            final=count is None,
        )
