"""From packets to an MP4 that a browser plays."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, cast

import av
from av.container import OutputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from ...client.flow.records import Coding, VideoPacket
from .packets import read_packets

_TICK = Fraction(1, 90_000)
_LONGEST_SIDE = 1280
# A camera's stamp that is this many seconds out from the packet's arrival is not believed.
_MOST_DRIFT = 3.0
_START_CODE = b"\0\0\0\1"


def write_mp4(spool: Path, target: Path) -> None:
    """Copy H.264 as it is, and encode anything else as H.264, which alone plays everywhere.

    Raises:
        ValueError: None of the packets decodes.
    """
    ticks = _ticks(spool)
    frames = _frames(spool, ticks)
    if (first := next(frames, None)) is None:
        raise ValueError("no frame of it decodes")
    coding = next(read_packets(spool)).coding
    with av.open(f"file:{target}", "w", "mp4", {"movflags": "faststart"}) as container:
        if coding.codec == "h264" and first.format.name in ("yuv420p", "yuvj420p"):
            size = {"width": first.width, "height": first.height}
            stream = cast(VideoStream, container.add_mux_stream("h264", None, **size))
            packets = _copied(spool, ticks)
        else:
            stream = _add_encoder(container, first)
            packets = _encoded(chain([first], frames), stream)
        if coding.rotation:
            stream.set_display_rotation(coding.rotation)
        for packet in packets:
            packet.stream = stream
            container.mux(packet)


def _ticks(spool: Path) -> list[int]:
    """When each packet is shown. Packets come in bursts, so stamps go before times of arrival."""
    pairs = [(packet.time, packet.stamp) for packet in read_packets(spool)]
    offset = statistics.median([time - s for time, s in pairs if s is not None] or [0])
    times = [
        stamp + offset if stamp is not None and abs(stamp + offset - time) < _MOST_DRIFT else time
        for time, stamp in pairs
    ]
    # No two may be the same, and those that are keep their order.
    order = sorted(range(len(times)), key=times.__getitem__)
    wanted = (round((times[number] - times[order[0]]) / _TICK) for number in order)
    rising = accumulate(wanted, lambda before, tick: max(tick, before + 1))
    return [tick for _, tick in sorted(zip(order, rising, strict=True))]


def _frames(spool: Path, ticks: list[int]) -> Iterator[av.VideoFrame]:
    decoder = None
    for stored, tick in zip(read_packets(spool), ticks, strict=True):
        if decoder is None:
            decoder = cast(VideoCodecContext, av.CodecContext.create(stored.coding.codec, "r"))
            decoder.extradata, decoder.thread_count = stored.coding.extradata or None, 1
        packet = av.Packet(stored.data)
        packet.pts = tick
        with suppress(av.InvalidDataError):
            yield from decoder.decode(packet)
    if decoder:
        yield from decoder.decode(None)


def _copied(spool: Path, ticks: list[int]) -> Iterator[av.Packet[Any]]:
    # Packets are in the order of decoding, and each must be decoded by the time that it is shown.
    rising = sorted(ticks)
    delay = max(decoded - shown for decoded, shown in zip(rising, ticks, strict=True))
    step = max(1, rising[-1] // max(1, len(ticks) - 1))
    for stored, shown, decoded in zip(read_packets(spool), ticks, rising, strict=True):
        packet = av.Packet(_with_start_codes(stored))
        packet.time_base, packet.is_keyframe = _TICK, stored.is_key
        packet.pts, packet.dts, packet.duration = shown, decoded - delay, step
        yield packet


def _with_start_codes(packet: VideoPacket) -> bytes:
    """H.264 in the form from which the muxer can take its headers: Annex B, with those in it."""
    extradata = packet.coding.extradata
    if not extradata.startswith(b"\1"):
        return extradata * packet.is_key + packet.data
    units = _parameter_sets(packet.coding) * packet.is_key
    data, width, at = packet.data, (extradata[4] & 3) + 1, 0
    while at < len(data):
        start = at + width
        at = start + int.from_bytes(data[at:start])
        units.append(data[start:at])
    return _START_CODE + _START_CODE.join(units)


def _parameter_sets(coding: Coding) -> list[bytes]:
    """The SPS and PPS units in an MP4's avcC record."""
    data, at, units = coding.extradata, 5, []
    for mask in (0x1F, 0xFF):
        count, at = data[at] & mask, at + 1
        for _ in range(count):
            start = at + 2
            at = start + int.from_bytes(data[at:start])
            units.append(data[start:at])
    return units


def _add_encoder(container: OutputContainer, first: av.VideoFrame) -> VideoStream:
    codec = "libx264" if "libx264" in av.codecs_available else "libvpx-vp9"
    tuning = {"preset": "veryfast", "crf": "26"} if codec == "libx264" else {"deadline": "realtime"}
    stream = cast(VideoStream, container.add_stream(codec, 25, tuning))
    scale = min(1.0, _LONGEST_SIDE / max(first.width, first.height))
    stream.width, stream.height = (
        2 * max(1, round(n * scale / 2)) for n in (first.width, first.height)
    )
    stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _TICK
    stream.codec_context.thread_count = 1  # the cameras need the other cores more
    return stream


def _encoded(frames: Iterator[av.VideoFrame], stream: VideoStream) -> Iterator[av.Packet[Any]]:
    last = -1
    for frame in frames:
        last = max(frame.pts or 0, last + 1)
        size = stream.width, stream.height
        scaled = frame.reformat(*size, "yuv420p", dst_color_range="MPEG", threads=1)
        scaled.pts, scaled.time_base, scaled.pict_type = last, _TICK, 0
        yield from stream.encode(scaled)
    yield from stream.encode()
