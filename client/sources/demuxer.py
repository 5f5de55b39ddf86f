"""Reading an open network stream or pipe: its packets as frames, images or GOPs."""

from __future__ import annotations

import io
import time
from collections.abc import Iterator
from typing import Any, cast

import av
from av.container import InputContainer

from ...media.sampling import Sampler
from ...media.video import gops
from ...media.video.aperture import stream_aperture
from ...media.video.container import Packet, video_streams
from ...wire import InputError
from ..flow.lane import Lane
from ..flow.records import CapturedFrame, Coding, FrameInfo, Gop, VideoPacket
from ..http.addresses import ESCAPES
from .clock import LiveClock
from .decoding import StreamDecoder

# FFmpeg invents 25 frames a second for these.
_UNTIMED = ("mpjpeg", "mjpeg", "jpeg_pipe", "image2", "image2pipe", "h264", "hevc")
# Frames that are merely out of order are never this far out.
_REORDER_SECONDS = 1.0
# These may turn, stretch or crop the JPEGs that they hold, so those cannot be sent as they are.
_WITH_GEOMETRY = ("mov", "matroska")

WRONG_LOGIN = f"the camera refused the user or password; check them, and in them {ESCAPES}"


class Ended(Exception):
    """The source has passed the option `end`."""


class Lost(Exception):
    """The source went away. The text says how, and holds no secret."""


class Refused(Lost):
    """The login or the certificate is refused. That ends a source which has given no frame yet."""


class PiecesFile(io.RawIOBase):
    """Pieces of bytes as a file for FFmpeg, which gets each as soon as it has come."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._held = filter(None, pieces), io.BytesIO()

    def read(self, size: int = -1, /) -> bytes:
        if data := self._held.read(size):
            return data
        self._held = io.BytesIO(next(self._pieces, b""))
        return self._held.read(size)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._pieces = filter(None, ())  # Dropping the generator closes its reply.
        super().close()


class FrameCounter:
    """Numbers and times a source's frames across reconnects, and chooses among them."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._sampler = Sampler(lane.options)
        self._clock = LiveClock()
        self._origin: float | None = None
        self._replayed = 0
        self._run = 0
        self._restarted = False
        self.count = 0
        self.time = 0.0

    def restart(self) -> None:
        """A camera runs on. A recording starts again, and what was read of it is passed over."""
        self._clock.restart()
        self._restarted = True
        self._run += self._lane.live
        self._replayed = 0 if self._lane.live else self.count

    def next_wanted(self) -> float | None:
        """When a live source's next frame will be chosen, by time.monotonic, if `fps` is set."""
        due = self._sampler.next_tick()
        return None if due is None else self._lane.began + due

    def info(
        self, stamp: float | None, key: bool, captured: float, in_order: bool = True
    ) -> FrameInfo | None:
        """The next frame's index and times, or None if it is not chosen.

        `in_order` is False for a packet that was never decoded, and so may come before its turn.
        """
        self._lane.check()
        if self._restarted:
            self._lane.stats.reconnects += self.count > 0
            self._lane.error, self._lane.state, self._restarted = None, "reading", False
        if self._replayed:
            self._replayed -= 1
            return None
        self.count += 1
        if self._lane.live:
            self.time = self._clock.time(captured - self._lane.began, stamp, in_order)
        elif stamp is not None:
            self._origin = stamp if self._origin is None else self._origin
            before, self.time = self.time, round(stamp - self._origin, 6)
            if self.time < before - _REORDER_SECONDS:
                self._lane.warn(f"its clock steps back at {before:g} s, so times run on from there")
                self.time = round(before + before / max(1, self.count - 2), 6)
                self._origin = stamp - self.time
            # FFmpeg passes over a segment that it cannot fetch, and tells no one.
            if self.count > 2 and self.time - before > max(0.5, 5 * before / (self.count - 2)):
                self._lane.warn(f"there are no frames between {before:g} and {self.time:g} s")
        else:
            self.time = round(captured - self._lane.began, 6)
        if self._sampler.is_past_end(self.time):
            raise Ended
        if not self._sampler.takes(self.time, key):
            return None
        return FrameInfo(self.count - 1, self.time, captured, self._run)


class Demuxer:
    """One connection's packets, put into a lane."""

    def __init__(self, container: InputContainer, lane: Lane, counter: FrameCounter) -> None:
        streams = [stream for stream in video_streams(container) if stream.codec_context]
        if not streams:
            raise InputError("no_frames", "it has no video that can be decoded; check the address")
        self._container, self._stream = container, streams[0]
        self._lane, self._counter = lane, counter
        self._format = container.format.name
        self._timed = self._format not in _UNTIMED
        base = self._stream.time_base if self._timed else None
        self._tick = base.as_integer_ratio() if base else None
        self._aperture = stream_aperture(self._stream)
        self._waited = 0.0

    def run(self) -> None:
        codec = self._stream.codec_context.codec.canonical_name
        if codec == "mjpeg" and not self._format.startswith(_WITH_GEOMETRY):
            return self._as_images()
        if self._lane.settings.passthrough:
            if codec in gops.CODECS and self._timed and not self._aperture:
                return self._as_gops()
            needs = "timed H.264 or HEVC that its container does not crop"
            self._lane.warn(f"passthrough needs {needs}, so this is sent as images")
        return self._as_frames()

    def _packets(self) -> Iterator[Packet]:
        """Each packet, with the time spent waiting for them added to `_waited`."""
        paced = self._lane.live and self._format == "hls"
        offset, asked = None, time.monotonic()
        context = self._stream.codec_context
        coding = Coding(context.codec.canonical_name, context.extradata or b"")
        for packet in self._container.demux(self._stream):
            self._lane.check()
            if not packet.size:
                continue
            # HLS brings seconds of video at once. Played out at its own rate, none goes stale.
            if paced and (stamp := self._seconds(packet.dts)) is not None:
                now = time.monotonic()
                if offset is None or not -0.5 < stamp + offset - now < 2:
                    offset = now - stamp
                self._lane.sleep(stamp + offset - now)
            self._waited += time.monotonic() - asked
            if self._lane.settings.on_packet and self._lane.live:
                about = packet.is_keyframe, time.time(), self._seconds(packet.pts)
                self._lane.settings.on_packet(VideoPacket(coding, bytes(packet), *about))
            yield packet
            asked = time.monotonic()

    def _seconds(self, stamp: int | None) -> float | None:
        return stamp * self._tick[0] / self._tick[1] if self._tick and stamp is not None else None

    def _info(
        self, stamp: int | None, key: bool, captured: float | None = None
    ) -> FrameInfo | None:
        return self._counter.info(self._seconds(stamp), key, captured or time.monotonic())

    def _lose(self, reason: str, packet: Packet) -> None:
        stamp = self._seconds(packet.pts)
        if self._counter.info(stamp, packet.is_keyframe, time.monotonic(), in_order=False):
            self._lane.lose(reason)

    def _as_images(self) -> None:
        for packet in self._packets():
            if info := self._info(packet.pts, True):
                self._lane.put(CapturedFrame(info, bytes(packet)))

    def _as_frames(self) -> None:
        lane, decoder = self._lane, StreamDecoder(self._stream, self._lane, self._info)
        started = behind = False
        since = time.monotonic()
        for packet in self._packets():
            if lane.live and (spent := time.monotonic() - since) > 1:
                # If packets never have to be waited for, they are piling up in the socket.
                behind |= self._waited + decoder.catching_up < 0.05 * spent
                since, self._waited, decoder.catching_up = time.monotonic(), 0.0, 0.0
            if packet.is_keyframe:
                started, behind = True, False
            if behind or (not started and lane.live):
                if started:
                    self._lose("decoder_behind", packet)
                continue
            try:
                decoder.take(packet)
            except av.InvalidDataError:
                self._lose("undecodable", packet)
        decoder.take(None)

    def _as_gops(self) -> None:
        held: list[tuple[bytes, int, float]] = []
        size, started = 0, False
        try:
            for packet in self._packets():
                if packet.is_keyframe or size > gops.MOST_BYTES:
                    whole, held, size = held, [], 0
                    self._put_gop(whole)
                if packet.pts is not None and packet.is_keyframe:
                    started = True
                elif packet.pts is None or not held or packet.pts <= held[0][1]:
                    # It needs a keyframe that went with another GOP, as in an open GOP.
                    if started:
                        self._lose("undecodable", packet)
                    continue
                held.append((bytes(packet), packet.pts, time.monotonic()))
                size += packet.size
        except av.FFmpegError:
            # A recording is read again, so half a GOP would shift the count of its frames.
            self._put_gop(held if self._lane.live else [])
            raise
        self._put_gop(held)

    def _put_gop(self, held: list[tuple[bytes, int, float]]) -> None:
        chosen: list[tuple[int, FrameInfo]] = []
        # Packets come in decoding order, but frames must rise in both time and capture.
        stamps, arrivals = sorted(item[1] for item in held), [item[2] for item in held]
        try:
            for at, (stamp, arrived) in enumerate(zip(stamps, arrivals, strict=True)):
                if info := self._info(stamp, at == 0, arrived):
                    chosen.append((at, info))
        finally:
            if chosen:
                data = gops.remux(self._stream, [item[:2] for item in held])
                positions, infos = cast(Any, zip(*chosen, strict=True))
                self._lane.put(Gop(infos, positions, len(held), data))
