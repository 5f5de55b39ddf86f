"""What a box looks like, in enough detail to tell one person or car from the next."""

from __future__ import annotations

import cv2
import numpy as np

from ...wire.batch import Pixels
from ...wire.results import Rectangle

# The mean red, green and blue of each of six bands, from the top of a box to its bottom.
Look = list[float]

_BANDS = 6
# Of 255. One person seconds later is mostly under 10 away, and the next is mostly over 20.
_MOST_DIFFERENCE = 14.0


def look_of(pixels: Pixels | None, box: Rectangle | None) -> Look | None:
    """The look of the middle half of a box, which holds little background."""
    if pixels is None or box is None:
        return None
    x1, y1, x2, y2 = box
    left, top, right, bottom = (
        max(0, int(side)) for side in ((3 * x1 + x2) / 4, y1, (x1 + 3 * x2) / 4, y2)
    )
    step = max(1, (right - left) // 16)
    crop = pixels[top:bottom:step, left : right + 1 : step]
    if not crop.size:
        return None
    return cv2.resize(crop, (1, _BANDS), interpolation=cv2.INTER_AREA).ravel().tolist()


def are_alike(one: Look, other: Look) -> bool:
    """Whether they may be one object. A change of the light over all of it counts for little."""
    difference = np.subtract(one, other, dtype=float)
    light = np.median(difference)
    return bool(np.abs(difference - light).mean() + abs(light) / 4 <= _MOST_DIFFERENCE)


def blend(earlier: Look | None, later: Look) -> Look:
    """A running mean, so that one moment behind a passer-by does not become its look."""
    pairs = zip(earlier or later, later, strict=True)
    return [round(0.8 * before + 0.2 * now, 1) for before, now in pairs]
