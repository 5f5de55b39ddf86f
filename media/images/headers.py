"""What an encoded image says about itself, read without decoding it."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field

from ..body import Buffer
from ..geometry import Size
from ..orientation import Orientation

# Inside coded data, FF 00 is a stuffed byte and FF D0 to FF D7 are restart markers.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_JPEG_START = re.compile(rb"\xff\xd8\xff(\xe1|[\xdb\xe0\xee\xfe]\0)")
_PNG_START = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


@dataclass(slots=True)
class Header:
    """`end` is where the image stops in the data. `size` is as stored, or None if not found.

    `companions` holds the lengths of pictures that follow and belong to this one (MPO: a preview,
    a depth map, a gain map). `animated` says that the file has later pictures or pages, and
    `alpha` that it may have transparent parts.
    """

    kind: str
    end: int
    size: Size | None = None
    turn: Orientation = field(default_factory=Orientation)
    complete: bool = False
    progressive: bool = False
    animated: bool = False
    alpha: bool = False
    companions: list[int] = field(default_factory=list)


def read_header(kind: str, data: Buffer, start: int = 0) -> Header:
    header = Header(kind, end=len(data))
    try:
        {"jpeg": _jpeg, "png": _png, "webp": _webp, "bmp": _bmp}[kind](header, data, start)
    except struct.error:
        header.end, header.complete = len(data), False
    if header.size and min(header.size) <= 0:
        header.size = None
    return header


def _jpeg(header: Header, data: Buffer, start: int) -> None:
    # Segments are stepped over by their lengths, so a thumbnail's markers are never seen.
    position = start + 2
    while found := _MARKER.search(data, position):
        marker, content = data[found.start() + 1], found.end() + 2
        if marker in (0xD8, 0xD9):  # the next image starts, or this one ends
            header.complete = marker == 0xD9
            header.end = found.end() if header.complete else found.start()
            return
        (length,) = struct.unpack_from(">H", data, found.end())
        position = found.end() + length
        # A table, or any segment's length, may be cut with the next image starting in it.
        reach = content if marker >= 0xE0 and length != 16 else position
        if (cut := _JPEG_START.search(data, found.end(), reach + 5)) and cut.start() < reach:
            header.end = cut.start()
            return
        if marker != 0xDA and data[position : position + 1] != b"\xff":
            # No marker follows: either padding, or a cut segment with the next image inside it.
            inside = bytes(data[content : position + 2]).rfind(b"\xff\xd8\xff")
            if inside >= 0 and b"\xff\xd9" not in bytes(data[content + inside : position]):
                header.end = content + inside
                return
        if marker in _FRAME_MARKERS and header.size is None:
            header.size = struct.unpack_from(">xHH", data, content)
            header.progressive = marker == 0xC2
        elif marker == 0xE1 and data[content : content + 6] == b"Exif\0\0":
            header.turn = Orientation.from_exif(bytes(data[content:position]))
        elif marker == 0xE2 and data[content : content + 4] == b"MPF\0":
            header.companions = _companions(bytes(data[content + 4 : position]))


def _companions(tiff: bytes) -> list[int]:
    order = "<" if tiff[:2] == b"II" else ">"
    try:
        (directory,) = struct.unpack_from(f"{order}I", tiff, 4)
        (count,) = struct.unpack_from(f"{order}H", tiff, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, length, table = struct.unpack_from(f"{order}HxxII", tiff, entry)
            if tag == 0xB002:
                rows = range(table + 16, table + length, 16)
                return [struct.unpack_from(f"{order}I", tiff, row + 4)[0] for row in rows]
    except struct.error:
        pass
    return []


def _png(header: Header, data: Buffer, start: int) -> None:
    width, height, colour_type = struct.unpack_from(">IIxB", data, start + 16)
    header.size, header.alpha = (height, width), bool(colour_type & 4)
    position = start + 8
    while not header.complete:
        name = bytes(data[position + 4 : position + 8])
        (length,) = struct.unpack_from(">I", data, position)
        # A cut image may have the next one after it. Only optional chunks may hold a picture.
        if not name.isalpha() or name.isupper():
            reach = position + length + 12 if name.isalpha() else len(data)
            since = position if name.isalpha() else start + 8
            following = _PNG_START.search(data, since, reach + 15)
            if following and following.start() < reach:
                header.end = following.start()
                return
            if not name.isalpha():
                return
        if name == b"eXIf":
            header.turn = Orientation.from_exif(bytes(data[position + 8 : position + 8 + length]))
        header.animated |= name == b"acTL"
        header.alpha |= name == b"tRNS"
        header.complete = name == b"IEND"
        position += length + 12
    header.end = min(position, len(data))


def _webp(header: Header, data: Buffer, start: int) -> None:
    end = start + 8 + struct.unpack_from("<I", data, start + 4)[0]
    header.end, header.complete = min(end, len(data)), end <= len(data)
    position = start + 12
    while position + 8 <= end:
        name, length = struct.unpack_from("<4sI", data, position)
        content = position + 8
        if name == b"VP8X":
            flags, width_bytes, height_bytes = struct.unpack_from("<B3x3s3s", data, content)
            header.animated, header.alpha = bool(flags & 2), bool(flags & 0x10)
            height, width = (int.from_bytes(n, "little") + 1 for n in (height_bytes, width_bytes))
            header.size = (height, width)
        elif name == b"VP8 " and header.size is None:
            width, height = struct.unpack_from("<HH", data, content + 6)
            header.size = (height & 0x3FFF, width & 0x3FFF)
        elif name == b"VP8L" and header.size is None:
            (bits,) = struct.unpack_from("<I", data, content + 1)
            header.size = ((bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1)
            header.alpha = bool(bits >> 28 & 1)
        elif name == b"EXIF":
            header.turn = Orientation.from_exif(bytes(data[content : content + length]))
        position = content + length + length % 2


def _bmp(header: Header, data: Buffer, start: int) -> None:
    length, version = struct.unpack_from("<I8xI", data, start + 2)
    width, height = struct.unpack_from("<HH" if version == 12 else "<ii", data, start + 18)
    header.size, header.complete = (abs(height), width), True
    header.alpha = version >= 56 and data[start + 28 : start + 29] == b"\x20"  # 32 bits a pixel
    # Writers often get the length wrong, so it counts only where another BMP starts.
    if length > 26 and data[start + length : start + length + 2] == b"BM":
        header.end = start + length
