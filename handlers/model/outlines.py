"""Tracing the outlines of an object's mask."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ...media.geometry import Size
from .families.base import Array

# A mask is traced on a grid this many times as fine as the model's input. A traced outline runs
# inside the mask's edge, and a fine grid keeps it close.
_FINENESS = 2
# How far an outline may move, in steps of that grid, to need fewer points.
_SLACK = 0.75


def trace(logits: Array, box: Sequence[float], size: Size) -> list[Array]:
    """The outlines of a mask, largest first, each as points x, y in pixels of the model's input.

    Holes are not traced.

    Args:
        logits: A coarse grid over the whole input, which is above 0 where the object is.
        box: The object's x1, y1, x2, y2. Whatever lies outside it is not part of the mask.
        size: The height and width of the model's input.
    """
    x1, y1, x2, y2 = (math.ceil(min(max(v, 0), size[1 - i % 2])) for i, v in enumerate(box))
    if x2 <= x1 or y2 <= y1:
        return []
    across, down = logits.shape[1] / size[1], logits.shape[0] / size[0]
    step = 1 / _FINENESS
    # From a point of the fine grid to its place among the logits. Only the box is enlarged.
    to_coarse = np.array(
        [
            [across * step, 0, (x1 + step / 2) * across - 0.5],
            [0, down * step, (y1 + step / 2) * down - 0.5],
        ]
    )
    fine = cv2.warpAffine(
        logits,
        to_coarse,
        ((x2 - x1) * _FINENESS, (y2 - y1) * _FINENESS),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    mask = (fine > 0).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outlines = (
        cv2.approxPolyDP(contour, _SLACK, closed=True).reshape(-1, 2)
        for contour in sorted(contours, key=cv2.contourArea, reverse=True)
    )
    return [points * step + (x1, y1) for points in outlines if len(points) >= 3]
