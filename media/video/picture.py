"""From a decoded frame to the picture that a player shows."""

from __future__ import annotations

import functools
import threading
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, cast

import av
import av.filter
import cv2
from av.video.reformatter import VideoReformatter

from ...wire.batch import Pixels
from ..images import resize
from ..turn import Size, Turn

_PQ, _HLG = 16, 18
_BT709, _UNSPECIFIED = 1, 2


@dataclass(frozen=True, slots=True)
class Geometry:
    """How a video is shown, as its first frame says. That holds if the size changes later."""

    size: Size
    turn: Turn

    @classmethod
    def of(cls, frame: av.VideoFrame, aspect: Fraction | None) -> Geometry:
        turn = _turn_of(frame)
        width = max(1, round(frame.width * (aspect or 1)))
        return cls(turn.size((frame.height, width)), turn)


def _turn_of(frame: av.VideoFrame) -> Turn:
    # Reading `side_data` makes PyAV free each entry's metadata twice, which ends the process.
    # The entry that has any is a PNG's ICC profile, and a PNG never decodes to YUV.
    if not frame.format.name.startswith("yuv"):
        graph = av.filter.Graph()
        source = graph.add_buffer(
            width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
        )
        strip = graph.add("sidedata", "mode=delete:type=ICC_PROFILE")
        graph.link_nodes(source, strip, graph.add("buffersink")).configure()
        graph.push(frame)
        frame = cast(av.VideoFrame, graph.pull())
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return Turn.from_matrix(bytes(matrix)) if matrix else Turn()


class Painter:
    """Converts frames to RGB of one size. Each thread needs its own."""

    def __init__(self, geometry: Geometry, size: Size | None) -> None:
        self._geometry = geometry
        self._size = size or geometry.size
        self._reformatter = VideoReformatter()

    def paint(self, frame: av.VideoFrame) -> Pixels:
        turn = self._geometry.turn
        height, width = turn.size(self._size)
        try:
            pixels = self._convert(frame, width=width, height=height)
        except av.FFmpegError:
            # swscale refuses reserved colour tags, and scaling by very large ratios.
            frame.color_trc = frame.colorspace = _UNSPECIFIED
            pixels = resize(self._convert(frame), (height, width))
        return turn.apply(pixels)

    def _convert(self, frame: av.VideoFrame, **size: Any) -> Pixels:
        if frame.color_trc not in (_PQ, _HLG):
            if size and (frame.width, frame.height) != (size["width"], size["height"]):
                # When it scales, swscale has SIMD code for four channels but not for three.
                rgba = self._reformatter.reformat(frame, format="bgra", threads=1, **size)
                return cast(Pixels, cv2.cvtColor(rgba.to_ndarray(), cv2.COLOR_BGRA2RGB))
            rgb = self._reformatter.reformat(frame, format="rgb24", threads=1)
        else:
            look = (frame.color_trc, frame.color_primaries, frame.format.name)
            mapper, lock = _tone_mapper((*look, frame.width, frame.height, *size.values()))
            with lock:
                rgb = mapper.reformat(
                    frame,
                    format="rgb24",
                    dst_color_trc=_BT709,
                    dst_color_primaries=_BT709,
                    threads=1,
                    **size,
                )
        return cast(Pixels, rgb.to_ndarray())


@functools.lru_cache(maxsize=6)
def _tone_mapper(settings: tuple[object, ...]) -> tuple[VideoReformatter, threading.Lock]:
    """swscale takes over a second to build its HDR table, so mappers outlive their videos."""
    return VideoReformatter(), threading.Lock()
