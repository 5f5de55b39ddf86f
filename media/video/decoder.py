"""One FFmpeg decoder, whose frames say which packet they came from."""

from __future__ import annotations

import errno
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Literal, cast

import av
from av.video.codeccontext import VideoCodecContext

from .container import Packet, Track, crop_exactly, has_side_alpha

# The others ignore skip_frame or, like dav1d, read it only once.
_SKIPPING_CODECS = ("h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4")
_UNSPECIFIED = 2

# These store nothing about the picture, and opening one again means parsing seconds of it.
_BARE_CONTAINERS = ("mpeg", "mpegts")

# A packet's number, the packet, and whether its frame may be skipped if no other needs it.
Feed = tuple[int, Packet, bool]


class Decoder:
    """Each frame's `pts` is its packet's number. `faults` counts errors and patched frames.

    If frames are known to be stored `in_order`, none is held back to be put in order.
    """

    def __init__(
        self, track: Track, *, threads: int = 1, rough: bool = False, in_order: bool = False
    ) -> None:
        self._track, self._budget = track, track.budget
        self._threads, self._rough, self._in_order = threads, rough, in_order
        self._skips = track.codec in _SKIPPING_CODECS
        self._header_version = 0
        self.faults = 0
        self.context = context = self._new_context()
        # The VP8 decoder overwrites the container's colour tags, which browsers go by.
        self._colours = (context.colorspace, context.color_range) if track.codec == "vp8" else None

    def _new_context(self) -> VideoCodecContext:
        track = self._track
        if track.container in _BARE_CONTAINERS and track.codec in ("mpeg1video", "mpeg2video"):
            context = cast(VideoCodecContext, av.CodecContext.create(track.codec, "r"))
            context.extradata = track.extradata
        else:
            # A context made by its container has the colour tags and rotation stored there.
            with track.open() as stream:
                context = stream.codec_context
                if has_side_alpha(stream):
                    context = with_alpha(context)
        crop_exactly(context)
        context.thread_type, context.thread_count = "AUTO", self._threads
        # FFmpeg counts padding too, so this is a backstop and the exact check is ours.
        most = min(self._budget.limits.frame_pixels * 5 // 4 + 2**16, 2**31 - 1)
        options = {"max_pixels": str(most)}
        if track.codec == "hevc":
            options["err_detect"] = "explode"  # it reports bad slices in no other way
        if self._rough:
            options |= {"skip_loop_filter": "all", "skip_idct": "all"}
        if track.codec == "h264" and not self._in_order:
            # Where the stream does not state its depth, FFmpeg learns it by dropping a frame.
            context.reorder_depth = max(context.reorder_depth, 4)
        context.options = options
        return context

    def run(self, feed: Iterable[Feed]) -> Iterator[av.VideoFrame]:
        """Decode to the end of `feed` and drain. The decoder can then start at a keyframe."""
        key = None
        for number, packet, spare in feed:
            self._budget.deadline.check()
            record = self._track.records[number]
            # Across a new sequence header, FFmpeg loses the frame that it held back (MPEG) or
            # mixes up the colour tags of the two sides (H.264).
            if (
                record.entry
                and record.header_version != self._header_version
                and (not key or self._is_closed(number))
            ):
                if self.context.is_open:
                    yield from self._drain()
                    self.context = self._new_context()
                self._header_version = record.header_version
            elif record.key and self._starts_an_edit(number):
                yield from self._drain()
            if packet.is_discard:
                packet = copy_packet(packet)
            packet.pts, packet.dts = number, None
            if self._skips:
                skip: Literal["NONREF", "DEFAULT"] = "NONREF" if spare else "DEFAULT"
                self.context.skip_frame = skip
            key = record if record.key else key
            pictureless = self._skips and self._track.plannable and record.picture is None
            # An edit list can cut off what the frames that lead a keyframe lean on.
            orphan = record.hidden and key is not None and (record.pts or 0) < (key.pts or 0)
            yield from self._decode(packet, excused=pictureless or orphan)
        yield from self._drain()

    def read(self, first: int, last: int | None = None) -> Generator[av.VideoFrame, None, None]:
        """All that the packets from `first` to `last` give, with nothing skipped."""
        with closing(self._track.packets(first, last)) as packets:
            yield from self.run((number, packet, False) for number, packet in packets)

    def abandon(self) -> None:
        """Give up a run part of the way. The decoder can then start at a keyframe."""
        self.context.flush_buffers()

    def _drain(self) -> list[av.VideoFrame]:
        frames = self._decode(None, excused=False)
        if self.context.is_open:
            self.context.flush_buffers()
        return frames

    def _is_closed(self, number: int) -> bool:
        """Whether no frame leads this keyframe."""
        pictures = [r.picture for r in self._track.records[number : number + 2] if r.picture]
        return pictures == sorted(pictures)

    def _starts_an_edit(self, number: int) -> bool:
        """Each piece of an edit list goes back to a keyframe, which may have been seen already."""
        record, before = self._track.records[number], self._track.records[max(number - 1, 0)]
        return before.hidden and (record.dts or 0) < (before.dts or 0)

    def _decode(self, packet: Packet | None, *, excused: bool) -> list[av.VideoFrame]:
        context, limits = self.context, self._budget.limits
        try:
            frames = context.decode(packet)
        except av.FFmpegError as error:
            limits.check_frame(context.height, context.width)
            # Some decoders clear their size when they refuse it.
            cleared = error.errno == errno.EINVAL and not context.width and self._sized(packet)
            if error.errno == errno.ERANGE or cleared:
                limits.refuse_frame("a frame of the video")
            self.faults += not excused
            return []
        for frame in frames:
            limits.check_frame(frame.height, frame.width)
            self.faults += frame.is_corrupt
            if self._colours and self._colours[0] != _UNSPECIFIED:
                frame.colorspace = self._colours[0]
            if self._colours and self._colours[1]:
                frame.color_range = self._colours[1]
        return frames

    def _sized(self, packet: Packet | None) -> bool:
        """Whether a size was stated at all. MPEG-4 fails in the same way when none was."""
        headers = (self.context.extradata or b"") + bytes(packet or b"")
        return self._track.codec != "mpeg4" or b"\0\0\x01\x20" in headers


def with_alpha(usual: VideoCodecContext) -> VideoCodecContext:
    """WebM stores alpha beside each VP8 or VP9 picture, and only libvpx reads it there."""
    name = "libvpx" if usual.codec.canonical_name == "vp8" else "libvpx-vp9"
    context = cast(VideoCodecContext, av.CodecContext.create(name, "r"))
    for tag in ("colorspace", "color_range", "color_trc", "color_primaries"):
        setattr(context, tag, getattr(usual, tag))
    return context


def copy_packet(packet: Packet, suffix: bytes = b"") -> Packet:
    """A copy that the decoder will not hide, so that it can be checked like any other."""
    copy = cast(Packet, av.Packet(packet.size + len(suffix)))
    copy.update(bytes(packet) + suffix)
    copy.is_keyframe = packet.is_keyframe
    for side_data in packet.iter_sidedata():
        copy.set_sidedata(side_data)
    return copy
