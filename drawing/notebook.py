"""The annotated pictures that results and predictions show in a notebook.

Nothing is decoded or drawn until a notebook asks. Until then a record holds only the way back to
its frames, so a program that keeps a million results does not keep their pictures.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np

from ..common.stamps import stamp_of
from ..media.decoding import opened
from ..media.images.decoding import fitted, resize
from ..media.images.encoding import to_jpeg, to_png
from ..media.reader import Frame, Sizing
from ..wire import InputError, Options, Prediction, Result
from ..wire.batch import Pixels
from ..wire.display import set_painter
from .overlay import Overlay
from .sheet import contact_sheet

# The most that all of a program's predictions together keep of inputs that are not files.
KEPT_BYTES = 64 * 2**20

_WIDTH, _HEIGHT = 960, 640
_MOST_FRAMES = 6


class InputFile:
    """A file that was answered. Once it has changed, the answers are no longer drawn on it."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp = path.absolute(), stamp_of([path])

    def get(self) -> Path | None:
        return self._path if stamp_of([self._path]) == self._stamp else None


class InputBytes:
    """A body that was answered. It is let go of with its records, or when newer ones need room."""

    _lock = threading.Lock()
    # The sizes of the latest bodies, oldest first. One that is gone counts until its turn comes.
    _latest: dict[weakref.ref[InputBytes], int] = {}  # noqa: RUF012
    _total = 0

    def __init__(self, data: bytes) -> None:
        self._data: bytes | None = data
        with self._lock:
            self._latest[weakref.ref(self)] = size = max(len(data), 2**14)
            InputBytes._total += size
            while InputBytes._total > KEPT_BYTES:
                oldest = next(iter(self._latest))
                InputBytes._total -= self._latest.pop(oldest)
                if held := oldest():
                    held._data = None

    def get(self) -> bytes | None:
        return self._data


Input = InputFile | InputBytes


def illustrate(prediction: Prediction, sent: Input, options: Options) -> None:
    """Let a prediction, and each of its results, show on the frames of what was `sent`."""
    set_painter(prediction, partial(_paint_prediction, sent, options))
    painter = partial(_paint_result, sent, None)
    for result in prediction.results:
        set_painter(result, painter)


def illustrate_streamed(result: Result, file: InputFile | None, index: int | None = None) -> None:
    """Let a stream's result show on its own `pixels`, or else on its frame in `file`.

    `index` is the frame's number in that file, if it is not the result's.
    """
    if file or result.pixels is not None:
        set_painter(result, partial(_paint_result, file, index))


def _paint_result(sent: Input | None, index: int | None, result: Result, kind: str) -> bytes | None:
    pixels = result.pixels
    if pixels is None and sent:
        index = result.index if index is None else index
        pixels = next((found for _, found in _frames(sent, [index])), None)
    # One result does not know the counts so far, so it goes without lines and zones.
    return None if pixels is None else _encoded(_drawn(Overlay(), pixels, result, 1), kind)


def _paint_prediction(
    sent: Input, options: Options, prediction: Prediction, kind: str
) -> bytes | None:
    """One frame, or a sheet of some that are evenly spaced. The last has the final counts."""
    results = sorted(prediction.results, key=lambda result: result.index)
    count = min(len(results), _MOST_FRAMES)
    chosen = {results[round(at)].index for at in np.linspace(0, len(results) - 1, count)}
    overlay, rest = Overlay(options.lines, options.zones), iter(results)
    tiles: list[tuple[Pixels, list[str]]] = []
    columns = 1 if len(chosen) == 1 else 2 if len(chosen) in (2, 4) else 3
    for index, pixels in _frames(sent, sorted(chosen)):
        for result in rest:
            overlay.update(result)
            if result.index == index:
                is_wide = pixels.shape[1] > pixels.shape[0]
                columns = min(columns, 2) if is_wide and not tiles else columns
                time = "" if result.time is None else f", {result.time:.2f} s"
                tiles.append((_drawn(overlay, pixels, result, columns), [f"frame {index}{time}"]))
                break
    if not tiles:
        return None
    return _encoded(tiles[0][0] if len(results) == 1 else contact_sheet(tiles, columns), kind)


def _frames(sent: Input, indices: Sequence[int]) -> Iterator[tuple[int, Pixels]]:
    """Those of the frames that can still be read, and that show their whole source."""
    if (source := sent.get()) is None:
        return
    with suppress(InputError, OSError), opened(source, None, None) as reader:
        known = reader.timeline.indices
        positions = [known.index(index) for index in indices if known.count(index) == 1]
        with closing(reader.read(positions, Sizing())) as frames:
            for frame in frames:
                if isinstance(frame, Frame) and not any(frame.region[:2]):
                    # A frame batch may hold scaled frames, and boxes are in the source's pixels.
                    yield frame.index, resize(frame.pixels, frame.source_size)


def _drawn(overlay: Overlay, pixels: Pixels, result: Result, columns: int) -> Pixels:
    return overlay.draw(fitted(pixels, _HEIGHT, _WIDTH // columns), result, pixels.shape[:2])


def _encoded(pixels: Pixels, kind: str) -> bytes:
    return to_jpeg(pixels, 88) if kind == "jpeg" else to_png(pixels)
