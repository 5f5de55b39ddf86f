"""Splitting images that were written end to end."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from .. import signatures
from . import photos
from .headers import Header, read_header

_START = re.compile(rb"\xff\xd8\xff[\xc0-\xfe]|\x89PNG\r\n\x1a\n")
_PADDING = re.compile(rb"[\s\0]*")
# What an HTTP camera sends between two pictures: a boundary, and lines such as Content-Type.
_PART_HEADERS = re.compile(rb"[\0\t\r\n -~]{1,1024}\n")
# Samsung phones append named blocks, some of which are pictures, and a table that ends "SEFT".
_SAMSUNG_BLOCK = re.compile(rb"\0\0...\0\0\0[A-Za-z_]{5}", re.DOTALL)
_SAMSUNG_END = re.compile(rb"SEFH.{8,1000}?SEFT", re.DOTALL)
_MP4 = re.compile(rb"\0\0\0.ftyp", re.DOTALL)


def split_images(data: memoryview) -> Iterator[tuple[memoryview, Header]]:
    """Each image, without what cameras append to one: more pictures, a video, padding."""
    position = 0
    companions: list[int] = []
    while position < len(data):
        kind = signatures.kind_of(bytes(data[position : position + 32]))
        adjoins = kind in signatures.IMAGES
        if not adjoins:
            position, adjoins = _next_start(data, position)
            kind = signatures.kind_of(bytes(data[position : position + 32]))
        if kind is None or kind not in signatures.IMAGES:
            return
        if kind in photos.KINDS:  # nothing says where these end
            yield data[position:], Header(kind, end=len(data) - position)
            return
        header = read_header(kind, data, position)
        length = header.end - position
        if not adjoins and not (header.size and header.complete):
            position += 2  # a chance match in other data
            continue
        # An edited photo may list pictures that it no longer has, so the length must fit too.
        if companions and 0 <= companions[0] - length < 64:
            companions.pop(0)
        else:
            companions = header.companions
            yield data[position : header.end], replace(header, end=length)
        position = max(header.end, position + 2)


def _next_start(data: memoryview, position: int) -> tuple[int, bool]:
    """Where the next image may start, and whether only padding or headers come before it."""
    if _SAMSUNG_BLOCK.match(data, position) and (end := _SAMSUNG_END.search(data, position)):
        position = end.end()
    while found := _START.search(data, position):
        video = _MP4.search(data, position, found.start())
        if video is None:
            gap = (data, position, found.start())
            return found.start(), bool(_PADDING.fullmatch(*gap) or _PART_HEADERS.fullmatch(*gap))
        position = max(_end_of_boxes(data, video.start()), video.end())
    return len(data), False


def _end_of_boxes(data: memoryview, position: int) -> int:
    while position + 16 <= len(data):
        length, name, long_length = struct.unpack_from(">I4sQ", data, position)
        length = long_length if length == 1 else length
        if length < 8 or not name.isalnum() or position + length > len(data):
            break
        position += length
    return position
