"""The task that gives boxes, with a mask or a pose for each if the model has them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import cv2
import numpy as np
from torch import Tensor

from ....analysis.agreement import box_overlaps
from ....media.geometry import Size
from ....wire import Options
from ...config import ModelConfig
from ...runtimes import Outputs
from ...runtimes.comparison import agree
from ..classes import chosen_classes
from ..families import Family, Plain, family_of
from ..families.base import Array, Arrays, Candidates, shapes_of
from ..families.comparing import LEAST_SCORE, same_objects
from ..outlines import trace
from ..sample import Sample
from .base import Fields, Task, short_score


class Detect(Task):
    """A model that finds objects, and gives a box, a score and a class for each.

    Its family reads the model's output. This class does what is the same for all families: it
    drops overlapping boxes, applies the request's options and maps the rest back to the source.
    """

    takes = ("frames",)
    reads = ("top_k", "threshold", "classes")
    gives = ("boxes",)

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self._family, self._plain = family_of(config), Plain(config)

    def check_options(self, options: Options) -> None:
        chosen_classes(options.classes, self.config.labels)

    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        options = sample.options
        found = self._read(outputs, sample.size, self.threshold(options))
        best = self._best(found)
        if chosen := chosen_classes(options.classes, self.config.labels):
            best = best[np.isin(found.classes[best], chosen)]
        count = min(options.top_k or self._family.most_boxes or len(best), len(best))
        return {"boxes": list(islice(self._boxes(found, best, sample), count))}

    def threshold(self, options: Options) -> float:
        return self._family.threshold if options.threshold is None else options.threshold

    def leads(self, outputs: Outputs, size: Size, threshold: float) -> tuple[Array, Array]:
        """The score of each object in one frame, and how far that is ahead of any other label's."""
        found = self._read(outputs, size, threshold)
        best = self._best(found)
        rivals = np.zeros(len(best))
        if found.chances is not None and found.chances.shape[1] > 1:
            rivals = np.partition(found.chances[best], -2)[:, -2]
        if self.config.nms_across_classes and self.config.nms and len(best) < len(found.scores):
            # A box of another class that was dropped for this one could as well have won.
            is_rival = box_overlaps(found.boxes[best], found.boxes) > self.config.nms
            is_rival &= found.classes[best, None] != found.classes
            rivals = np.maximum(rivals, (found.scores * is_rival).max(axis=1))
        return found.scores[best], found.scores[best] - rivals

    def same_answers(
        self, batch: Tensor, expected: Outputs, found: Outputs, tolerance: float
    ) -> bool:
        """The objects are compared, because a detector may swap rows that nearly tie."""
        rows = {each.shape[:1] for run in (expected, found) for each in run.values()}
        if len(expected) != len(found) or rows != {batch.shape[:1]}:
            return super().same_answers(batch, expected, found, tolerance)
        size = self.config.size_of(batch.shape)
        for place in range(len(batch)):
            # An export's outputs have the original's order, but may have other names.
            a, b = (
                {name: each[place] for name, each in zip(expected, run.values(), strict=True)}
                for run in (expected, found)
            )
            if not self._same_frame(a, b, size, tolerance):
                return False
        return True

    def _same_frame(self, a: Outputs, b: Outputs, size: Size, tolerance: float) -> bool:
        family, runs = self._family_for(a), [as_arrays(a), as_arrays(b)]
        # Only a custom handler can read outputs that do not fit, and NaN is no answer.
        with suppress(ValueError, IndexError):
            if all(family.fits(shapes_of(run), size) for run in runs):
                first, second = (family.decode(run, size, LEAST_SCORE) for run in runs)
                if len(first.scores):
                    return same_objects(first, second, size, tolerance)
        a, b = ({name: each[None] for name, each in run.items()} for run in (a, b))
        return agree(a, b, tolerance)

    def _read(self, outputs: Outputs, size: Size, threshold: float) -> Candidates:
        return self._family_for(outputs).read(as_arrays(outputs), size, threshold)

    def _family_for(self, outputs: Outputs) -> Family:
        """A custom `inference` may have done the family's work already."""
        shapes = {name: tuple(tensor.shape) for name, tensor in outputs.items()}
        is_own = isinstance(self._family, Plain) and self._family.fits(shapes, (0, 0))
        return self._plain if {"boxes", "scores"} <= outputs.keys() and not is_own else self._family

    def _best(self, found: Candidates) -> Array:
        """The rows that stand for an object each, best first."""
        best = np.argsort(-found.scores, kind="stable")
        if self.config.nms is not None and not found.final and len(best) > 1:
            return self._suppress(found, best, self.config.nms)
        return best

    def _suppress(self, found: Candidates, best: Array, overlap: float) -> Array:
        """Non-maximum suppression: the rows of `best` that overlap no better box too much."""
        boxes = found.boxes[best].astype(np.float64)
        # OpenCV keeps classes apart by moving their boxes, and expects no corner below 0.
        rectangles = np.hstack([boxes[:, :2] - boxes.min(), boxes[:, 2:] - boxes[:, :2]])
        classes = found.classes[best].astype(np.int32) * (not self.config.nms_across_classes)
        ranks = np.arange(len(best), 0, -1, dtype=np.float32)  # it would drop a score of 0
        kept = cv2.dnn.NMSBoxesBatched(rectangles, ranks, classes, 0, overlap)  # type: ignore[arg-type]
        return np.asarray(best[np.asarray(kept, int)])

    def _boxes(self, found: Candidates, best: Array, sample: Sample) -> Iterator[Fields]:
        for row in best.tolist():
            corners = found.boxes[row].tolist()
            x1, y1, x2, y2 = box = sample.to_source(corners)
            if self.config.letterbox != "none" and (x1 == x2 or y1 == y2):
                continue  # it lies wholly in the padding
            fields: Fields = {
                "label": self.name_of(int(found.classes[row])),
                "score": short_score(float(found.scores[row])),
                "box": box,
            }
            if found.keypoints is not None and len(found.keypoints[row]):
                fields["keypoints"] = _pose(found.keypoints[row], sample)
            if found.mask is not None:
                outlines = trace(found.mask(row), corners, sample.size)
                if not outlines:  # Ultralytics, too, drops an object whose mask is empty
                    continue
                fields["polygons"] = [sample.points_to_source(points) for points in outlines]
            yield fields


def as_arrays(outputs: Outputs) -> Arrays:
    return {name: tensor.detach().float().cpu().numpy() for name, tensor in outputs.items()}


def _pose(points: Array, sample: Sample) -> list[list[float]]:
    """Each point as x, y, score. A model that gives no scores is taken to be sure."""
    scores = points[:, 2].tolist() if points.shape[1] == 3 else [1.0] * len(points)
    places = sample.points_to_source(points[:, :2])
    return [[x, y, short_score(score)] for (x, y), score in zip(places, scores, strict=True)]
