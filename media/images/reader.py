"""Reading a sequence of separate images."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from ...wire import FrameBatch, InputError, Options, Result, Source
from ...wire.batch import Pixels
from ...wire.results import Rectangle
from ..geometry import Size
from ..reader import Budget, Frame, Frames, Reader, Sizing
from ..sampling import Timeline
from ..threads import ordered_map
from . import photos
from .bundles import Loader
from .decoding import decode_image, inspect_image, resize
from .headers import Header


class StillReader(Reader):
    """`batch` supplies indices, times and regions where the images came with them."""

    def __init__(
        self,
        loaders: Sequence[Loader],
        budget: Budget,
        batch: FrameBatch | None = None,
        headers: Sequence[Header | None] = (),
    ) -> None:
        super().__init__(budget)
        self._loaders = loaders
        self._headers = headers or [None] * len(loaders)
        self.batch = batch = batch or FrameBatch()
        self.warnings += batch.warnings
        count = len(loaders)
        self._times = batch.times or [None] * count
        known = [time for time in self._times if time is not None]
        rising = len(known) == count > 0 and all(a <= b for a, b in pairwise(known))
        self.timeline = Timeline(
            indices=batch.indices or range(count),
            keyframes=range(count),
            times=known if rising else None,
        )
        if batch.source:
            self.source, self.is_sampled = batch.source, True
        else:
            height, width = self._first_size() or (None, None)
            self.source = Source(kind="images", frames=count, width=width, height=height)

    def choose(self, options: Options) -> list[int]:
        # Every workflow node gets the client's options, but only the first may act on them.
        return list(range(len(self._loaders))) if self.is_sampled else super().choose(options)

    def read_rising(self, positions: Sequence[int], sizing: Sizing) -> Frames:
        threads = max(1, min(self.budget.threads, len(positions)))
        return ordered_map(lambda position: self._read_one(position, sizing), positions, threads)

    def load(self, position: int) -> bytes | Pixels:
        """A frame as it was sent, for a caller with a decoder of its own."""
        return self._loaders[position]()

    def inspect(self, position: int, data: bytes) -> tuple[Header, Size]:
        """The header and the upright size of what `load` gave for `position`."""
        return inspect_image(data, self.budget.limits, self._headers[position])

    def place(self, position: int, size: Size) -> tuple[int, float | None, Rectangle]:
        """The index, time and region of the frame at `position`, whose upright size is `size`."""
        region = self.batch.regions[position] if self.batch.regions else (0, 0, size[1], size[0])
        return self.timeline.indices[position], self._times[position], region

    def _first_size(self) -> Size | None:
        if self.batch.regions:
            x1, y1, x2, y2 = self.batch.regions[0]
            return round(abs(y2 - y1)), round(abs(x2 - x1))
        for position, load in enumerate(self._loaders[:100]):
            with suppress(InputError):
                content = load()
                if isinstance(content, bytes):
                    return self.inspect(position, content)[1]
                return content.shape[0], content.shape[1]
        return None

    def _read_one(self, position: int, sizing: Sizing) -> Frame | Result:
        self.budget.deadline.check()
        index, time = self.timeline.indices[position], self._times[position]
        try:
            pixels, size = self._decode(position, sizing)
        except InputError as error:
            return Result(index=index, time=time, error=error.notice)
        _, _, region = self.place(position, size)
        return Frame(index, time, resize(pixels, sizing.size) if sizing.size else pixels, region)

    def _decode(self, position: int, sizing: Sizing) -> tuple[Pixels, Size]:
        index, content = self.timeline.indices[position], self.load(position)
        if not isinstance(content, bytes):
            self.budget.limits.check_frame(*content.shape[:2])
            return content, (content.shape[0], content.shape[1])
        header, size = self.inspect(position, content)
        pixels, fault = decode_image(content, header, sizing.least(size))
        if fault:
            self.warn("damaged", f"frame {index} may be wrong in part ({fault}); send it again")
        if header.animated and header.kind in photos.KINDS:
            message = f"frame {index} has several pages, and only the first was read"
            self.warn("skipped", f"{message}; send that file by itself to have them all")
        elif header.animated:
            message = f"frame {index} is an animation, and only its first picture was read"
            self.warn("skipped", f"{message}; convert it to MP4 or GIF")
        return pixels, size
