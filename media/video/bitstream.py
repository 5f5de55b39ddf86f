"""What each packet holds, read from its first bytes.

Timestamps can be missing, repeated or out of order, so the order in which frames are shown is
taken from the bitstream, as the decoder takes it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

START_CODE = re.compile(rb"\0\0\x01")


class Unplannable(Exception):
    """Only a decoder can tell which frames this stream gives."""


class CorruptPacket(Unplannable):
    """The packet is not of this codec at all. Some decoders pass over such a one in silence."""


class Picture(NamedTuple):
    """`order` sorts the pictures of a GOP as they are shown. `layer` is HEVC's temporal layer."""

    order: int
    layer: int = 0


class Inspector:
    """Follows one stream. This base suits codecs with one frame a packet, shown in order."""

    def __init__(self, extradata: bytes) -> None:
        self._extradata = extradata
        # Whether a packet has brought settings that a fresh decoder would not have.
        self.reconfigured = False
        # Whether the last packet brought a sequence header of its own.
        self.configures = False
        # Whether the last picture needs no other. VP8, VP9, MPEG, H.264 and HEVC tell.
        self.stands_alone = False
        # Counts the times that the sequence header has changed.
        self.header_version = 0
        self._header = b""
        # The last size stated, padding and all. Only H.264 and HEVC tell.
        self.size = (0, 0)

    def inspect(self, packet: memoryview) -> Picture | None:
        """The packet's picture, or None if it gives no frame."""
        return Picture(0)

    def reconfigure(self, extradata: bytes) -> None:
        self.reconfigured = True
        self.header_version += 1

    def note_settings(self, unit: bytes, *, whole: bool) -> None:
        unit = unit.rstrip(b"\0")
        new = unit not in self._extradata
        self.configures |= whole
        self.reconfigured |= new
        if whole:
            self.header_version += unit != self._header if self._header else new
            self._header = unit


class Av1(Inspector):
    def inspect(self, packet: memoryview) -> Picture | None:
        if not 1 <= packet[0] >> 3 <= 15:  # the type of its first unit
            raise CorruptPacket
        return Picture(0)


class Vp8(Inspector):
    def inspect(self, packet: memoryview) -> Picture | None:
        if not packet[0] & 1 and bytes(packet[3:6]) != b"\x9d\x01\x2a":  # a keyframe's mark
            raise CorruptPacket
        self.stands_alone = not packet[0] & 1
        return Picture(0) if packet[0] & 0x10 else None


class Vp9(Inspector):
    def inspect(self, packet: memoryview) -> Picture | None:
        if packet[0] >> 6 != 2:  # every frame's mark
            raise CorruptPacket
        superframe = packet[-1] & 0xE0 == 0xC0
        flags = packet[0] << 1 if packet[0] & 0x30 == 0x30 else packet[0]  # profile 3 adds a bit
        shows_existing, shows = flags & 0x08, flags & 0x02
        self.stands_alone = not flags & 0x0C
        return Picture(0) if superframe or shows_existing or shows else None


class Mpeg2(Inspector):
    """A B-picture is shown before the last I- or P-picture, which waits for the next of those."""

    _PICTURE, _SEQUENCE = 0x00, (0xB3,)

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._anchors = 0

    def inspect(self, packet: memoryview) -> Picture | None:
        start = None
        for start in annex_b(packet):
            if packet[start] in self._SEQUENCE:
                self.note_settings(unit_at(packet, start), whole=True)
            elif packet[start] == self._PICTURE:
                kind = self._kind(packet, start)
                self.stands_alone = kind == "I"
                if kind == "B":
                    return Picture(2 * self._anchors)
                self._anchors += 1
                return Picture(2 * self._anchors + 1)
        if start is None:
            raise Unplannable
        return None

    def _kind(self, packet: memoryview, start: int) -> str | None:
        return {1: "I", 3: "B"}.get(packet[start + 2] >> 3 & 7)


class Mpeg4(Mpeg2):
    _PICTURE, _SEQUENCE = 0xB6, tuple(range(0x20, 0x30))  # type: ignore[assignment]
    _PLANE = re.compile(rb"\0\0\x01\xb6")

    def _kind(self, packet: memoryview, start: int) -> str | None:
        # DivX and Xvid pack two pictures into a packet and follow it with an empty one.
        if len(packet) - start <= 4 or self._PLANE.search(packet, start):
            raise Unplannable
        return {0: "I", 2: "B"}.get(packet[start + 1] >> 6)


def annex_b(data: memoryview) -> Iterator[int]:
    """The offset of each unit that follows a start code."""
    return (found.end() for found in START_CODE.finditer(data))


def unit_at(data: memoryview, start: int) -> bytes:
    following = START_CODE.search(data, start)
    return bytes(data[start : following.start() if following else None])
