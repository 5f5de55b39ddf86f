"""Handing a result to the supervision library, which Framelane does not depend on."""

from __future__ import annotations

import importlib
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .results import Box, Result

# These are supervision's own marks for a box with no track, and for a class's name.
_NO_TRACK = -1
_NAMES = "class_name"
_FRACTION_BITS = 4


def to_detections(
    result: Result, labels: Sequence[str] | None, size: tuple[int, int] | None
) -> Any:
    """The work of `Result.to_supervision`."""
    try:
        supervision = importlib.import_module("supervision")
    except ImportError as error:
        message = f"to_supervision needs supervision ({error}); run pip install supervision"
        raise ImportError(message) from error
    if result.error:
        raise ValueError(f"frame {result.index} has no answer: {result.error.message}")
    if result.boxes is None:
        raise ValueError("this result has no boxes; to_supervision is for a detector's results")
    boxes = result.boxes
    if size is None and result.pixels is not None:
        size = (result.pixels.shape[0], result.pixels.shape[1])
    ids = [_NO_TRACK if box.id is None else box.id for box in boxes]
    has_ids = not boxes or any(box.id is not None for box in boxes)
    has_masks = any(box.polygons is not None for box in boxes)
    return supervision.Detections(
        xyxy=np.array([box.box for box in boxes], np.float32).reshape(-1, 4),
        mask=np.stack([_mask(box, size) for box in boxes]) if size and has_masks else None,
        confidence=np.array([box.score for box in boxes], np.float32),
        class_id=np.array([_class_id(box.label, labels) for box in boxes], int),
        tracker_id=np.array(ids, int) if has_ids else None,
        data={_NAMES: np.array([box.label for box in boxes], str)},
    )


def _class_id(label: str, labels: Sequence[str] | None) -> int:
    if labels is None:
        # A model with no label list names its classes by number.
        return int(label) if label.isdecimal() else zlib.crc32(label.encode(errors="replace")) >> 1
    if label not in labels:
        raise ValueError(f"{label!r} is not in labels; give the list that Client.describe has")
    return labels.index(label)


def _mask(box: Box, size: tuple[int, int]) -> NDArray[np.bool_]:
    import cv2  # here, since it is slow to load and only masks need it

    mask = np.zeros(size, np.uint8)
    outlines = [np.array(points) * 2**_FRACTION_BITS for points in box.polygons or () if points]
    cv2.fillPoly(mask, [o.round().astype(np.int32) for o in outlines], 1, shift=_FRACTION_BITS)
    return mask.astype(bool)
