"""The part of a video's picture that its container says to show.

FFmpeg reads MP4's `clap` box and Matroska's `PixelCrop` elements, but it leaves the cropping to
its caller, and PyAV does not pass the numbers on. So they are read here.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import av
from av.video.stream import VideoStream

from ..body import Body
from ..geometry import Size

# Where the content of a box or an element starts and ends in the file.
Span = tuple[int, int]

_MOST_CHILDREN = 10_000
_SAMPLE_ENTRY = 78  # the bytes of fixed fields that come before a sample entry's own boxes
_SEGMENT, _TRACKS, _TRACK, _TYPE, _VIDEO = 0x18538067, 0x1654AE6B, 0xAE, 0x83, 0xE0
_WIDTH, _HEIGHT, _BOTTOM, _TOP, _LEFT, _RIGHT = 0xB0, 0xBA, 0x54AA, 0x54BB, 0x54CC, 0x54DD


@dataclass(frozen=True, slots=True)
class Aperture:
    """A window of `size`, at `top` and `left` in a picture of the size `stored`."""

    stored: Size
    size: Size
    top: int
    left: int

    def window(self, decoded: Size) -> tuple[slice, slice]:
        """The rows and the columns to keep of a frame of this size."""
        if decoded == self.size:  # the bitstream states the same crop, and it is done
            return slice(0, decoded[0]), slice(0, decoded[1])

        def side(axis: int, start: int) -> slice:
            scale = decoded[axis] / self.stored[axis]
            first = int(start * scale)
            return slice(first, first + max(1, int(self.size[axis] * scale)))

        return side(0, self.top), side(1, self.left)

    def unless_done(self, coded: Size, decoded: Size) -> Aperture | None:
        """None if the decoder, in going from `coded` to `decoded`, has cut the same margins."""
        sides = zip(self.stored, self.size, coded, decoded, strict=True)
        return None if all(a - b == c - d for a, b, c, d in sides) else self


def stream_aperture(stream: VideoStream) -> Aperture | None:
    """The crop of a pipe or an address, whose header cannot be read a second time.

    FFmpeg has kept its margins, and writes them into a header of our own. The stored size is then
    the decoder's, so `unless_done` must tell whether the bitstream states the same crop.
    """
    header = io.BytesIO()
    try:
        with av.open(header, "w", "matroska") as container:
            copy = container.add_stream_from_template(stream, opaque=True)
            container.start_encoding()
            return find_aperture(Body(header.getvalue()), "matroska", copy)
    except (av.FFmpegError, ValueError):
        return None


def find_aperture(body: Body, container: str, stream: VideoStream) -> Aperture | None:
    """None if the whole picture is shown. Players ignore a crop that makes no sense, as here."""
    read = {"mov": _in_mp4, "matroska": _in_matroska}.get(container)
    try:
        found = read(body, stream) if read else None
    except (struct.error, LookupError, ZeroDivisionError):
        return None
    if found is None or found.size == found.stored:
        return None
    sides = zip((found.top, found.left), found.size, found.stored, strict=True)
    return found if all(0 <= at < at + length <= whole for at, length, whole in sides) else None


def _in_mp4(body: Body, stream: VideoStream) -> Aperture | None:
    def child(span: Span, *path: bytes) -> Span:
        for name in path:
            span = dict(_boxes(body, span))[name]
        return span

    movie = next((span for name, span in _boxes(body, (0, body.size)) if name == b"moov"), (0, 0))
    for track in (span for name, span in _boxes(body, movie) if name == b"trak"):
        head = body.read(child(track, b"tkhd")[0], 24)
        if struct.unpack_from(">i", head, 20 if head[0] else 12)[0] != stream.id:
            continue
        start, end = child(track, b"mdia", b"minf", b"stbl", b"stsd")
        _, (start, end) = next(_boxes(body, (start + 8, end)), (b"", (0, 0)))
        width, height = struct.unpack(">HH", body.read(start + 24, 4))
        clap = child((start + _SAMPLE_ENTRY, end), b"clap")
        # Four fractions: the window's size, and how far its centre is from the picture's.
        terms = struct.unpack(">8i", body.read(clap[0], 32))
        across, down, right, lower = (terms[at] / terms[at + 1] for at in range(0, 8, 2))
        top, left = int((height - down) / 2 + lower), int((width - across) / 2 + right)
        return Aperture((height, width), (round(down), round(across)), top, left)
    return None


def _boxes(body: Body, span: Span) -> Iterator[tuple[bytes, Span]]:
    position, end = span
    for _ in range(_MOST_CHILDREN):
        if position + 8 > end:
            return
        head, start = body.read(position, 16), position + 8
        length, name = struct.unpack_from(">I4s", head)
        if length == 1:
            length, start = struct.unpack_from(">Q", head, 8)[0], start + 8
        position = max(start, position + length) if length else end
        yield name, (start, min(position, end))


def _in_matroska(body: Body, stream: VideoStream) -> Aperture | None:
    def named(span: Span, wanted: int) -> Iterator[Span]:
        return (inner for name, inner in _elements(body, span) if name == wanted)

    def numbers(span: Span) -> dict[int, int]:
        short = ((name, a, b - a) for name, (a, b) in _elements(body, span) if 0 <= b - a <= 8)
        return {name: int.from_bytes(body.read(start, length)) for name, start, length in short}

    segment = next(named((0, body.size), _SEGMENT), (0, 0))
    tracks = named(next(named(segment, _TRACKS), (0, 0)), _TRACK)
    videos = (track for track in tracks if numbers(track).get(_TYPE) == 1)
    place = sum(other.index < stream.index for other in stream.container.streams.video)
    fields = numbers(next(named(next(islice(videos, place, None), (0, 0)), _VIDEO), (0, 0)))
    top, bottom, left, right = (fields.get(name, 0) for name in (_TOP, _BOTTOM, _LEFT, _RIGHT))
    height, width = fields[_HEIGHT], fields[_WIDTH]
    return Aperture((height, width), (height - top - bottom, width - left - right), top, left)


def _elements(body: Body, span: Span) -> Iterator[tuple[int, Span]]:
    position, end = span
    for _ in range(_MOST_CHILDREN):
        if position >= end:
            return
        head = body.read(position, 12)
        name_width = 9 - head[0].bit_length()
        width = 9 - head[name_width].bit_length()
        length = int.from_bytes(head[name_width : name_width + width]) & ((1 << 7 * width) - 1)
        start = position + name_width + width
        position = min(start + length, end)
        yield int.from_bytes(head[:name_width]), (start, position)
