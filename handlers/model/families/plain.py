"""Detectors of no family, whose boxes, scores and classes are outputs of their own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from ....media.geometry import Size
from .base import Arrays, Candidates, Family, Shapes, best_class, corners, in_pixels, reaching

T = TypeVar("T")


class Plain(Family):
    """The outputs are found by their names, or else by their order."""

    gives = "boxes [B, N, 4], scores [B, N] and labels [B, N], or boxes and scores [B, N, classes]"

    def fits(self, shapes: Shapes, size: Size) -> bool:
        parts = in_order(shapes)
        return len(parts) in (2, 3) and len(parts[0]) == 2 and parts[0][1] == 4

    def count_classes(self, shapes: Shapes) -> int | None:
        return None

    def decode(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        boxes, scores, *given = in_order(arrays)
        if given:
            rows = reaching(scores, threshold)
            best: dict[str, Any] = {
                "scores": scores.ravel()[rows],
                "classes": given[0].ravel()[rows].astype(int),
            }
        else:
            each = scores.reshape(len(boxes), -1 if len(boxes) else 1)
            rows = reaching(each.max(axis=1), threshold)
            best = best_class(each[rows])
        boxes = boxes[rows]
        if self.config.box_format.startswith("cxcywh"):
            boxes = corners(boxes)
        if self.config.box_format.endswith("fraction"):
            boxes = in_pixels(boxes, size)
        return Candidates(boxes=boxes, **best)


def in_order(outputs: Mapping[str, T]) -> list[T]:
    if {"boxes", "scores"} <= outputs.keys():
        return [outputs[name] for name in ("boxes", "scores", "labels") if name in outputs]
    return list(outputs.values())
