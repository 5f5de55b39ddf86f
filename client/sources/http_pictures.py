"""Finding the pictures in an HTTP reply: a snapshot, or an MJPEG stream however it is framed.

Cameras disagree on where a boundary goes and on which headers a part has. A picture says itself
where it starts and ends, so the framing is never read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain

from ...media import signatures
from ...media.images.headers import read_header
from ...media.images.splitting import split_images
from ...wire import InputError

_START = re.compile(rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG\r\n\x1a\n)")
_END = re.compile(rb"\xff\xd9|IEND\xaeB`\x82")
# A stream's first picture starts within this many bytes.
_MOST_FRAMING = 4096
_MOST_BYTES = 2**26


class NoPictures(Exception):
    """The reply is something else, such as a video or a web page."""


class PictureReply:
    """The pictures of one reply, as an iterable of encoded images.

    `pieces` are the reply's bytes as they come, and `size` is its length, or 0 if it states none.
    `is_snapshot` says that it starts with a picture, and not with a stream's framing.
    """

    def __init__(self, pieces: Iterator[bytes], size: int) -> None:
        head = b""
        for piece in pieces:
            head += piece
            if len(head) >= _MOST_FRAMING or _START.search(head):
                break
        kind = signatures.kind_of(head[: signatures.HEAD])
        self.is_snapshot = kind in signatures.IMAGES
        if not self.is_snapshot and (kind or not _START.search(head, 0, _MOST_FRAMING)):
            raise NoPictures
        self._pieces = chain([head], pieces)
        self._read_whole = self.is_snapshot and (0 < size <= _MOST_BYTES or not _START.match(head))

    def __iter__(self) -> Iterator[bytes]:
        held = bytearray()
        for piece in self._pieces:
            held += piece
            if not self._read_whole and _END.search(held, max(0, len(held) - len(piece) - 8)):
                yield from _take_whole(held)
            if len(held) > _MOST_BYTES:
                message = f"no picture ends within {_MOST_BYTES >> 20} MiB; check the address"
                raise InputError("too_large", message)
        # A snapshot that was cut short is passed on too, so that it is answered or counted.
        if self.is_snapshot:
            yield from (bytes(image) for image, _ in split_images(memoryview(held)))


def _take_whole(held: bytearray) -> list[bytes]:
    """Remove and give the pictures up to the last whole one. What follows may yet be completed."""
    pictures, whole, used, position = [], 0, 0, 0
    while found := _START.search(held, position):
        header = read_header(str(found.lastgroup), held, found.start())
        pictures.append(bytes(held[found.start() : header.end]))
        position = max(header.end, found.end())
        if header.complete and _END.search(pictures[-1][-8:]):
            whole, used = len(pictures), position
    del held[:used]
    return pictures[:whole]
