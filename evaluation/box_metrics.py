"""How well found boxes fit the true ones: COCO's mAP from pycocotools, and the best F1."""

from __future__ import annotations

import io
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from .formats.records import TrueBox

# COCO's mAP looks at this many boxes of each class in each image.
MOST_BOXES = 100
_SUMMARY = ("map", "map50", "map75", "map_small", "map_medium", "map_large")

# A box's class, its score, and its corners.
FoundBox = tuple[str, float, Sequence[float]]
Figures = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ScoredImage:
    """The true and the found boxes of one image, in pixels and by the same class names."""

    true: Sequence[TrueBox]
    found: Sequence[FoundBox]


def measure(
    images: Sequence[ScoredImage], classes: Sequence[str], least_score: float
) -> tuple[Figures, dict[str, Figures]]:
    """The figures of all classes together, and of each. No box under `least_score` was kept."""
    numbers = {name: number for number, name in enumerate(classes)}
    true, found = [], []
    for number, image in enumerate(images):
        for each in image.true:
            fields = _annotation(number, numbers[each.label], each.box)
            true.append(fields | {"iscrowd": each.is_crowd, "area": each.area or fields["area"]})
        for label, score, box in image.found:
            found.append(_annotation(number, numbers[label], box) | {"score": score})
    with redirect_stdout(io.StringIO()):
        run = COCOeval(*(_coco(each, len(images), len(classes)) for each in (true, found)), "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()

    # Each image's matches for each class, over objects of all sizes.
    matches = defaultdict[int, list[Any]](list)
    for each in run.evalImgs:
        if each and each["aRng"] == run.params.areaRng[0]:
            matches[each["category_id"]].append(each)
    by_class = {}
    for name, number in numbers.items():
        # By overlap from 0.5 to 0.95, and by recall. It is -1 for a class with no objects.
        precision = run.eval["precision"][:, :, number, 0, -1]
        means = {"map": _known(precision.mean()), "map50": _known(precision[0].mean())}
        by_class[name] = means | _best_f1(matches[number], least_score)
    whole = dict(zip(_SUMMARY, map(_known, run.stats), strict=False))
    return whole | _best_f1([m for own in matches.values() for m in own], least_score), by_class


def _annotation(image: int, category: int, box: Sequence[float]) -> dict[str, Any]:
    x, y, width, height = box[0], box[1], box[2] - box[0], box[3] - box[1]
    place = {"bbox": [x, y, width, height], "area": width * height}
    return {"image_id": image, "category_id": category, **place}


def _coco(annotations: Iterable[dict[str, Any]], images: int, classes: int) -> Any:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(images)],
        "categories": [{"id": number} for number in range(classes)],
        # pycocotools takes a match with the id 0 for none.
        "annotations": [each | {"id": number} for number, each in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


def _known(value: float) -> float | None:
    return None if value < 0 else float(value)


def _best_f1(matches: Sequence[Any], least_score: float) -> Figures:
    """The threshold with the best F1, where a box is right if it overlaps its object by half."""
    objects = sum(int(np.sum(each["gtIgnore"] == 0)) for each in matches)
    boxes = [
        (score, match > 0)
        for each in matches
        for score, match, is_in_crowd in zip(
            each["dtScores"], each["dtMatches"][0], each["dtIgnore"][0], strict=True
        )
        if not is_in_crowd
    ]
    if not any(is_right for _, is_right in boxes):
        share = 0.0 if objects else None
        return {
            "objects": objects,
            "threshold": None,
            "f1": share,
            "precision": None,
            "recall": share,
        }
    scores, is_right = np.array(sorted(boxes, reverse=True)).T
    right, given = np.cumsum(is_right), np.arange(1, len(scores) + 1)
    below = np.append(scores[1:], -1)
    # No threshold can part boxes of one score.
    f1 = np.where(scores > below, 2 * right / (given + objects), 0)
    best = int(f1.argmax())
    return {
        "objects": objects,
        "threshold": _round_between(max(float(below[best]), least_score), float(scores[best])),
        "f1": float(f1[best]),
        "precision": float(right[best] / given[best]),
        "recall": float(right[best] / objects),
    }


def _round_between(low: float, high: float) -> float:
    """A short number between two scores, so that the rounding of scores cannot cross it."""
    middles = (round((low + high) / 2, digits) for digits in range(1, 10))
    return next((each for each in middles if low < each < high), math.floor(high * 1e9) / 1e9)
