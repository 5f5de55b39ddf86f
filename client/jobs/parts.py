"""Cutting a video into parts that each fit in a request, and that show the model the same pixels.

An input is the positions of the frames for one result: one frame, or a clip. Each cutter is given
the inputs that are still to do, in order, and makes a part from the first few. It reads the file
once, from front to back.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av.video.stream import VideoStream

from ...media.decoding import opened
from ...media.reader import Frame, Reader, Sizing
from ...media.video import gops
from ...media.video.reader import VideoReader
from ...wire import FrameBatch, InputError, Result
from ...wire.batch import Pixels

Inputs = Sequence[Sequence[int]]


@dataclass(frozen=True, slots=True)
class VideoPart:
    """A request's body for some inputs. `indices` choose their frames if the body is a video."""

    body: bytes
    inputs: Inputs
    indices: tuple[int, ...] | None = None


class GopCutter:
    """Copies runs of H.264 or HEVC packets into small videos, with no decoding.

    Args:
        path: The video.
        reader: Its reader.
        stack: Closes the file.
    """

    def __init__(self, path: Path, reader: Reader, stack: ExitStack) -> None:
        self._reader = reader
        self._runs: list[range] = []
        self._is_checked = False
        if not isinstance(reader, VideoReader):
            return
        track = reader.track
        self._records = track.records
        is_whole = track.plannable and len(track.records) == reader.source.frames
        if is_whole and track.codec in gops.CODECS:
            self._runs = gops.closed_gops(track.records) or []
            self._offsets = [0, *accumulate(record.size for record in track.records)]
            container = stack.enter_context(av.open(f"file:{path}", metadata_errors="ignore"))
            self._stream = cast(VideoStream, container.streams[track.stream])
            self._packets = enumerate(p for p in container.demux(self._stream) if p.size)
            self._held: dict[int, bytes] = {}

    def cut(self, inputs: Inputs, most_bytes: int) -> VideoPart | None:
        """The next part, or None if it cannot be made this way."""
        if not self._runs:
            return None
        # A closed GOP shows its own packets and no others, so positions and packets end alike.
        first = self._run_of(inputs[0][0]).start
        ends = accumulate((self._run_of(max(positions)).stop for positions in inputs), max)
        fitting = [end for end in ends if self._offsets[end] - self._offsets[first] <= most_bytes]
        if not fitting:
            return None
        inputs, numbers = inputs[: len(fitting)], range(first, fitting[-1])
        try:
            packets = [(self._packet(n, first), cast(int, self._records[n].pts)) for n in numbers]
            body = gops.remux(self._stream, packets)
            is_usable = self._is_checked or self._looks_the_same(body, numbers)
        except (av.FFmpegError, InputError, StopIteration, ValueError):
            is_usable = False
        if not is_usable:
            return None
        self._is_checked = True
        return VideoPart(body, inputs, tuple(at - first for each in inputs for at in each))

    def _run_of(self, position: int) -> range:
        return self._runs[bisect_right(self._runs, position, key=lambda run: run.start) - 1]

    def _packet(self, number: int, first: int) -> bytes:
        if number == first:
            self._held = {n: data for n, data in self._held.items() if n >= first}
        while number not in self._held:
            read, packet = next(self._packets)
            if read >= first:
                self._held[read] = bytes(packet)
        return self._held[number]

    def _looks_the_same(self, body: bytes, numbers: range) -> bool:
        """A container may turn, crop or colour its frames in a way that the copy has lost."""
        with opened(body, 1, None) as copy:
            [ours] = self._reader.read([numbers.start], Sizing())
            [theirs] = copy.read([0], Sizing())
            return (
                copy.source.frames == len(numbers)
                and isinstance(ours, Frame)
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
        pack = _as_png if sum(frame.pixels.nbytes for frame in frames) > most_bytes else None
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


def _as_png(pixels: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
