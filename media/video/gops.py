"""Cutting H.264 and HEVC into small videos that decode by themselves, with no re-encoding."""

from __future__ import annotations

import io
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

import av
from av.video.stream import VideoStream

from .plan import Record

CODECS = ("h264", "hevc")
MOST_BYTES = 32 * 2**20
_TICK = Fraction(1, 25)


def remux(template: VideoStream, packets: Sequence[tuple[bytes, int]]) -> bytes:
    """An MP4 of these packets, each given with its timestamp, in decoding order.

    Only the order of the timestamps is kept: the caller knows each frame's real time.
    """
    ranks = {stamp: rank for rank, stamp in enumerate(sorted(stamp for _, stamp in packets))}
    delay = max(number - ranks[stamp] for number, (_, stamp) in enumerate(packets))
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream_from_template(template, opaque=True)
        for number, (data, stamp) in enumerate(packets):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, _TICK, number == 0
            packet.pts, packet.dts, packet.duration = ranks[stamp], number - delay, 1
            container.mux(packet)
    return file.getvalue()


def closed_gops(records: Sequence[Record]) -> list[range] | None:
    """The runs of packets that refer to nothing outside themselves, or None if that is unknown.

    An open GOP starts with frames that are shown before its keyframe and need the GOP before it,
    so the two stay together.
    """
    stamps = [record.pts for record in records if record.pts is not None]
    if len(set(stamps)) < len(records) or not records[0].key:
        return None
    least_to_come = list(accumulate(reversed(stamps), min))[::-1]
    most_so_far = list(accumulate(stamps, max))
    starts = [
        number
        for number, record in enumerate(records)
        if record.entry and most_so_far[number] == stamps[number] == least_to_come[number]
    ]
    gops = [range(first, end) for first, end in pairwise([*starts, len(records)])]
    fits = all(sum(records[number].size for number in gop) <= MOST_BYTES for gop in gops)
    return gops if starts[:1] == [0] and fits else None
