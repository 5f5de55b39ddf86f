"""Handing a result to the supervision library, which Framelane does not depend on."""

from __future__ import annotations

import importlib
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# These are supervision's own marks for a box with no track, and for a class's name.
_NO_TRACK = -1
_NAMES = "class_name"
_FRACTION_BITS = 4


def to_detections(
    boxes: Sequence[Mapping[str, Any]], labels: Sequence[str] | None, size: tuple[int, int] | None
) -> Any:
    """The `Detections` for boxes as a reply has them. See `Result.to_supervision`."""
    try:
        supervision = importlib.import_module("supervision")
    except ImportError as error:
        message = f"to_supervision needs supervision ({error}); run pip install supervision"
        raise ImportError(message) from error
    ids = [box.get("id", _NO_TRACK) for box in boxes]
    has_ids = not boxes or any("id" in box for box in boxes)
    has_masks = any("polygons" in box for box in boxes)
    return supervision.Detections(
        xyxy=np.array([box["box"] for box in boxes], np.float32).reshape(-1, 4),
        mask=np.stack([_mask(box, size) for box in boxes]) if size and has_masks else None,
        confidence=np.array([box["score"] for box in boxes], np.float32),
        class_id=np.array([_class_id(box["label"], labels) for box in boxes], int),
        tracker_id=np.array(ids, int) if has_ids else None,
        data={_NAMES: np.array([box["label"] for box in boxes], str)},
    )


def _class_id(label: str, labels: Sequence[str] | None) -> int:
    if labels is None:
        # A model with no label list names its classes by number.
        return int(label) if label.isdecimal() else zlib.crc32(label.encode(errors="replace")) >> 1
    if label not in labels:
        raise ValueError(f"{label!r} is not in labels; give the list that Client.describe has")
    return labels.index(label)


def _mask(box: Mapping[str, Any], size: tuple[int, int]) -> NDArray[np.bool_]:
    import cv2  # here, since it is slow to load and only masks need it

    mask = np.zeros(size, np.uint8)
    outlines = [
        np.array(points) * 2**_FRACTION_BITS for points in box.get("polygons", ()) if points
    ]
    cv2.fillPoly(mask, [o.round().astype(np.int32) for o in outlines], 1, shift=_FRACTION_BITS)
    return mask.astype(bool)
