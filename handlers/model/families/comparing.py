"""Whether two runs of a detector found the same objects, in whatever order."""

from __future__ import annotations

import numpy as np
import torch

from ....media.geometry import Size
from ...runtimes.comparison import agree
from .base import Array, Candidates

# Below this, a runtime's sigmoid is mostly rounding.
LEAST_SCORE = 1e-5
_COMPARED = 50


def same_scores(a: Array, b: Array, tolerance: float) -> Array:
    """Whether scores are alike. A small one may be off by as large a share as its logit may."""
    larger = np.maximum(np.maximum(a, b), LEAST_SCORE)
    return np.asarray(np.abs(a - b) <= tolerance * larger * np.maximum(1, -np.log(larger)) + 1e-6)


def same_objects(a: Candidates, b: Candidates, size: Size, tolerance: float) -> bool:
    """Whether the best objects of each run are among the other's."""
    return _are_among(a, b, size, tolerance) and _are_among(b, a, size, tolerance)


def _are_among(some: Candidates, others: Candidates, size: Size, tolerance: float) -> bool:
    best = np.argsort(-some.scores, kind="stable")[:_COMPARED]
    # An unsure object may take another of two classes that tie, so a little may be missing.
    allowed = 5 * tolerance * some.scores[best].sum()
    for row in best.tolist():
        box, score = some.boxes[row], some.scores[row]
        reach = tolerance * (np.abs(box[2:] - box[:2]).max() + max(size) / 10)
        matches = np.flatnonzero(
            (others.classes == some.classes[row])
            & same_scores(others.scores, score, tolerance)
            & (np.abs(others.boxes - box).max(axis=1) <= reach)
        )
        own = _details(some, row)
        if not any(agree(own, _details(others, each), tolerance) for each in matches.tolist()):
            allowed -= score
    return bool(allowed >= 0)


def _details(found: Candidates, row: int) -> dict[str, torch.Tensor]:
    """An object's mask and pose, if it has them."""
    details = {}
    if found.mask is not None:
        details["mask"] = torch.tensor(found.mask(row))
    if found.keypoints is not None:
        points = torch.tensor(found.keypoints[row])
        details |= {"places": points[:, :2], "scores": 1 + points[:, 2:]}
    return details
