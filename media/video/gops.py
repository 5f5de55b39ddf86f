"""Cutting H.264 and HEVC into small videos that decode by themselves, with no re-encoding."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import ExitStack, closing
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import cast

import av
from av.video.stream import VideoStream

from ..reader import Reader
from .plan import Record
from .reader import VideoReader

CODECS = ("h264", "hevc")
MOST_BYTES = 32 * 2**20
_TICK = Fraction(1, 25)


class CannotCut(Exception):
    """A video's packets cannot be copied out. The text says why."""


class GopCutter:
    """Copies runs of whole GOPs out of a video file, which it reads once from front to back.

    A span is a range of packet numbers. A closed GOP shows its own packets and no others, so the
    copy of a span has as many frames as that.

    Args:
        reader: The video's reader.
        stack: Closes the file.

    Raises:
        CannotCut: The copies would not show the same frames.
    """

    def __init__(self, reader: Reader, stack: ExitStack) -> None:
        if not isinstance(reader, VideoReader) or reader.track.codec not in CODECS:
            raise CannotCut("it is not H.264 or HEVC")
        track, self._records = reader.track, reader.track.records
        if track.aperture:
            # In a copy, a crop that the bitstream states too would be applied twice.
            raise CannotCut("its container crops it")
        self._gops = (track.plannable and closed_gops(track.records)) or []
        in_order = sorted(track.records, key=lambda record: record.pts or 0)
        # Each frame's number if those that an edit list hides are counted too, as a copy does.
        self._numbers = [number for number, record in enumerate(in_order) if not record.hidden]
        if not self._gops or len(self._numbers) != reader.source.frames:
            raise CannotCut("it cannot be cut into whole GOPs")
        self._offsets = [0, *accumulate(record.size for record in track.records)]
        self._stream = stack.enter_context(track.open())
        self._packets = stack.enter_context(closing(track.packets()))
        self._held: dict[int, bytes] = {}

    def span_of(self, position: int) -> range:
        """The GOP that holds a frame."""
        place = bisect_right(self._gops, self._numbers[position], key=lambda gop: gop.start)
        return self._gops[place - 1]

    def place_in(self, span: range, position: int) -> int:
        """A frame's position in the copy of `span`."""
        return self._numbers[position] - span.start

    def bytes_in(self, span: range) -> int:
        return self._offsets[span.stop] - self._offsets[span.start]

    def copy(self, span: range) -> bytes:
        """An MP4 of `span`, which starts no earlier than the one before it did."""
        self._held = {number: data for number, data in self._held.items() if number >= span.start}
        while span[-1] not in self._held:
            number, packet = next(self._packets)
            if number >= span.start:
                self._held[number] = bytes(packet)
        return remux(self._stream, [(self._held[n], cast(int, self._records[n].pts)) for n in span])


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
