"""From frames as they were read to work items that are small enough to send."""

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
from ..flow.records import CapturedFrame, Encoded, FrameInfo, Gop, PreviewImage, WorkItem, bytes_in
from .compressor import Compressor, to_jpeg
from .model_facts import ModelFacts
from .served_model import ServedModel

_PICTURE_SIDE = 1280
# The largest frame that is sent as bare pixels to a server on this machine: 720p, or 960x960.
_BARE_BYTES = 3 * 1280 * 720
_CELLS = (36, 64)
# How often an image is encoded again only to see whether that has become the cheaper way.
_TRIAL_EVERY = 100


class Encoder:
    """One source's frames, in order. Each thread needs its own."""

    def __init__(self, lane: Lane, served: ServedModel) -> None:
        self._lane, self._settings, self._served = lane, lane.settings, served
        self._start(served.facts)

    def _start(self, model: ModelFacts) -> None:
        """Begin afresh, for the first model or for one that has replaced it."""
        self.model = model
        self._shrinker = model.shrinker()
        self._takes = model.takes
        # A whole window must fit in one request.
        self._most_bare = min(_BARE_BYTES, model.request_bytes // (4 * (model.window or 1)))
        self._compressor = Compressor(
            self._settings.quality,
            exact=model.takes.own_preprocess,
            lossless=model.takes.wants_lossless,
        )
        self._last_cells: Pixels | None = None
        self._trial: tuple[Size, int] | None = None
        self._forwarded = 0

    def encode(self, item: CapturedFrame | Gop) -> WorkItem | None:
        """None for a frame that hardly differs from the last one."""
        if self._served.facts is not self.model:
            self._start(self._served.facts)
        if isinstance(item, Gop):
            captured_frames = captured_frames_of(item) if self._settings.watched else ()
            pictures = [
                p
                for captured_frame in captured_frames
                for p in self.pictures(captured_frame.info, captured_frame.content)
            ]
            return WorkItem(infos=item.infos, gop=item, pictures=pictures)
        content = item.content
        try:
            if isinstance(content, Notice):
                return WorkItem(infos=item.infos, error=content)
            if isinstance(content, bytes):
                return self._from_image(item.info, content)
            pixels = content() if callable(content) else content
            return self._from_pixels(item.info, pixels, (pixels.shape[0], pixels.shape[1]))
        except InputError as error:
            return WorkItem(infos=item.infos, error=error.notice)
        except (av.FFmpegError, ValueError) as error:
            message = f"frame {item.info.index} cannot be scaled or encoded ({error})"
            return WorkItem(
                infos=item.infos, error=Notice("unsupported", f"{message}; check its size")
            )

    def _from_image(self, info: FrameInfo, data: bytes) -> WorkItem | None:
        header, full = inspect_image(data, Limits())
        if header.animated:
            self._lane.warn(
                f"frame {info.index} holds several pictures, and only the first is read"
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
            return WorkItem(
                infos=[info], frames=[Encoded(info, data, full)], shape=self.model.shape
            )
        reduces = size != full and not is_shown
        pixels, fault = decode_image(data, header, self._takes.least(full) if reduces else None)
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
            if not (self._lane.shared.sends_pixels and sent.nbytes <= self._most_bare):
                sent = self._compressor.compress(sent, pixels, full, len(data))
            self._trial = full, bytes_in(sent)
            sent = data if 0 < len(data) <= self._trial[1] else sent
        encoded = Encoded(info, sent, full, pixels if self._settings.keeps_pixels else None)
        pictures = self.pictures(info, pixels)
        return WorkItem(infos=[info], frames=[encoded], pictures=pictures, shape=self.model.shape)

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
        height, width = pixels.shape[:2]
        scale = min(1, _PICTURE_SIDE / max(height, width))
        small = resize(pixels, (max(1, round(height * scale)), max(1, round(width * scale))))
        return [PreviewImage(info, to_jpeg(small, 90), (height, width))]


class Windows:
    """Gathers frames into a clip model's windows. A frame is encoded once, however many hold it."""

    def __init__(self, lane: Lane, window: int, hop: int) -> None:
        self._lane, self._window, self._hop = lane, window, hop
        self._frames: deque[Encoded] = deque(maxlen=window)
        self._new: list[WorkItem] = []
        self._seen = 0

    def add(self, work_item: WorkItem) -> list[WorkItem]:
        if work_item.error:
            return [work_item]
        # A window that spanned a reconnect would show motion that never happened.
        if self._frames and self._frames[-1].info.run != work_item.infos[0].run:
            self.give_up()
        self._seen += 1
        if (self._seen - 1) % self._hop >= self._window:
            self._lane.drop("between_windows", 1)
            return []
        self._frames.extend(work_item.frames)
        self._new.append(work_item)
        full = self._seen >= self._window and (self._seen - self._window) % self._hop == 0
        return [self._close()] if full else []

    def end(self) -> list[WorkItem]:
        """A source shorter than one window is answered as one short clip."""
        if self._new and self._seen < self._window and not self._lane.live:
            return [self._close()]
        self.give_up()
        return []

    def _close(self) -> WorkItem:
        new, self._new = self._new, []
        infos = [info for work_item in new for info in work_item.infos]
        pictures = [picture for work_item in new for picture in work_item.pictures]
        return WorkItem(
            infos=infos, frames=list(self._frames), pictures=pictures, shape=new[0].shape
        )

    def give_up(self) -> None:
        """Drop the frames that are in no window yet."""
        self._lane.drop("incomplete_window", len(self._new))
        self._frames.clear()
        self._new, self._seen = [], 0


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
