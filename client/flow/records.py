"""What moves along a stream: from a reader to an encoder, to a sender, and to the caller."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from ...media.geometry import Size
from ...media.reader import Frame, HeldFrame
from ...wire import Notice, Result
from ...wire.batch import Pixels


@dataclass(frozen=True, slots=True)
class FrameInfo:
    """One captured frame. `captured` is by time.monotonic, and `run` counts reconnects."""

    index: int
    time: float | None
    captured: float
    run: int = 0


@dataclass(frozen=True, slots=True)
class CapturedFrame:
    """A frame as it was read: RGB pixels, an encoded image, or why there is neither.

    A function gives the pixels later, so that a frame which is dropped is never converted.
    A primer was answered in an earlier run. It is encoded but neither sent nor counted, so that the
    frames after it are compressed as they would have been in one whole run. `held` has its
    thumbnail, if the reader made one.
    """

    info: FrameInfo
    content: Pixels | bytes | Callable[[], Pixels] | Notice
    is_primer: bool = False
    held: HeldFrame | None = None

    @property
    def infos(self) -> Sequence[FrameInfo]:
        return () if self.is_primer else (self.info,)

    def load(self) -> Pixels | bytes | Notice:
        return self.content() if callable(self.content) else self.content

    @classmethod
    def of(
        cls, info: FrameInfo, read: Frame | HeldFrame | Result, is_primer: bool = False
    ) -> CapturedFrame:
        """From what a `Reader` gives."""
        if isinstance(read, HeldFrame):
            return cls(info, read.paint, is_primer, read)
        content = read.pixels if isinstance(read, Frame) else cast(Notice, read.error)
        return cls(info, content, is_primer)


@dataclass(frozen=True, slots=True)
class Gop:
    """A small video of `count` frames. `infos` are those wanted, at `positions` in it.

    `size` is that of the file it was cut from, which holds even where the stored size changes.
    """

    infos: Sequence[FrameInfo]
    positions: Sequence[int]
    count: int
    data: bytes
    size: Size | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Coding:
    """What decoding one connection's packets needs. `rotation` is in degrees, anticlockwise."""

    codec: str
    extradata: bytes = b""
    rotation: int = 0


JPEGS = Coding("mjpeg")


@dataclass(frozen=True, slots=True)
class VideoPacket:
    """A packet as a camera sent it. It came at `time`, and its own `stamp` is in seconds."""

    coding: Coding
    data: bytes
    is_key: bool
    time: float
    stamp: float | None = None


@dataclass(frozen=True, slots=True)
class Encoded:
    """A frame as it is sent. `size` is the source frame's, and `pixels` is it, if it is kept."""

    info: FrameInfo
    data: bytes | Pixels = field(compare=False)
    size: Size
    pixels: Pixels | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class PreviewImage:
    """A JPEG to draw an answer on. `size` is the source frame's, which boxes are measured in."""

    info: FrameInfo
    jpeg: bytes
    size: Size


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkItem:
    """The least that is sent or dropped: a frame, a window, a GOP, or a frame that has failed.

    `infos` are the frames that are counted with it. Where windows overlap, that is the new ones.
    `then` takes its answers in the caller's place, with the lock held, or none if it is dropped.
    `shape` is that of the model for which its `frames` were encoded.
    """

    infos: Sequence[FrameInfo]
    frames: Sequence[Encoded] = ()
    gop: Gop | None = None
    error: Notice | None = None
    pictures: Sequence[PreviewImage] = ()
    then: Callable[[list[Answered]], None] | None = None
    shape: Hashable = None

    @property
    def size(self) -> int:
        parts = [self.gop] if self.gop else self.frames
        return sum(bytes_in(part.data) for part in parts)


@dataclass(frozen=True, slots=True)
class Answered:
    """A result on its way to the caller, with the frames that count as answered by it.

    `size` is the source frame's, where that is known. `pixels` is that frame if it is kept, or a
    function that decodes it, which must be called in the order of the answers.
    """

    result: Result
    infos: Sequence[FrameInfo]
    pictures: Sequence[PreviewImage]
    size: Size | None = None
    pixels: Pixels | Callable[[], Pixels | None] | None = None


@dataclass(frozen=True, slots=True)
class Resumed:
    """What an earlier run answered of one source.

    Attributes:
        done: The index of each result that is kept.
        next: The index of the frame to go on from.
        results: Reads the kept results, for the stages to see them again.
        refusal: Makes the error for a reason why they do not fit this run.
    """

    done: Sequence[int]
    next: int
    results: Callable[[], Iterator[Result]]
    refusal: Callable[[str], Exception]


def bytes_in(data: bytes | Pixels) -> int:
    return len(data) if isinstance(data, bytes) else data.nbytes


def age(item: CapturedFrame | Gop | WorkItem) -> float:
    """The seconds since its newest frame was captured."""
    return time.monotonic() - item.infos[-1].captured
