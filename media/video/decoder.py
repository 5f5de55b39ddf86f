"""One FFmpeg decoder, whose frames say which packet they came from."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Iterator
from typing import Literal, cast

import av
from av.video.stream import VideoStream

from ..body import Body
from ..reader import Budget
from .container import Packet, Track, open_container

# The others ignore skip_frame or, like dav1d, read it only once.
_SKIPPING_CODECS = ("h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4")

# A packet's number, the packet, and whether its frame may be skipped if no other needs it.
Feed = tuple[int, Packet, bool]


class Decoder:
    """Each frame's `pts` is its packet's number. `faults` counts errors and patched frames."""

    def __init__(
        self, body: Body, track: Track, budget: Budget, *, threads: int = 1, rough: bool = False
    ) -> None:
        # A context made by its container has the colour tags and rotation stored there.
        with open_container(body) as container:
            context = cast(VideoStream, container.streams[track.stream]).codec_context
        context.thread_type, context.thread_count = "AUTO", threads
        # FFmpeg counts padding too, so this is a backstop and the exact check is ours.
        options = {"max_pixels": str(min(budget.limits.frame_pixels * 5 // 4 + 2**16, 2**31 - 1))}
        if track.codec == "hevc":
            options["err_detect"] = "explode"  # it reports bad slices in no other way
        if rough:
            options |= {"skip_loop_filter": "all", "skip_idct": "all"}
        if track.codec == "h264":
            # Where the stream does not state its depth, FFmpeg learns it by dropping a frame.
            context.reorder_depth = max(context.reorder_depth, 4)
        context.options = options
        self.context = context
        self.faults = 0
        self._track, self._budget = track, budget
        self._skips = track.codec in _SKIPPING_CODECS

    def run(self, feed: Iterable[Feed]) -> Iterator[av.VideoFrame]:
        """Decode to the end of `feed` and drain. The decoder can then start at a keyframe."""
        for number, packet, spare in feed:
            self._budget.deadline.check()
            if packet.is_discard:
                packet = _shown(packet)
            packet.pts, packet.dts = number, None
            if self._skips:
                skip: Literal["NONREF", "DEFAULT"] = "NONREF" if spare else "DEFAULT"
                self.context.skip_frame = skip
            pictureless = self._track.plannable and self._track.records[number].picture is None
            yield from self._decode(packet, excused=pictureless)
        yield from self._decode(None, excused=False)
        if self.context.is_open:
            self.context.flush_buffers()

    def _decode(self, packet: Packet | None, *, excused: bool) -> list[av.VideoFrame]:
        context, limits = self.context, self._budget.limits
        try:
            frames = context.decode(packet)
        except av.FFmpegError as error:
            limits.check_frame(context.height, context.width)
            # Some decoders clear their size when they refuse it.
            if error.errno == errno.ERANGE or (error.errno == errno.EINVAL and not context.width):
                limits.refuse_frame("a frame of the video")
            self.faults += not excused
            return []
        for frame in frames:
            limits.check_frame(frame.height, frame.width)
            self.faults += frame.is_corrupt
        return frames


def _shown(packet: Packet) -> Packet:
    """A copy that the decoder will not hide, so that it can be checked like any other."""
    copy = cast(Packet, av.Packet(packet.size))
    copy.update(bytes(packet))
    copy.is_keyframe = packet.is_keyframe
    for side_data in packet.iter_sidedata():
        copy.set_sidedata(side_data)
    return copy
