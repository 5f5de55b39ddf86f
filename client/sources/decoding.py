"""Decoding one connection's packets, and holding back those whose frames are not needed yet."""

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

# Held packets must all be decoded before the next frame can be. This many take under a second.
_MOST_HELD = 300

# Takes a frame's timestamp, whether it is a keyframe, and when it came. None if it is not chosen.
Choose = Callable[[int | None, bool, float], FrameInfo | None]


class StreamDecoder:
    """Puts the chosen frames of a stream into its lane. None is converted until it is needed.

    A camera's packets are held until a frame is needed that leans on them, and are dropped if a
    keyframe comes first. Decoding several in a row also costs far less than waking for each.
    With `adaptive`, no frame is needed while the picture stands still and the packets are small.
    The chosen ones then repeat the latest that was decoded.

    All that takes a camera with no B-frames, whose keyframes lean on nothing.

    Attributes:
        catching_up: The seconds spent on decoding repeated frames after all. It may be reset.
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
        self._in_gop, self._gop_length = 0, 0
        self._may_hold = self._has_repeated = False
        self.catching_up = 0.0

    def take(self, packet: Packet | None) -> None:
        """Take the next packet, or None at the end."""
        if packet is None:
            self._held.clear()
        elif packet.is_keyframe:
            self._begin_gop(packet)
        else:
            self._in_gop += 1
            if self._stillness is None or self._stillness.is_large(packet.size):
                self._latest = None
            if self._may_hold:
                self._take_lazily(packet)
                return
        arrived, frames = time.monotonic(), self._decode(packet)
        for frame in frames:
            self._put(frame, self._choose(frame.pts, frame.key_frame, arrived))

    def _take_lazily(self, packet: Packet) -> None:
        info = self._choose(packet.pts, False, time.monotonic())
        if len(self._held) < _MOST_HELD and (info is None or self._repeat(info)):
            self._held.append(packet)
            return
        frames = []
        with suppress(av.InvalidDataError):
            frames = self._decode(packet)
        if info and frames:  # its wait for the held packets must not make it stale
            self._put(frames[-1], replace(info, captured=time.monotonic()))
        elif info:
            self._lane.lose("undecodable")

    def _decode(self, packet: Packet | None) -> list[av.VideoFrame]:
        """The frames that `packet` gives, once those that are held have been decoded."""
        held, self._held, began = self._held, [], time.monotonic()
        for earlier in held:
            with suppress(av.InvalidDataError):
                self._context.decode(earlier)
        self.catching_up += (time.monotonic() - began) * self._has_repeated
        self._has_repeated, frames = False, self._context.decode(packet)
        # A decoder that keeps frames back, to put them in order, must be given each packet at once.
        self._may_hold &= [frame.pts for frame in frames] == [packet and packet.pts]
        return frames

    def _begin_gop(self, keyframe: Packet) -> None:
        self._may_hold = self._lane.live and stands_alone(self._context, keyframe)
        self._gop_length, self._in_gop = self._in_gop, 0
        if self._may_hold and self._held:
            self._held.clear()
            self._context.flush_buffers()

    def _repeat(self, info: FrameInfo) -> bool:
        """Put the latest decoded frame again as `info`, if the picture stands still."""
        latest, is_short = self._latest, self._gop_length <= _MOST_HELD
        if not (latest and is_short and self._stillness and self._stillness.may_skip):
            return False
        again = replace(latest, index=info.index, time=info.time, nbytes=0)
        self._lane.put(CapturedFrame(info, again.paint, held=again))
        self._has_repeated = True
        return True

    def _put(self, frame: av.VideoFrame, info: FrameInfo | None) -> None:
        lane, options, small = self._lane, self._lane.options, None
        geometry, painter = self._painter_for(frame)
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
