"""Packets on disk: those of a recording, and those that wait to become a clip."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path

import av

from ...client.flow.records import Coding, VideoPacket
from ...media.body import open_body
from ...media.video.container import open_container, video_streams
from ...wire import InputError, Limits

_VERSION = 1
# A packet's length, whether it is a keyframe, its time, and its stamp or NaN.
_HEAD = struct.Struct("<I?dd")


def append_packets(path: Path, packets: Iterable[VideoPacket]) -> None:
    """Add packets of one coding to a file, which can be read however it is cut short."""
    with path.open("ab") as file:
        for packet in packets:
            if not file.tell():
                coding = packet.coding
                about = [_VERSION, coding.codec, coding.extradata.hex(), coding.rotation]
                file.write(f"{json.dumps(about)}\n".encode())
            stamp = math.nan if packet.stamp is None else packet.stamp
            file.write(_HEAD.pack(len(packet.data), packet.is_key, packet.time, stamp))
            file.write(packet.data)


def read_packets(path: Path) -> Generator[VideoPacket, None, None]:
    """The whole packets in a file that `append_packets` wrote."""
    with path.open("rb") as file:
        _, codec, extradata, rotation = json.loads(file.readline())
        coding = Coding(codec, bytes.fromhex(extradata), rotation)
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            size, is_key, time, stamp = _HEAD.unpack(head)
            if not size or len(data := file.read(size)) < size:
                return
            yield VideoPacket(coding, data, is_key, time, None if math.isnan(stamp) else stamp)


def packets_of_recording(path: Path) -> Generator[VideoPacket, None, None]:
    """A video file's packets, timed from its first. There are none if it is no video."""
    with (
        suppress(av.FFmpegError, InputError, OSError, IndexError, StopIteration),
        open_body(path, Limits()) as body,
    ):
        with open_container(body) as container:
            rotation = next(container.decode(video_streams(container)[0])).rotation
        with open_container(body) as container:
            stream = video_streams(container)[0]
            context, step = stream.codec_context, 1 / float(stream.guessed_rate or 25)
            coding = Coding(context.codec.canonical_name, context.extradata or b"", rotation)
            time = -step
            for packet in container.demux(stream):
                if packet.pts is None or stream.time_base is None:
                    time += step
                else:
                    time = float((packet.pts - (stream.start_time or 0)) * stream.time_base)
                if packet.size:
                    yield VideoPacket(coding, bytes(packet), packet.is_keyframe, time, time)
