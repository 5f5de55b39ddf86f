"""How far two answers for one frame agree: by box F1, by top label, or by cosine."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..wire.results import Box, Result
from .tracking.boxes import shared_areas

# Two boxes with one label and this intersection over union are the same finding.
SAME_BOX = 0.5


def agreement(a: Result, b: Result) -> float:
    """How far two results for the same frame agree, from 0 to 1.

    Detectors are compared by the F1 of their boxes, classifiers by their top label, and embedders
    by their cosine. Results with none of these fields agree if they are equal.

    Args:
        a: One result.
        b: The other. The order does not matter.
    """
    return Agreement().add(a, b)


class Agreement:
    """The agreement of two runs over many frames.

    Labels and cosines are averaged. Boxes are pooled into one F1, so that frames in which neither
    run found anything do not flatter it.

    Attributes:
        frames: How many pairs of results have been added.
    """

    def __init__(self) -> None:
        self.frames = 0
        self._shared = self._total = 0.0

    def add(self, a: Result, b: Result) -> float:
        """Count `a` and `b`, two results for one frame, and return their own agreement."""
        shared, total = _tally(a, b)
        self.frames += 1
        self._shared += shared
        self._total += total
        return shared / total if total else 1.0

    def add_mean(self, value: float, frames: int) -> None:
        """Count so many `frames` that were compared elsewhere, and agreed to `value`."""
        self.frames += frames
        self._shared += value * frames
        self._total += frames

    @property
    def value(self) -> float:
        """The agreement so far, from 0 to 1. It is 1 while there has been nothing to differ on."""
        return self._shared / self._total if self._total else 1.0


def pair_boxes(
    first: Sequence[Box], second: Sequence[Box], least: float = SAME_BOX, any_label: bool = False
) -> list[tuple[int, int]]:
    """The places of the boxes that are one finding in both lists, closest pair first.

    Args:
        first: Some boxes.
        second: Some more.
        least: The intersection over union that a pair needs, besides having one label.
        any_label: Let the labels of a pair differ.
    """
    if not first or not second:
        return []
    overlap = box_overlaps([box.box for box in first], [box.box for box in second])
    rows, columns = np.nonzero(overlap >= least)
    order = np.argsort(-overlap[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        is_alike = any_label or first[row].label == second[column].label
        if row not in pairs and column not in taken and is_alike:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())


def match_boxes(
    first: Sequence[Box], second: Sequence[Box], least: float, any_label: bool = False
) -> tuple[list[tuple[Box, Box]], list[Box], list[Box]]:
    """The pairs that `pair_boxes` finds, and the boxes that are left over in each list."""
    pairs = dict(pair_boxes(first, second, least, any_label))
    taken = set(pairs.values())
    gone = [box for row, box in enumerate(first) if row not in pairs]
    new = [box for column, box in enumerate(second) if column not in taken]
    return [(first[row], second[column]) for row, column in pairs.items()], gone, new


def box_overlaps(rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float64]:
    """The intersection over union of each pair. Equal boxes have 1, even if they have no area."""
    a, b = np.asarray(rows, float), np.asarray(columns, float)
    both, areas = shared_areas(a, b), [(each[:, 2:] - each[:, :2]).prod(1) for each in (a, b)]
    either = areas[0][:, None] + areas[1] - both
    return np.where((a[:, None] == b).all(-1), 1.0, both / np.maximum(either, 1e-9))


def _tally(a: Result, b: Result) -> tuple[float, float]:
    """How much the two results share, and out of how much."""
    if a.error or b.error:
        return float(bool(a.error and b.error)), 1
    if a.boxes is not None or b.boxes is not None:
        first, second = a.boxes or [], b.boxes or []
        return 2 * len(pair_boxes(first, second)), len(first) + len(second)
    if a.labels is not None or b.labels is not None:
        tops = [some[0].label if some else None for some in (a.labels, b.labels)]
        return float(tops[0] == tops[1]), 1
    if a.embedding is not None and b.embedding is not None:
        return _cosine(np.ravel(a.embedding), np.ravel(b.embedding)), 1
    is_equal = a.extra.keys() == b.extra.keys() and all(
        np.array_equal(np.array(a.extra[name], object), np.array(b.extra[name], object))
        for name in a.extra
    )
    return float(is_equal and a.embedding is b.embedding), 1


def _cosine(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    if np.array_equal(a, b):
        return 1.0
    if a.shape != b.shape or not {a.dtype.kind, b.dtype.kind} <= set("fiu"):
        return 0.0
    lengths = float(np.linalg.norm(a) * np.linalg.norm(b))
    return min(max(float(a @ b) / lengths, 0.0), 1.0) if 0 < lengths < np.inf else 0.0
