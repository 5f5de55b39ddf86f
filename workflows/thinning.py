"""Passing on the frames that a tracker may need, in no more bytes than one transfer takes.

A node cannot ask the detector that comes after it. So it passes on every frame in which the picture
has changed, and the detector chooses among those.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import simplejpeg

from ..analysis.adaptive.change import Look, side_for, stillness_test
from ..analysis.adaptive.rate import LONGEST_STEP
from ..media import Frame
from ..media.reader import Reader, Sizing
from ..media.windows import TOP_RATE
from ..wire import Result
from ..wire.batch import Pixels
from ..wire.limits import thinned

_QUALITY = 95


class Thinning:
    """Leaves out still frames. If the rest are too large they become JPEGs, and then fewer.

    Args:
        reader: The request's frames. It gets a warning if frames had to go that were not still.
        reply_bytes: The largest transfer. Half of that is used, since the server holds copies.
        tile: The side of the detector's tiles, in which it finds much smaller things.
    """

    def __init__(self, reader: Reader, reply_bytes: int, tile: int | None) -> None:
        self._side = side_for((reader.source.height or 0, reader.source.width or 0), tile)
        self._is_alike = stillness_test(tile)
        self._reader, self._most_bytes = reader, reply_bytes // 2
        self._least_step = 0.0

    def read(
        self, positions: Sequence[int], sizing: Sizing
    ) -> Generator[Frame | Result | None, None, None]:
        """One item for each position, which is None for a frame that is left out."""
        last: Look | None = None
        before: Look | None = None
        with closing(self._reader.hold(positions, sizing, self._side, self._is_alike)) as frames:
            for count, frame in enumerate(frames, 1):
                if isinstance(frame, Result):
                    yield frame
                    continue
                look = Look(frame.index, frame.time, frame.region, frame.thumbnail)
                is_repeat, before = look.repeats(before), look
                if is_repeat or (last and count < len(positions) and self._is_spare(look, last)):
                    yield None
                else:
                    last = look
                    yield frame.frame()

    def fit(self, frames: Iterator[Frame], may_compress: bool) -> list[Frame]:
        """As many of `frames` as fit. One that was compressed has its JPEG as a row of pixels."""
        kept: list[Frame] = []
        size, compresses = 0, False
        for frame in frames:
            if kept and _moment(frame) - _moment(kept[-1]) < self._least_step:
                continue
            kept.append(_compressed(frame) if compresses else frame)
            size += kept[-1].pixels.nbytes
            while len(kept) > 1:
                is_too_large = size > self._most_bytes
                if is_too_large and may_compress and not compresses:
                    kept, compresses = [_compressed(each) for each in kept], True
                elif is_too_large or len(kept) > self._reader.budget.limits.results:
                    kept = self._fewer(kept)
                else:
                    break
                size = sum(each.pixels.nbytes for each in kept)
        return kept

    def _is_spare(self, look: Look, last: Look) -> bool:
        step = look.moment - last.moment
        return step < self._least_step or (step < 0.98 * LONGEST_STEP and last.shows_all([look]))

    def _fewer(self, frames: list[Frame]) -> list[Frame]:
        self._least_step = max(1.5 * self._least_step, 1.5 / TOP_RATE)
        warning = thinned("what a node can pass on")
        self._reader.warn(warning.code, warning.message)
        kept = frames[:1]
        for frame in frames[1:]:
            if _moment(frame) - _moment(kept[-1]) >= self._least_step:
                kept.append(frame)
        return kept


def content_of(frame: Frame) -> Pixels | bytes:
    """What a frame batch holds for a frame that `fit` has kept."""
    return frame.pixels.tobytes() if frame.pixels.ndim == 1 else frame.pixels


def _compressed(frame: Frame) -> Frame:
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(frame.pixels), _QUALITY)
    return replace(frame, pixels=np.frombuffer(jpeg, np.uint8))


def _moment(frame: Frame) -> float:
    return float(frame.index) if frame.time is None else frame.time
