"""RF-DETR, as its own `export` writes it, for boxes, masks or poses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ....media.geometry import Size
from ...config.presets import NO_CLASS
from .base import Array, Arrays, Candidates, Family, Shapes, corners, in_pixels, reaching, shapes_of

T = TypeVar("T")

_MOST_BOXES = 300
# A point has at most this many values, and a row of a mask has more.
_POINT_VALUES = 8


class RfDetr(Family):
    """One row for each query: a box as fractions, a logit for each class, and a mask or a pose.

    Poses are [queries, classes * points, values], with as many places for each class as the largest
    pose needs. A point's values start with x and y as fractions and the logit of its score.
    """

    gives = "dets [B, queries, 4] and labels [B, queries, classes]"
    most_boxes = _MOST_BOXES

    def fits(self, shapes: Shapes, size: Size) -> bool:
        if not _is_laid_out(shapes):
            return False
        counts = self.config.keypoints_per_class
        places = [shape[1] for shape in _in_order(shapes)[2:] if shape[2] <= _POINT_VALUES]
        return places == ([len(counts) * max(counts)] if counts else [])

    def resembles(self, arrays: Arrays, size: Size) -> bool:
        return {"dets", "labels"} <= arrays.keys() and _is_laid_out(shapes_of(arrays))

    def count_classes(self, shapes: Shapes) -> int:
        return _in_order(shapes)[1][1]

    def decode(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        boxes, logits, *more = _in_order(arrays)
        scores, counts = _sigmoid(logits), self.config.keypoints_per_class
        spare = [n for n, label in enumerate(self.config.labels or ()) if label == NO_CLASS]
        scores[:, [number for number in spare if number < scores.shape[1]]] = -1
        # Each class has a sigmoid of its own, so one query may give a box for each of several.
        places = reaching(scores, 0 if counts else threshold)
        scores = scores.ravel()
        poses = None
        if counts:
            # A pose may raise its score as well as lower it, so the threshold comes afterwards.
            places = places[np.argsort(-scores[places], kind="stable")[:_MOST_BOXES]]
            grid = more[0].reshape(len(boxes), len(counts), max(counts), -1)
            queries, classes = np.divmod(places, logits.shape[1])
            for number, count in enumerate(counts):
                if self.config.trace_alpha and grid.shape[-1] >= 7:
                    own = classes == number
                    points = grid[queries[own], number, :count]
                    scores[places[own]] = self._fused(scores[places[own]], points)
            kept = reaching(scores[places], threshold)
            places = places[kept]
            poses = [
                _pose(grid[query, number, : counts[number]], size)
                if number < len(counts)
                else np.empty((0, 3))
                for query, number in zip(queries[kept], classes[kept], strict=True)
            ]
        queries, classes = np.divmod(places, logits.shape[1])
        return Candidates(
            boxes=in_pixels(corners(boxes[queries]), size),
            scores=scores[places],
            classes=classes,
            keypoints=poses,
            mask=(lambda row: more[0][queries[row]]) if more and not counts else None,
        )

    def _fused(self, scores: Array, points: Array) -> Array:
        """Scores as RF-DETR reports them for poses [N, K, values], lower where points are unsure.

        Values 4 to 6 are the Cholesky factor of a point's precision, with its diagonal as logs.
        """
        points = points.astype(np.float64)
        first, across, second = np.exp(points[..., 4]), points[..., 5], np.exp(points[..., 6])
        variances = (first**2 + across**2 + second**2) / (first * second) ** 2
        weights = np.maximum(_sigmoid(points[..., 2]), 1e-12)
        doubt = np.average(variances, axis=1, weights=weights) if points.shape[1] else 1
        odds = scores / doubt**self.config.trace_alpha
        return np.asarray(odds / (1 + odds))


def _pose(points: Array, size: Size) -> Array:
    return np.hstack([points[:, :2] * size[::-1], _sigmoid(points[:, 2:3])])


def _sigmoid(logits: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))


def _is_laid_out(shapes: Shapes) -> bool:
    parts = _in_order(shapes)
    if [len(shape) for shape in parts] not in ([2, 2], [2, 2, 3]):
        return False
    return parts[0][1] == 4 and len({shape[0] for shape in parts}) == 1


def _in_order(outputs: Mapping[str, T]) -> list[T]:
    """The boxes, the logits and any masks or poses. Outputs with other names keep their order."""
    ranks = {"dets": 0, "pred_boxes": 0, "labels": 1, "pred_logits": 1}
    return [outputs[name] for name in sorted(outputs, key=lambda name: ranks.get(name, 2))]
