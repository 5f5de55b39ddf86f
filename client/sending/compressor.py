"""Compressing a frame so that the model's answer changes as little as the bytes allow."""

from __future__ import annotations

from fractions import Fraction
from typing import cast

import av
import cv2

from ...media.geometry import Size
from ...media.images.encoding import to_jpeg, to_png
from ...wire.batch import Pixels
from ..flow.shared import CHOICE_FRAMES

_SMALL, _MEDIUM = 200_000, 600_000  # pixels


class Compressor:
    """One source's frames: lossless WebP where that is cheap, and JPEG elsewhere.

    At a classifier's size even a JPEG of quality 100 changes a tenth of the top labels, by the
    rounding of its colours. Smooth scenes suffer most, and they are the ones that pack well.
    With `exact`, and no `quality`, every frame is a PNG, which is the quickest lossless form.
    With `lossless`, and no `quality`, every frame is a WebP, whatever its bytes come to.
    """

    def __init__(self, quality: int | None, *, exact: bool = False, lossless: bool = False) -> None:
        self._quality, self._exact, self._lossless = quality, exact, lossless
        self._count = 0
        self._allowed = 0.0

    def compress(self, small: Pixels, whole: Pixels, full: Size, given_bytes: int) -> bytes:
        """`small` is what to send of `whole`, which came as an image of `given_bytes` if not 0."""
        area = small.shape[0] * small.shape[1]
        if self._quality is not None:
            return to_jpeg(small, self._quality)
        if self._lossless and not self._exact and "libwebp" in av.codecs_available:
            return _to_webp(small)
        if self._exact or self._lossless:
            return to_png(small)
        if area > _SMALL:
            return to_jpeg(small, 95 if area <= _MEDIUM else 90)
        if self._count % CHOICE_FRAMES == 0 and "libwebp" in av.codecs_available:
            # Never more than an ordinary JPEG of the whole frame, and under a third of a large one.
            usual = given_bytes or len(to_jpeg(whole, 95, "420"))
            self._allowed = usual * min(max(2.8 * area / (full[0] * full[1]), 0.3), 1)
        self._count += 1
        if self._allowed:
            lossless = _to_webp(small)
            if len(lossless) <= self._allowed:
                return lossless
            self._allowed = 0
        return to_jpeg(small, 98)


def _to_webp(pixels: Pixels) -> bytes:
    # Through FFmpeg, because OpenCV has no way to ask for the quick search.
    context = av.CodecContext.create("libwebp", "w")
    context.height, context.width = pixels.shape[:2]
    context.pix_fmt, context.time_base = "bgra", Fraction(1)
    context.options = {"lossless": "1", "compression_level": "0", "quality": "0"}
    bgra = cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGRA))
    packets = [*context.encode(av.VideoFrame.from_ndarray(bgra, "bgra")), *context.encode(None)]
    return b"".join(map(bytes, packets))
