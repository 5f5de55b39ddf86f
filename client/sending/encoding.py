"""From frames as they were read to units that are small enough to send."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress

import av
import cv2
import numpy as np

from ...media.decoding import opened
from ...media.geometry import Size
from ...media.images.decoding import decode_image, inspect_image, resize
from ...media.reader import Frame, Sizing
from ...wire import InputError, Limits, Notice
from ...wire.batch import Pixels
from ..flow.lane import Lane
from ..flow.records import Backdrop, Encoded, Gop, Mark, Shot, Unit
from .compressing import Compressor, to_jpeg
from .model_facts import ModelFacts
from .served_model import ServedModel

_PICTURE_SIDE = 1280
_CELLS = (36, 64)
# How often an image is encoded again only to see whether that has become the cheaper way.
_TRIAL_EVERY = 100


class Encoder:
    """One source's frames, in order. Each thread needs its own."""

    def __init__(self, lane: Lane, served: ServedModel) -> None:
        self._lane, self._settings, self._served = lane, lane.shared.settings, served
        self._start(served.facts)

    def _start(self, model: ModelFacts) -> None:
        """Begin afresh, for the first model or for one that has replaced it."""
        self.model = model
        self._shrinker = model.shrinker()
        self._takes = model.takes
        self._compressor = Compressor(
            self._settings.quality,
            exact=model.takes.own_preprocess,
            lossless=model.takes.wants_lossless,
        )
        self._last_cells: Pixels | None = None
        self._trial: tuple[Size, int] | None = None
        self._forwarded = 0

    def encode(self, item: Shot | Gop) -> Unit | None:
        """None for a frame that hardly differs from the last one."""
        if self._served.facts is not self.model:
            self._start(self._served.facts)
        if isinstance(item, Gop):
            shots = shots_of(item) if self._settings.watched else ()
            pictures = [p for shot in shots for p in self.pictures(shot.mark, shot.content)]
            return Unit(marks=item.marks, gop=item, pictures=pictures)
        content = item.content
        try:
            if isinstance(content, Notice):
                return Unit(marks=item.marks, error=content)
            if isinstance(content, bytes):
                return self._from_image(item.mark, content)
            pixels = content() if callable(content) else content
            return self._from_pixels(item.mark, pixels, (pixels.shape[0], pixels.shape[1]))
        except InputError as error:
            return Unit(marks=item.marks, error=error.notice)
        except (av.FFmpegError, ValueError) as error:
            message = f"frame {item.mark.index} cannot be scaled or encoded ({error})"
            return Unit(marks=item.marks, error=Notice("unsupported", f"{message}; check its size"))

    def _from_image(self, mark: Mark, data: bytes) -> Unit | None:
        header, full = inspect_image(data, Limits())
        if header.animated:
            self._lane.warn(
                f"frame {mark.index} holds several pictures, and only the first is read"
            )
        size = self._shrinker.size_for(full)
        known = self._trial and self._trial[0] == full and self._forwarded % _TRIAL_EVERY
        as_it_is = header.kind == "jpeg" or self._takes.own_preprocess
        forward = (size == full and as_it_is) or bool(
            known and self._trial and len(data) <= self._trial[1]
        )
        self._forwarded += 1
        is_shown = self._settings.watched or self._settings.keeps_pixels
        if forward and not self._settings.only_changes and not is_shown:
            return Unit(marks=[mark], frames=[Encoded(mark, data, full)], shape=self.model.shape)
        reduces = size != full and not is_shown
        pixels, fault = decode_image(data, header, self._takes.least(full) if reduces else None)
        if fault:
            self._lane.warn(f"frame {mark.index} may be wrong in part ({fault})")
        return self._from_pixels(mark, pixels, full, data, forward)

    def _from_pixels(
        self, mark: Mark, pixels: Pixels, full: Size, data: bytes = b"", forward: bool = False
    ) -> Unit | None:
        if self._settings.only_changes and not self._has_changed(pixels):
            return None
        if not forward:
            small = self._shrinker.shrink(pixels, self._shrinker.size_for(full))
            made = self._compressor.compress(small, pixels, full, len(data))
            self._trial = full, len(made)
            data = data if 0 < len(data) <= len(made) else made
        encoded = Encoded(mark, data, full, pixels if self._settings.keeps_pixels else None)
        pictures = self.pictures(mark, pixels)
        return Unit(marks=[mark], frames=[encoded], pictures=pictures, shape=self.model.shape)

    def _has_changed(self, pixels: Pixels) -> bool:
        """By the cell that changed most: averaging hides noise, but must not hide a small thing."""
        cells, last = resize(pixels, _CELLS), self._last_cells
        if last is not None and not self._lane.missed:
            change = cv2.norm(cells, last, cv2.NORM_INF) / 255
            if change <= self._settings.min_change:
                return False
        self._last_cells, self._lane.missed = cells.copy(), False
        return True

    def pictures(self, mark: Mark, pixels: object) -> list[Backdrop]:
        """The backdrop to draw this frame's answer on, if anyone is watching."""
        if not self._settings.watched or not isinstance(pixels, np.ndarray):
            return []
        height, width = pixels.shape[:2]
        scale = min(1, _PICTURE_SIDE / max(height, width))
        small = resize(pixels, (max(1, round(height * scale)), max(1, round(width * scale))))
        return [Backdrop(mark, to_jpeg(small, 90), (height, width))]


class Windows:
    """Gathers frames into a clip model's windows. A frame is encoded once, however many hold it."""

    def __init__(self, lane: Lane, window: int, hop: int) -> None:
        self._lane, self._window, self._hop = lane, window, hop
        self._frames: deque[Encoded] = deque(maxlen=window)
        self._new: list[Unit] = []
        self._seen = 0

    def add(self, unit: Unit) -> list[Unit]:
        if unit.error:
            return [unit]
        # A window that spanned a reconnect would show motion that never happened.
        if self._frames and self._frames[-1].mark.run != unit.marks[0].run:
            self.give_up()
        self._seen += 1
        if (self._seen - 1) % self._hop >= self._window:
            self._lane.drop("between_windows", 1)
            return []
        self._frames.extend(unit.frames)
        self._new.append(unit)
        full = self._seen >= self._window and (self._seen - self._window) % self._hop == 0
        return [self._close()] if full else []

    def end(self) -> list[Unit]:
        """A source shorter than one window is answered as one short clip."""
        if self._new and self._seen < self._window and not self._lane.live:
            return [self._close()]
        self.give_up()
        return []

    def _close(self) -> Unit:
        new, self._new = self._new, []
        marks = [mark for unit in new for mark in unit.marks]
        pictures = [picture for unit in new for picture in unit.pictures]
        return Unit(marks=marks, frames=list(self._frames), pictures=pictures, shape=new[0].shape)

    def give_up(self) -> None:
        """Drop the frames that are in no window yet."""
        self._lane.drop("incomplete_window", len(self._new))
        self._frames.clear()
        self._new, self._seen = [], 0


def shots_of(gop: Gop) -> Iterator[Shot]:
    """One for each wanted frame of a GOP, decoded here."""
    done = 0
    with suppress(InputError), opened(gop.data, 1, None) as reader:
        if reader.source.frames == gop.count:
            with closing(reader.read(gop.positions, Sizing(size=gop.size))) as frames:
                for mark, frame in zip(gop.marks, frames, strict=True):
                    done += 1
                    yield Shot(mark, frame.pixels if isinstance(frame, Frame) else _broken(mark))
    yield from (Shot(mark, _broken(mark)) for mark in gop.marks[done:])


def _broken(mark: Mark) -> Notice:
    message = f"frame {mark.index} does not decode from its GOP alone; try without passthrough"
    return Notice("damaged", message)
