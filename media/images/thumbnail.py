"""Small copies of pictures, which are enough to tell whether anything has changed."""

from __future__ import annotations

from typing import Any, cast

import cv2
from numpy.typing import NDArray

from ...wire.batch import Pixels


def thumbnail(pixels: Pixels, side: int) -> Pixels:
    """An RGB picture as brightness and two colour channels, `halved` down to `side`."""
    return cast(Pixels, cv2.cvtColor(halved(pixels, side), cv2.COLOR_RGB2YUV))


def halved(values: NDArray[Any], side: int) -> NDArray[Any]:
    """Halve a picture for as long as that leaves its longer side at least `side`.

    Every pixel counts towards the result, and OpenCV is far faster at halves than at other ratios.
    """
    while max(values.shape[:2]) >= 2 * side and min(values.shape[:2]) > 1:
        values = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return values
