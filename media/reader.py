"""What every opened body offers: facts, a timeline, and the frames at given positions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

from ..wire import Limits, Notice, Options, Result, Source
from ..wire.batch import Pixels
from ..wire.limits import Deadline
from ..wire.results import Rectangle
from .geometry import Size
from .images.thumbnail import thumbnail
from .sampling import Timeline, choose
from .video.stillness import IsAlike

_MOST_WARNINGS = 20


@dataclass(frozen=True, slots=True)
class Frame:
    """One picture: uint8 RGB [H, W, 3], upright and with square pixels.

    Attributes:
        index: The frame's number in its source, from 0.
        time: Seconds since the source's first frame, or None for an image that has no time.
        pixels: The picture itself.
        region: The part of the source frame that `pixels` shows, as x1, y1, x2, y2. The pixels
            may have been scaled, so positions are mapped back through it.
    """

    index: int
    time: float | None
    pixels: Pixels
    region: Rectangle

    @property
    def source_size(self) -> tuple[int, int]:
        """The height and width in which boxes are measured, if this frame has not been cropped."""
        return round(max(self.region[1::2])), round(max(self.region[::2]))


# A frame that could not be read comes as a Result with its error, so that none is lost silently.
Frames = Generator[Frame | Result, None, None]


@dataclass(frozen=True, slots=True)
class HeldFrame:
    """A decoded frame of which only a thumbnail has been made, since it may never be needed.

    `paint` gives the pixels that `Frame` would have, and `nbytes` is the memory held until then.
    """

    index: int
    time: float | None
    region: Rectangle
    thumbnail: Pixels
    nbytes: int
    paint: Callable[[], Pixels]

    def frame(self) -> Frame:
        return Frame(self.index, self.time, self.paint(), self.region)


HeldFrames = Generator[HeldFrame | Result, None, None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Sizing:
    """`size` is the exact size to give. `needed` maps a frame's size to the least that will do."""

    size: Size | None = None
    needed: Callable[[Size], Size] | None = None

    def least(self, full: Size) -> Size | None:
        return self.size or (self.needed(full) if self.needed else None)


@dataclass(frozen=True, slots=True)
class Budget:
    """What a reader may spend."""

    limits: Limits
    threads: int
    deadline: Deadline


class Reader(ABC):
    source: Source
    timeline: Timeline
    # Whether an earlier workflow node has chosen its frames, so that all of them are to be read.
    is_sampled = False

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.warnings: list[Notice] = []
        # Whether reading proved the timeline wrong and replaced it.
        self.recounted = False

    def warn(self, code: str, message: str) -> None:
        notice = Notice(code, message)
        if len(self.warnings) == _MOST_WARNINGS:
            notice = Notice(code, "there are more warnings like those above")
        if notice not in self.warnings and len(self.warnings) <= _MOST_WARNINGS:
            self.warnings.append(notice)

    def choose(self, options: Options) -> list[int]:
        return choose(self.timeline, options)

    def read(self, positions: Sequence[int], sizing: Sizing, buffer: int = 64 * 2**20) -> Frames:
        """One item for each position, in their order.

        Positions that go backwards are read in sorted groups of at most `buffer` bytes.
        """
        if all(earlier < later for earlier, later in pairwise(positions)):
            yield from self.read_rising(positions, sizing)
            return
        height, width = sizing.size or (self.source.height or 1080, self.source.width or 1920)
        step = max(1, buffer // (height * width * 3))
        for first in range(0, len(positions), step):
            group = positions[first : first + step]
            rising = sorted(set(group))
            with closing(self.read_rising(rising, sizing)) as frames:
                found = dict(zip(rising, frames, strict=True))
            yield from (found[position] for position in group)

    def hold(
        self, positions: Sequence[int], sizing: Sizing, side: int, is_alike: IsAlike | None = None
    ) -> HeldFrames:
        """Like `read_rising`, with thumbnails whose longer side is from `side` to twice that.

        Given `is_alike`, a video's still stretches are not decoded. Their frames repeat the one
        before them, and have its very thumbnail. The last frame is never such a one.
        """
        with closing(self.read_rising(positions, sizing)) as frames:
            for frame in frames:
                yield frame if isinstance(frame, Result) else _held(frame, side)

    @abstractmethod
    def read_rising(self, positions: Sequence[int], sizing: Sizing) -> Frames:
        """One item for each position, where positions only rise."""


def _held(frame: Frame, side: int) -> HeldFrame:
    pixels = frame.pixels
    small = thumbnail(pixels, side)
    return HeldFrame(frame.index, frame.time, frame.region, small, pixels.nbytes, lambda: pixels)
