"""From a decoded frame to the picture that a player shows."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, cast

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from ...wire.batch import Pixels
from ...wire.results import Rectangle
from ..geometry import Size
from ..images.alpha import on_white
from ..images.decoding import resize
from ..images.thumbnail import halved
from ..orientation import Orientation
from . import hdr
from .aperture import Aperture

_UNSPECIFIED = 2
_PLANAR = re.compile(r"yuvj?4[0-4][0-4]p(?:(\d+)le)?")


@dataclass(frozen=True, slots=True)
class Geometry:
    """How a video is shown, as its first frame says. That holds if the size changes later."""

    size: Size
    turn: Orientation
    aperture: Aperture | None = None

    @classmethod
    def of(
        cls, frame: av.VideoFrame, aspect: Fraction | None, aperture: Aperture | None = None
    ) -> Geometry:
        turn = _turn_of(frame)
        height, width = frame.height, frame.width
        if aperture:
            height, width = (side.stop - side.start for side in aperture.window((height, width)))
        width = max(1, round(width * (aspect or 1)))
        return cls(turn.size((height, width)), turn, aperture)

    @property
    def region(self) -> Rectangle:
        """The whole picture, as a frame's `region` gives it."""
        return 0, 0, self.size[1], self.size[0]


def _turn_of(frame: av.VideoFrame) -> Orientation:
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
    return Orientation.from_matrix(bytes(matrix)) if matrix else Orientation()


class Painter:
    """Converts frames to RGB of one size. Each thread needs its own."""

    def __init__(self, geometry: Geometry, size: Size | None) -> None:
        self._geometry = geometry
        self._size = size or geometry.size
        self._reformatter = VideoReformatter()
        self._for_alpha = VideoReformatter()

    def paint(self, frame: av.VideoFrame) -> Pixels:
        turn, aperture = self._geometry.turn, self._geometry.aperture
        size, whole = turn.size(self._size), (frame.height, frame.width)
        try:
            pixels = self._convert(frame, whole if aperture else size)
        except av.FFmpegError:
            # swscale refuses reserved colour tags, and scaling by very large ratios.
            frame.color_trc = frame.colorspace = _UNSPECIFIED
            pixels = self._convert(frame, whole)
        if aperture:
            pixels = np.ascontiguousarray(pixels[aperture.window(whole)])
        return turn.apply(resize(pixels, size))

    def _convert(self, frame: av.VideoFrame, size: Size) -> Pixels:
        def reformat(layout: str) -> Any:
            made = self._reformatter.reformat(frame, size[1], size[0], layout, threads=1)
            return made.to_ndarray()

        if frame.color_trc in (hdr.PQ, hdr.HLG):
            return hdr.to_sdr(reformat("rgb48le"), frame.color_trc, frame.color_primaries)
        if _has_alpha(frame.format.name) and (pixels := self._if_transparent(frame)) is not None:
            return resize(pixels, size)
        if (frame.height, frame.width) == size:
            return cast(Pixels, reformat("rgb24"))
        # When it scales, swscale has SIMD code for four channels but not for three.
        return cast(Pixels, cv2.cvtColor(reformat("bgra"), cv2.COLOR_BGRA2RGB))

    def _if_transparent(self, frame: av.VideoFrame) -> Pixels | None:
        """The frame on white, or None if it is opaque."""
        rgba = cast(Pixels, self._for_alpha.reformat(frame, format="rgba", threads=1).to_ndarray())
        least, most, _, _ = cv2.minMaxLoc(cv2.extractChannel(rgba, 3))
        # Screen recorders write 32-bit pixels whose fourth byte is zero and means nothing.
        unused = most == 0 and frame.format.name == "bgra"
        return None if least == 255 or unused else on_white(rgba)


@functools.cache
def _has_alpha(layout: str) -> bool:
    described = av.VideoFormat(layout)
    return described.has_palette or any(part.is_alpha for part in described.components)


def plane_thumbnail(frame: av.VideoFrame, geometry: Geometry, side: int) -> Pixels | None:
    """The frame's `thumbnail`, made from its planes with no conversion to RGB.

    Gives None if only that conversion shows what a viewer would see.
    """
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
