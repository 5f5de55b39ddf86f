"""A small copy of a decoded frame, made from its planes with no conversion to RGB."""

from __future__ import annotations

import re
from typing import cast

import av
import cv2
import numpy as np

from ...wire.batch import Pixels
from ..images.thumbnail import halved
from .picture import Geometry

_PLANAR = re.compile(r"yuvj?4[0-4][0-4]p(?:(\d+)le)?")


def plane_thumbnail(frame: av.VideoFrame, geometry: Geometry, side: int) -> Pixels | None:
    """The frame's `thumbnail`, or None if only painting it shows what a viewer would see."""
    layout = _PLANAR.fullmatch(frame.format.name)
    if not layout or geometry.aperture or any(plane.line_size < 0 for plane in frame.planes):
        return None
    bits = int(layout[1] or 8)
    depth = np.dtype(np.uint8 if bits == 8 else np.uint16)
    planes: list[Pixels] = []
    for plane in frame.planes:
        shape, strides = (plane.height, plane.width), (plane.line_size, depth.itemsize)
        small = halved(np.ndarray(shape, depth, cast(bytes, plane), strides=strides), side)
        if planes and small.shape != planes[0].shape:
            small = cv2.resize(small, planes[0].shape[::-1], interpolation=cv2.INTER_AREA)
        planes.append(small if bits == 8 else (small >> (bits - 8)).astype(np.uint8))
    return geometry.turn.apply(cast(Pixels, cv2.merge(planes)))
