"""Encoding RGB pixels as an image."""

from __future__ import annotations

from typing import cast

import cv2
import numpy as np
import simplejpeg

from ...wire.batch import Pixels


def to_jpeg(pixels: Pixels, quality: int, chroma: str | None = None) -> bytes:
    """By default the colours keep their full resolution only from a `quality` of 95 on."""
    pixels, chroma = np.ascontiguousarray(pixels), chroma or ("444" if quality >= 95 else "420")
    return cast(bytes, simplejpeg.encode_jpeg(pixels, quality, "RGB", chroma, fastdct=False))


def to_png(pixels: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
