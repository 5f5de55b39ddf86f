"""Scaling a frame as the server would, without torch."""

from __future__ import annotations

from fractions import Fraction
from typing import Any, cast

import av
import av.filter
import cv2
import numpy as np

from ...media.geometry import Size
from ...media.model_input import ModelInput
from ...wire.batch import Pixels

# swscale widens its filters when it shrinks, as torch does with antialias=True. With these
# parameters its cubic is torch's too. OpenCV's area filter changes one top label in ten.
_FILTERS = {
    "bicubic": "flags=bicubic+accurate_rnd:param0=0:param1=0.5",
    "bilinear": "flags=bilinear+accurate_rnd",
}
# With no antialiasing, OpenCV's filters are torch's.
_PLAIN_FILTERS = {"bicubic": cv2.INTER_CUBIC, "bilinear": cv2.INTER_LINEAR}
_BLOCK = 8


class Shrinker:
    """Each thread needs its own. `crop` says that only the centre crop reaches the model."""

    def __init__(self, takes: ModelInput, *, crop: bool) -> None:
        self._fit, self._crop = takes.early_fit, crop and not takes.early_fit.letterbox
        self._filter = _FILTERS.get(takes.interpolation)
        self._plain_filter = None if takes.antialias else _PLAIN_FILTERS.get(takes.interpolation)
        self._scaler: _Scaler | None = None

    def size_for(self, full: Size) -> Size:
        """The size to send: what the server would scale to, if that has fewer pixels."""
        scaled = self._fit.scaled(full)
        smaller = scaled[0] * scaled[1] < full[0] * full[1]
        settled = self._fit.scaled(scaled) == scaled
        return scaled if smaller and settled and self._filter else full

    def shrink(self, pixels: Pixels, size: Size) -> Pixels:
        if pixels.shape[:2] == size:
            return pixels
        small = self._scale(pixels, size)
        if self._crop:
            # Flat blocks cost a JPEG next to nothing, and the frame keeps its geometry.
            top, left, height, width = self._fit.window(size)
            small[: max(top, 0) // _BLOCK * _BLOCK] = 128
            small[-(-(top + height) // _BLOCK) * _BLOCK :] = 128
            small[:, : max(left, 0) // _BLOCK * _BLOCK] = 128
            small[:, -(-(left + width) // _BLOCK) * _BLOCK :] = 128
        return small

    def _scale(self, pixels: Pixels, size: Size) -> Pixels:
        if self._plain_filter is not None:
            return cast(Pixels, cv2.resize(pixels, size[::-1], interpolation=self._plain_filter))
        full = (pixels.shape[0], pixels.shape[1])
        if self._scaler is None or self._scaler.sizes != (full, size):
            self._scaler = _Scaler(full, size, self._filter)
        return self._scaler.scale(pixels)


class _Scaler:
    """From one size to another. swscale takes RGB through YUV and back, so the three channels are
    passed off as YUV planes, which it only scales."""

    def __init__(self, full: Size, size: Size, flags: str | None) -> None:
        self.sizes = full, size
        self._frame = av.VideoFrame(full[1], full[0], "yuv444p")
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add_buffer(
            width=full[1], height=full[0], format=self._frame.format, time_base=Fraction(1)
        )
        scale = graph.add("scale", f"{size[1]}:{size[0]}:{flags}")
        graph.link_nodes(source, scale, graph.add("buffersink")).configure()

    def scale(self, pixels: Pixels) -> Pixels:
        cv2.split(pixels, _planes(self._frame))
        self._graph.vpush(self._frame)
        return cast(Pixels, cv2.merge(_planes(self._graph.vpull())))


def _planes(frame: av.VideoFrame) -> list[Pixels]:
    def view(plane: Any) -> Pixels:
        return np.frombuffer(plane, np.uint8).reshape(frame.height, -1)[:, : frame.width]

    return [view(plane) for plane in frame.planes]
