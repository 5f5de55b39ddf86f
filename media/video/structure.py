"""Following a container's chain of elements, to find a cut or a hole.

FFmpeg takes most cuts for normal ends, and steps over a hole to the next thing that it can read.
It says so only in its log, which is shared by the whole process.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..body import Body

# Each walk gives the end of one element after another, and None for a thing that is no element.
Walk = Iterator[int | None]

_SEGMENT, _CLUSTER = b"\x18S\x80g", b"\x1fC\xb6u"
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TS_PACKET, _SYNC = 188, 0x47


class Break(NamedTuple):
    """The element at `position` runs past the end of the file, or is no element."""

    position: int
    overruns: bool


def find_break(body: Body, container: str, most_steps: int) -> Break | None:
    if container not in _WALKS:
        return None
    position = 0
    try:
        for _, end in zip(range(most_steps), _WALKS[container](body), strict=False):
            if end is None or end > body.size:
                return Break(position, end is not None)
            position = end
    except (struct.error, IndexError):
        return Break(position, True)
    return None


def transport_end(body: Body, position: int, pid: int) -> tuple[bool, bool]:
    """Whether a transport stream stops inside a packet, and whether `pid` is seen to end.

    `position` is where its last picture starts.
    """
    position = max(0, min(position, body.size - 4 * 204), body.size - 2**20)
    ended = True
    for packet in _transport_packets(body.read(position, 2**20)):
        if packet[0] != _SYNC:
            break
        if len(packet) < _TS_PACKET:
            return True, ended
        if _carries(packet, pid):
            ended = _is_padded(packet)
    return False, ended


def is_a_join(body: Body, start: int, end: int, pid: int) -> bool:
    """Whether the counter of `pid` jumps only between two pictures, as where files were joined."""
    before = None
    for packet in _transport_packets(body.read(start, min(max(end - start, 0), 2**24))):
        if packet[0] != _SYNC:
            return False
        if len(packet) == _TS_PACKET and _carries(packet, pid):
            jumps = before is not None and (packet[3] - before[3]) % 16 != 1
            if jumps and not packet[1] & 0x40:
                return False
            before = packet
    return True


def _transport_packets(data: bytes) -> Iterator[bytes]:
    for start in (at for at in range(min(204, len(data))) if data[at] == _SYNC):
        for stride in (188, 192, 204):
            if set(data[start : start + 4 * stride : stride]) == {_SYNC}:
                return (data[at : at + _TS_PACKET] for at in range(start, len(data), stride))
    return iter(())


def _carries(packet: bytes, pid: int) -> bool:
    return int.from_bytes(packet[1:3]) & 0x1FFF == pid and bool(packet[3] & 0x10)


def _is_padded(packet: bytes) -> bool:
    """A picture's last packet is padded, unless it happens to fit."""
    length = min(packet[4], 183)
    return bool(packet[3] & 0x20) and (length == 0 or packet[5] == 0 or packet[4 + length] == 0xFF)


def _only_padding(body: Body, position: int) -> bool:
    left = body.size - position
    return left <= 2**20 and not body.read(position, left).strip(b"\0")


def _matroska(body: Body) -> Walk:
    position, end = 0, None
    while position < (end or body.size):
        head = body.read(position, 12)
        name_width = 9 - head[0].bit_length()
        width = 9 - head[name_width].bit_length() if name_width <= 4 else 9
        if width > 8 or head[0] == 0xFF:
            if end or not _only_padding(body, position):
                yield None
            return
        name, unknown = head[:name_width], (1 << 7 * width) - 1  # as live recordings write it
        length = int.from_bytes(head[name_width : name_width + width]) & unknown
        position += name_width + width
        if name == _SEGMENT and length not in (0, unknown):
            end = position + length
        elif name == _CLUSTER:  # its blocks are walked too
            position += length if length != unknown and position + length > body.size else 0
        elif name != _SEGMENT:
            position += length
        yield position


def _avi(body: Body) -> Walk:
    position = 0
    while body.read(position, 4) == b"RIFF":  # a file over 1 GB has several
        (length,) = struct.unpack("<4xI", body.read(position, 8))
        stated = 12 < length < 2**32 - 1  # a pipe leaves it open
        end = position + 8 + length if stated else body.size
        position += 12
        while position + 8 <= end:
            head = body.read(position, 12)
            name, length = struct.unpack_from("<4sI", head)
            if not name.replace(b" ", b"0").replace(b"_", b"0").isalnum():
                if stated or not _only_padding(body, position):
                    yield None
                return
            opens = name == b"LIST" and head[8:] in (b"movi", b"rec ")
            position += 12 if opens else 8 + length
            yield position
            position += position % 2
        position = end + end % 2


def _fragments(body: Body) -> Walk:
    """A plain MP4 has an index, which says better where its frames are."""
    position, fragmented = 0, False
    while position + 8 <= body.size:
        head = body.read(position, 16)
        length, name = struct.unpack_from(">I4s", head)
        length = struct.unpack_from(">Q", head, 8)[0] if length == 1 else length
        fragmented |= name == b"moof"
        position += length
        if length < 8 or not name.isalnum() or position > body.size:
            if fragmented and length >= 8 and name in (b"moof", b"mdat"):
                yield position
            elif fragmented and b"moof" in body.read(position - length, 2**24):
                yield None
            return
        yield position


def _flv(body: Body) -> Walk:
    position = int.from_bytes(body.read(5, 4)) + 4
    while position < body.size:
        head = body.read(position, 11)
        if head[0] & 0x1F not in (8, 9, 18) or head[8:].strip(b"\0"):
            if not _only_padding(body, position):
                yield None
            return
        position += 11 + int.from_bytes(head[1:4])
        yield position
        position += 4


def _ogg(body: Body) -> Walk:
    position = 0
    while position < body.size:
        head = body.read(position, 27 + 255)
        if head[:4] != b"OggS":
            if not _only_padding(body, position):
                yield None
            return
        position += 27 + head[26] + sum(head[27 : 27 + head[26]])
        yield position


def _asf(body: Body) -> Walk:
    (data,) = struct.unpack("<16xQ", body.read(0, 24))
    header = body.read(0, min(data, 2**20))
    if (properties := header.find(_ASF_PROPERTIES)) < 0:
        return
    count, flags, stride = struct.unpack_from("<Q24xII", header, properties + 56)
    if flags & 1 or not stride:  # a broadcast states no count
        return
    start = data + 50
    mark = body.read(start, 3)
    for position in range(start, start + count * stride, stride):
        intact = mark != b"\x82\0\0" or body.read(position, 3) in (mark, b"")
        yield position + stride if intact else None


def _gif(body: Body) -> Walk:
    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    position = 13 + palette(body.read(10, 1)[0])
    while (head := body.read(position, 10))[0] != 0x3B:
        if head[0] not in (0x21, 0x2C):
            if not _only_padding(body, position):
                yield None
            return
        position += 2 if head[0] == 0x21 else 11 + palette(head[9])
        while length := body.read(position, 1)[0]:
            position += 1 + length
        position += 1
        yield position


def _hxvs(body: Body) -> Walk:
    """A camera's own format: pictures and sound with 16-byte headers, and then an index."""
    position = 16
    while position < body.size and (head := body.read(position, 8))[:4] != b"HXFI":
        name, length = struct.unpack("<4sI", head)
        if name not in (b"HXVF", b"HXAF"):
            if not _only_padding(body, position):
                yield None
            return
        position += 16 + length
        yield position


_WALKS: dict[str, Callable[[Body], Walk]] = {
    "matroska": _matroska, "avi": _avi, "mov": _fragments, "flv": _flv, "ogg": _ogg, "asf": _asf,
    "gif": _gif, "hxvs": _hxvs,
}  # fmt: skip
