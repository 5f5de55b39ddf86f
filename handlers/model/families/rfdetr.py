"""RF-DETR, as its own `export` writes it, for boxes or for masks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ....media.geometry import Size
from .base import Arrays, Candidates, Family, Shapes, corners, in_pixels, reaching

T = TypeVar("T")


class RfDetr(Family):
    """One row for each query: a box as fractions, a logit for each class, and perhaps a mask."""

    gives = "dets [B, queries, 4] and labels [B, queries, classes]"
    most_boxes = 300

    def fits(self, shapes: Shapes, size: Size) -> bool:
        parts = _in_order(shapes)
        if [len(shape) for shape in parts] not in ([2, 2], [2, 2, 3]):
            return False
        return parts[0][1] == 4 and len({shape[0] for shape in parts}) == 1

    def resembles(self, shapes: Shapes, size: Size) -> bool:
        return {"dets", "labels"} <= shapes.keys() and self.fits(shapes, size)

    def count_classes(self, shapes: Shapes) -> int:
        return _in_order(shapes)[1][1]

    def decode(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        boxes, logits, *masks = _in_order(arrays)
        with np.errstate(over="ignore"):
            scores = 1 / (1 + np.exp(-logits.ravel()))
        # Each class has a sigmoid of its own, so one query may give a box for each of several.
        places = reaching(scores, threshold)
        queries, classes = np.divmod(places, logits.shape[1])
        return Candidates(
            boxes=in_pixels(corners(boxes[queries]), size),
            scores=scores[places],
            classes=classes,
            mask=(lambda row: masks[0][queries[row]]) if masks else None,
        )


def _in_order(outputs: Mapping[str, T]) -> list[T]:
    """The boxes, the logits and any masks. Outputs with other names keep their order."""
    ranks = {"dets": 0, "pred_boxes": 0, "labels": 1, "pred_logits": 1}
    return [outputs[name] for name in sorted(outputs, key=lambda name: ranks.get(name, 2))]
