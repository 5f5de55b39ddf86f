"""From frames as they were read to work items that are small enough to send."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, suppress

import av
import cv2
import numpy as np

from ...media.decoding import opened
from ...media.geometry import Size
from ...media.images.decoding import decode_image, fitted, inspect_image, resize
from ...media.images.encoding import to_jpeg
from ...media.reader import Frame, Sizing
from ...wire import InputError, Limits, Notice
from ...wire.batch import Pixels
from ..flow.lane import Lane
from ..flow.model_facts import ModelFacts
from ..flow.records import CapturedFrame, Encoded, FrameInfo, Gop, PreviewImage, WorkItem, bytes_in
from .compressor import Compressor
from .shrinker import Shrinker

_PICTURE_SIDE = 1280
# The largest frame that is sent as bare pixels to a server on this machine: 720p, or 960x960.
_BARE_BYTES = 3 * 1280 * 720
_CELLS = (36, 64)
# How often an image is encoded again only to see whether that has become the cheaper way.
_TRIAL_EVERY = 100


class Encoder:
    """One source's frames, in order. Each thread needs its own."""

    def __init__(self, lane: Lane) -> None:
        self._lane, self._settings, self._served = lane, lane.settings, lane.shared.served
        self._start(self._served.facts)

    def _start(self, model: ModelFacts) -> None:
        """Begin afresh, for the first model or for one that has replaced it."""
        self.model, settings, takes = model, self._settings, model.takes
        self._shrinker = Shrinker(takes, crop=model.centre_only)
        self._compressor = Compressor(
            settings.quality, exact=takes.own_preprocess, lossless=takes.wants_lossless
        )
        self._most_bare = 0
        if self._served.is_here and not (settings.compress or settings.quality):
            # A whole window must fit in one request.
            room = model.limits.request_bytes // (4 * (model.window or 1))
            self._most_bare = min(_BARE_BYTES, room)
        self._last_cells: Pixels | None = None
        self._trial: tuple[Size, int] = (0, 0), 0  # the size and the bytes of the last one encoded
        self._forwarded = 0

    def encode(self, item: CapturedFrame | Gop) -> WorkItem | None:
        """None for a frame that hardly differs from the last one."""
        if self._served.facts is not self.model:
            self._start(self._served.facts)
        if isinstance(item, Gop):
            frames = captured_frames_of(item) if self._settings.watched else ()
            pictures = [p for frame in frames for p in self.pictures(frame.info, frame.content)]
            return WorkItem(infos=item.infos, gop=item, pictures=pictures)
        try:
            content = item.load()
            if isinstance(content, bytes):
                return self._from_image(item.info, content)
            if isinstance(content, np.ndarray):
                return self._from_pixels(item.info, content, content.shape[:2])
            fault = content
        except InputError as error:
            fault = error.notice
        except (av.FFmpegError, ValueError) as error:
            message = f"frame {item.info.index} cannot be scaled or encoded ({error})"
            fault = Notice("unsupported", f"{message}; check its size")
        return WorkItem(infos=item.infos, error=fault)

    def _from_image(self, info: FrameInfo, data: bytes) -> WorkItem | None:
        header, full = inspect_image(data, Limits())
        if header.animated:
            self._lane.warn(
                f"frame {info.index} holds several pictures, and only the first is read"
            )
        size, takes = self._shrinker.size_for(full), self.model.takes
        is_ready = size == full and (header.kind == "jpeg" or takes.own_preprocess)
        is_cheaper = self._trial[0] == full and len(data) <= self._trial[1]
        forward = is_ready or (is_cheaper and self._forwarded % _TRIAL_EVERY > 0)
        self._forwarded += 1
        is_shown = self._settings.watched or self._settings.keeps_pixels
        if forward and not self._settings.only_changes and not is_shown:
            return self._work_item(Encoded(info, data, full), None)
        reduces = size != full and not is_shown
        pixels, fault = decode_image(data, header, takes.least(full) if reduces else None)
        if fault:
            self._lane.warn(f"frame {info.index} may be wrong in part ({fault})")
        return self._from_pixels(info, pixels, full, data, forward)

    def _from_pixels(
        self, info: FrameInfo, pixels: Pixels, full: Size, data: bytes = b"", forward: bool = False
    ) -> WorkItem | None:
        if self._settings.only_changes and not self._has_changed(pixels):
            return None
        sent: bytes | Pixels = data
        if not forward:
            sent = self._shrinker.shrink(pixels, self._shrinker.size_for(full))
            if sent.nbytes > self._most_bare:
                sent = self._compressor.compress(sent, pixels, full, len(data))
            self._trial = full, bytes_in(sent)
            sent = data if 0 < len(data) <= self._trial[1] else sent
        kept = pixels if self._settings.keeps_pixels else None
        return self._work_item(Encoded(info, sent, full, kept), pixels)

    def _work_item(self, frame: Encoded, pixels: Pixels | None) -> WorkItem:
        shape, pictures = self.model.shape, self.pictures(frame.info, pixels)
        return WorkItem(infos=[frame.info], frames=[frame], pictures=pictures, shape=shape)

    def _has_changed(self, pixels: Pixels) -> bool:
        """By the cell that changed most: averaging hides noise, but must not hide a small thing."""
        cells, last = resize(pixels, _CELLS), self._last_cells
        if last is not None and not self._lane.missed:
            change = cv2.norm(cells, last, cv2.NORM_INF) / 255
            if change <= self._settings.min_change:
                return False
        self._last_cells, self._lane.missed = cells.copy(), False
        return True

    def pictures(self, info: FrameInfo, pixels: object) -> list[PreviewImage]:
        """The preview image to draw this frame's answer on, if anyone is watching."""
        if not self._settings.watched or not isinstance(pixels, np.ndarray):
            return []
        small = fitted(pixels, _PICTURE_SIDE, _PICTURE_SIDE)
        return [PreviewImage(info, to_jpeg(small, 90), pixels.shape[:2])]


def captured_frames_of(gop: Gop) -> Iterator[CapturedFrame]:
    """One for each wanted frame of a GOP, decoded here."""
    done = 0
    with suppress(InputError), opened(gop.data, 1, None) as reader:
        if reader.source.frames == gop.count:
            with closing(reader.read(gop.positions, Sizing(size=gop.size))) as frames:
                for info, frame in zip(gop.infos, frames, strict=True):
                    done += 1
                    yield CapturedFrame(
                        info, frame.pixels if isinstance(frame, Frame) else _broken(info)
                    )
    yield from (CapturedFrame(info, _broken(info)) for info in gop.infos[done:])


def _broken(info: FrameInfo) -> Notice:
    message = f"frame {info.index} does not decode from its GOP alone; try without passthrough"
    return Notice("damaged", message)
