"""Getting a model's answers from any runtime, and comparing them with those in fp32."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from ..analysis.agreement import SAME_BOX, Agreement, pair_boxes
from ..handlers.model.close_calls import HOVER
from ..handlers.model.families import family_of
from ..handlers.model.hooks import Model
from ..handlers.model.sample import Sample
from ..handlers.pipeline.inputs.feeder import Input
from ..handlers.runtimes import Outputs, Runtime, named
from ..handlers.runtimes.comparison import agree
from ..packing.export import TOLERANCE
from ..wire import Result
from ..wire.results import Box

# How far a keypoint may move, as a share of its box's longer side.
_SAME_POINT = 0.1
# Masks are compared on a grid of this many cells each way, laid over the box.
_GRID = 64
# The key, in a result's `extra`, of the boxes that just miss the threshold.
FAINT = "faint boxes"


class Recording(Runtime):
    """A runtime that keeps each batch that passes through it, with its outputs.

    A custom `inference` may change both, so this is the only place where they can be seen.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.shape, self.dtype = runtime.shape, runtime.dtype
        self.batches: list[Tensor] = []
        self.outputs: list[Outputs] = []

    def run(self, batch: Tensor) -> Outputs:
        outputs = self._runtime(batch)
        self.batches.append(batch)
        self.outputs.append({name: tensor.clone() for name, tensor in outputs.items()})
        return outputs


def answer(model: Model, runtime: Runtime, inputs: Sequence[Input], chunk: int = 1) -> list[Result]:
    """The result for each input, through the model's own hooks, with `runtime` running it."""
    model.runtime, results = runtime, []
    for _, alike in groupby(inputs, lambda each: each.views[0].shape):
        while some := list(islice(alike, chunk)):
            with torch.no_grad():
                output = model.inference(torch.stack([each.views[0] for each in some]))
            for place, each in enumerate(some):
                row = {name: tensor[place] for name, tensor in named(output).items()}
                results.append(_result(model, row, isinstance(output, Tensor), each.sample))
    return results


def _result(model: Model, row: Outputs, is_bare: bool, sample: Sample) -> Result:
    def read(sample: Sample) -> Result:
        given = {name: tensor.clone() for name, tensor in row.items()}  # a hook may change them
        fields = model.postprocess(given["output"] if is_bare else given, sample)
        return Result.from_dict({"index": sample.index, **fields})

    result, threshold = read(sample), sample.options.threshold
    if result.boxes is None:
        return result
    threshold = family_of(model.config).threshold if threshold is None else threshold
    lower = replace(sample.options, threshold=max(threshold - HOVER, threshold / 2))
    more = read(replace(sample, options=lower)).boxes or []
    return replace(result, extra={FAINT: [box for box in more if box.score < threshold]})


def measure_of(results: Sequence[Result]) -> str:
    """What such results are compared by."""
    for field, measure in (("boxes", "box F1"), ("labels", "top label"), ("embedding", "cosine")):
        if any(getattr(result, field) is not None for result in results):
            return measure
    return "equal values"


def is_blank(results: Sequence[Result]) -> bool:
    """Whether nothing was found in any of them, so that any runtime would seem to agree."""
    found = any(result.boxes or result.labels for result in results)
    return measure_of(results) in ("box F1", "top label") and not found


def compare(expected: Sequence[Result], found: Sequence[Result]) -> float:
    """How far two runs over the same inputs agree, from 0 to 1."""
    pairs = list(zip(expected, found, strict=True))
    if measure_of(expected) == "equal values":
        return sum(_are_equal(a.extra, b.extra) for a, b in pairs) / len(pairs)
    if measure_of(expected) == "box F1":
        shared, counted = np.sum([_count_boxes(a, b) for a, b in pairs], axis=0)
        return float(shared / counted) if counted else 1.0
    total = Agreement()
    for a, b in pairs:
        total.add(a, b)
    return total.value


def _count_boxes(a: Result, b: Result) -> tuple[int, int]:
    """How many of two results' boxes are in both, and how many count at all.

    A box is in both only with its mask and its pose. One that hovers at the threshold is left out.
    """
    first, second = a.boxes or [], b.boxes or []
    pairs = dict(pair_boxes(first, second))
    counted = len(first) + len(second)
    for boxes, paired, other in ((first, pairs.keys(), b), (second, pairs.values(), a)):
        alone = [box for place, box in enumerate(boxes) if place not in paired]
        faint = other.extra.get(FAINT, [])
        counted -= sum(
            alone[i].score - faint[j].score <= HOVER for i, j in pair_boxes(alone, faint)
        )
    return 2 * sum(_same_shape(first[i], second[j]) for i, j in pairs.items()), counted


def _same_shape(a: Box, b: Box) -> bool:
    """Whether two boxes that are one finding have about the same mask and pose, if any."""
    corner, sides = np.array(a.box[:2]), np.maximum(np.subtract(a.box[2:], a.box[:2]), 1)
    points = np.reshape(a.keypoints or [], (-1, 3)), np.reshape(b.keypoints or [], (-1, 3))
    if points[0].shape != points[1].shape:
        return False
    moves = np.linalg.norm((points[0] - points[1])[points[0][:, 2] >= 0.5, :2], axis=1)
    if np.any(moves > _SAME_POINT * sides.max()):
        return False
    masks = np.zeros((2, _GRID, _GRID), np.uint8)
    for mask, box in zip(masks, (a, b), strict=True):
        for outline in box.polygons or ():
            cv2.fillPoly(mask, [((outline - corner) / sides * _GRID).astype(np.int32)], (1,))
    return bool(masks.all(axis=0).sum() >= SAME_BOX * masks.any(axis=0).sum())


def _are_equal(a: Any, b: Any) -> bool:
    """Fields whose meaning is unknown may differ only as much as two fp32 runtimes do."""
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_are_equal(a[name], b[name]) for name in a)
    try:
        first, second = np.asarray(a), np.asarray(b)
    except ValueError:  # lists of uneven lengths
        first = second = np.array([None])
    if first.dtype.kind == second.dtype.kind == "f" and first.shape == second.shape:
        return agree(named(torch.tensor(first)[None]), named(torch.tensor(second)[None]), TOLERANCE)
    if first.dtype == object and isinstance(a, list | tuple):
        return isinstance(b, list | tuple) and len(a) == len(b) and all(map(_are_equal, a, b))
    return bool(np.array_equal(first, second))
