"""Cutting a video into parts that each fit in a request, and that show the model the same pixels.

An input is the positions of the frames for one result: one frame, or a clip. Each cutter is given
the inputs that are still to do, in order, and makes a part from the first few. It reads the file
once, from front to back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import accumulate

import av
import numpy as np

from ...media.decoding import opened
from ...media.images.encoding import to_png
from ...media.reader import Frame, Reader, Sizing
from ...media.video.gops import GopCutter
from ...wire import FrameBatch, InputError, Result

Inputs = Sequence[Sequence[int]]


@dataclass(frozen=True, slots=True)
class VideoPart:
    """A request's body for some inputs. `indices` choose their frames if the body is a video."""

    body: bytes
    inputs: Inputs
    indices: tuple[int, ...] | None = None


class PacketCutter:
    """Copies whole GOPs, with no decoding. It takes and raises what `GopCutter` does."""

    def __init__(self, reader: Reader, stack: ExitStack) -> None:
        self._reader, self._gops = reader, GopCutter(reader, stack)
        self._is_checked = False

    def cut(self, inputs: Inputs, most_bytes: int) -> VideoPart | None:
        """The next part, or None if it cannot be made this way."""
        gops = self._gops
        first = gops.span_of(inputs[0][0]).start
        ends = accumulate((gops.span_of(max(positions)).stop for positions in inputs), max)
        fitting = [end for end in ends if gops.bytes_in(range(first, end)) <= most_bytes]
        if not fitting:
            return None
        inputs, span = inputs[: len(fitting)], range(first, fitting[-1])
        try:
            body = gops.copy(span)
            self._is_checked = self._is_checked or self._looks_the_same(body, span, inputs[0][0])
        except (av.FFmpegError, InputError, StopIteration, ValueError):
            return None
        indices = tuple(gops.place_in(span, at) for each in inputs for at in each)
        return VideoPart(body, inputs, indices) if self._is_checked else None

    def _looks_the_same(self, body: bytes, span: range, position: int) -> bool:
        """A container may turn or colour its frames in a way that the copy has lost."""
        with opened(body, 1, None) as copy:
            if copy.source.frames != len(span):
                return False
            [ours] = self._reader.read([position], Sizing())
            [theirs] = copy.read([self._gops.place_in(span, position)], Sizing())
        return (
            isinstance(ours, Frame)
            and isinstance(theirs, Frame)
            and np.array_equal(ours.pixels, theirs.pixels)
        )


class FrameCutter:
    """Decodes frames here and sends their pixels whole, which works for any video.

    Args:
        reader: The video's reader.
        inputs: All the inputs that it will be asked for.
        stack: Stops the decoder.
    """

    def __init__(self, reader: Reader, inputs: Inputs, stack: ExitStack) -> None:
        positions = sorted({position for each in inputs for position in each})
        frames = stack.enter_context(closing(reader.read(positions, Sizing())))
        self._frames: Iterator[tuple[int, Frame | Result]] = zip(positions, frames, strict=True)
        self._held: dict[int, Frame | Result] = {}

    def cut(self, inputs: Inputs, most_bytes: int) -> VideoPart | Result:
        """The next part, or the failure of a frame that the first input needs."""
        self._held = {at: frame for at, frame in self._held.items() if at >= inputs[0][0]}
        frames: list[Frame] = []
        taken = size = 0
        for positions in inputs:
            found = [self._frame(position) for position in positions]
            failed = next((frame for frame in found if isinstance(frame, Result)), None)
            if failed and not taken:
                return failed
            good = [frame for frame in found if isinstance(frame, Frame)]
            size += sum(frame.pixels.nbytes for frame in good)
            if taken and (failed or size > most_bytes):
                break
            frames += good
            taken += 1
        pack = to_png if sum(frame.pixels.nbytes for frame in frames) > most_bytes else None
        batch = FrameBatch(
            frames=[pack(frame.pixels) if pack else frame.pixels for frame in frames],
            indices=[frame.index for frame in frames],
            times=[frame.time for frame in frames],
        )
        return VideoPart(batch.to_bytes(), inputs[:taken])

    def _frame(self, position: int) -> Frame | Result:
        while position not in self._held:
            read, self._held[read] = next(self._frames)
        return self._held[position]
