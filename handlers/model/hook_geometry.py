"""Working out which part of a frame a custom `preprocess` gave to the model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from torch import Tensor

from ...media import Frame
from ...media.geometry import Fit, map_box
from ...wire.batch import Pixels
from ...wire.results import Rectangle


def read_hook_result(
    made: Any, frame: Frame, passed_on: Frame | None, fit: Fit
) -> tuple[Tensor, Rectangle]:
    """The tensor that a hook `made` of `frame`, and the part of the source that the tensor shows.

    `passed_on` is the frame that the hook gave to `super().preprocess`, if it called that.
    """
    size = (frame.pixels.shape[0], frame.pixels.shape[1])
    if isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], Tensor):
        return made[0], map_box(_checked(made[1]), size, frame.region)
    if not isinstance(made, Tensor):
        raise TypeError(
            f"preprocess must return a tensor, or a tensor and the x1, y1, x2, y2 that it shows, "
            f"not {type(made).__name__}"
        )
    if passed_on is None:
        return made, frame.region
    region = passed_on.region
    if region == frame.region and (part := _slice_of(frame.pixels, passed_on.pixels)):
        region = map_box(part, size, region)
    return made, fit.region((passed_on.pixels.shape[0], passed_on.pixels.shape[1]), region)


def _checked(stated: Any) -> Rectangle:
    sides = [float(side) for side in stated]
    if len(sides) != 4 or not all(map(math.isfinite, sides)):
        raise ValueError(f"preprocess gave the region {sides}, which must be x1, y1, x2, y2")
    return sides[0], sides[1], sides[2], sides[3]


def _slice_of(whole: Pixels, part: Pixels) -> Rectangle | None:
    """Where `part` lies in the contiguous array `whole`, if it was made by slicing it."""
    row_bytes, pixel_bytes, _ = whole.strides
    down, across = part.strides[0] / row_bytes, part.strides[1] / pixel_bytes
    if not np.may_share_memory(whole, part) or not (down.is_integer() and across.is_integer()):
        return None
    row, rest = divmod(part.ctypes.data - whole.ctypes.data, row_bytes)
    # A slice that runs backwards starts at the far edge of its first pixel.
    x, y = rest // pixel_bytes + (across < 0), row + (down < 0)
    return x, y, x + across * part.shape[1], y + down * part.shape[0]
