"""Decoding one connection's packets, and holding back those of a picture that stands still."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import av
from av.video.stream import VideoStream

from ...analysis.adaptive.change import side_for
from ...media.reader import HeldFrame
from ...media.threads import default_threads
from ...media.video.aperture import stream_aperture
from ...media.video.container import Packet, has_side_alpha, stands_alone
from ...media.video.decoder import with_alpha
from ...media.video.picture import Geometry, Painter, plane_thumbnail
from ...media.video.stillness import Stillness
from ..flow.lane import Lane
from ..flow.records import CapturedFrame, FrameInfo

# Held packets must all be decoded when something moves. This many take under a second.
_MOST_HELD = 300

# Takes a frame's timestamp, whether it is a keyframe, and when it came. None if it is not chosen.
Choose = Callable[[int | None, bool, float], FrameInfo | None]


class StreamDecoder:
    """Puts the chosen frames of a stream into its lane. None is converted until it is needed.

    With `adaptive`, a camera's small packets are held while its picture stands still, and their
    frames repeat the latest decoded one. They are decoded if a large packet comes, and dropped if
    a keyframe does. That needs a camera with no B-frames, whose keyframes lean on nothing.

    Attributes:
        catching_up: The seconds spent on decoding held packets. The caller may reset it.
    """

    def __init__(self, stream: VideoStream, lane: Lane, choose: Choose) -> None:
        self._stream, self._lane, self._choose = stream, lane, choose
        self._context = stream.codec_context
        if has_side_alpha(stream):
            self._context = with_alpha(self._context)
        # By default each decoder would start a thread for every core.
        self._context.thread_count = max(1, default_threads() // lane.shared.sources)
        self._aperture = stream_aperture(stream)
        self._painter: tuple[tuple[int, int], Geometry, Painter] | None = None
        self._stillness: Stillness | None = None
        self._held: list[Packet] = []
        # The frame to repeat. There is none from a large packet until a later frame is chosen.
        self._latest: HeldFrame | None = None
        self._in_gop, self._may_hold = 0, False
        self.catching_up = 0.0

    def take(self, packet: Packet | None) -> None:
        """Take the next packet, or None at the end."""
        if packet is None:
            self._held.clear()
        elif packet.is_keyframe and self._stillness:
            is_entry = stands_alone(self._context, packet)
            self._may_hold, self._in_gop = is_entry and self._in_gop <= _MOST_HELD, 0
            if is_entry and self._held:
                self._held.clear()
                self._context.flush_buffers()
        elif self._holds(packet):
            return
        self._catch_up()
        arrived, frames = time.monotonic(), self._context.decode(packet)
        # Repeats would overtake frames that the decoder keeps back to put them in order.
        self._may_hold &= [frame.pts for frame in frames] == [packet and packet.pts]
        for frame in frames:
            self._put(frame, arrived)

    def _holds(self, packet: Packet) -> bool:
        stillness, self._in_gop = self._stillness, self._in_gop + 1
        if stillness is None or stillness.is_large(packet.size):
            self._latest = None
        latest = self._latest
        may_hold = self._may_hold and len(self._held) < _MOST_HELD
        if not (latest and may_hold and stillness and stillness.may_skip):
            return False
        self._held.append(packet)
        if info := self._choose(packet.pts, False, time.monotonic()):
            repeat = replace(latest, index=info.index, time=info.time, nbytes=0)
            self._lane.put(CapturedFrame(info, repeat.paint, held=repeat))
        return True

    def _catch_up(self) -> None:
        """Decode the held packets, whose frames have been answered, for those that lean on them."""
        if held := self._held:
            self._held, began = [], time.monotonic()
            for packet in held:
                with suppress(av.InvalidDataError):
                    self._context.decode(packet)
            self.catching_up += time.monotonic() - began

    def _put(self, frame: av.VideoFrame, arrived: float) -> None:
        lane, options = self._lane, self._lane.options
        geometry, painter = self._painter_for(frame)
        info, small = self._choose(frame.pts, frame.key_frame, arrived), None
        if options.adaptive and (info or (self._stillness and frame.key_frame)):
            small = plane_thumbnail(frame, geometry, side_for(geometry.size, options.tile))
        if self._stillness and frame.key_frame and small is not None:
            self._stillness.begin_gop(small)
        if info is None:
            return
        if frame.is_corrupt:
            lane.warn("data was lost, so some frames are wrong in part")
        paint, self._latest = cache(partial(painter.paint, frame)), None
        if small is not None:
            region = (0, 0, geometry.size[1], geometry.size[0])
            nbytes = sum(plane.buffer_size for plane in frame.planes)
            self._latest = HeldFrame(info.index, info.time, region, small, nbytes, paint)
            if self._stillness:
                self._stillness.see(small)
        lane.put(CapturedFrame(info, paint, held=self._latest))

    def _painter_for(self, frame: av.VideoFrame) -> tuple[Geometry, Painter]:
        size, context, lane = (frame.height, frame.width), self._context, self._lane
        if self._painter is None or self._painter[0] != size:
            aspect = self._stream.sample_aspect_ratio or context.sample_aspect_ratio
            coded = (context.coded_height, context.coded_width)
            aperture = self._aperture and self._aperture.unless_done(coded, size)
            geometry = Geometry.of(frame, aspect, aperture)
            self._painter = size, geometry, Painter(geometry, None)
            is_alike = lane.is_alike if lane.live else None
            self._stillness = Stillness(size, is_alike) if is_alike else None
        return self._painter[1:]
