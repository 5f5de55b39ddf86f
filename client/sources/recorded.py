"""Readers for what can wait: files, images and arrays."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
from PIL.Image import Image

from ...analysis.adaptive.change import side_for
from ...media.decoding import opened
from ...media.geometry import Size
from ...media.images.decoding import inspect_image
from ...media.images.pillow import pixels_of
from ...media.reader import Frames, HeldFrames, Reader, Sizing
from ...media.sampling import Sampler, Timeline, choose
from ...media.video.gops import CannotCut, GopCutter
from ...wire import InputError, Limits, Notice
from ...wire.batch import Pixels, check_pixels
from ..flow.lane import Lane
from ..flow.records import CapturedFrame, FrameInfo, Gop
from ..flow.shared import CHOICE_FRAMES, Stopped


def read_file(file: Path, threads: int, lane: Lane) -> None:
    """Through the server's own decoder, so that indices and times are the server's."""
    with opened(file, threads, None) as reader:
        if lane.source.recorded:  # a pipe's copy is gone once it has been read
            lane.read_again = partial(_frame_at, file)
        chosen = reader.choose(lane.options)
        positions, primers = _to_read(chosen, reader.timeline.indices, lane)
        try:
            if not (lane.settings.passthrough and _remux(reader, positions, lane)):
                _decode(reader, positions, primers, lane)
        finally:
            for warning in reader.warnings:
                lane.warn(warning.message)


def _frame_at(file: Path, info: FrameInfo) -> CapturedFrame:
    with opened(file, 1, None) as reader:
        [item] = reader.read([reader.timeline.indices.index(info.index)], Sizing())
    return CapturedFrame.of(info, item)


def _to_read(chosen: list[int], indices: Sequence[int], lane: Lane) -> tuple[list[int], int]:
    """The chosen frames that are still to read, and how many of the first are only primers.

    Stages need them in the source's own order.
    """
    shared, resumed, done = lane.shared, lane.resumed, 0
    settings, chosen = lane.settings, sorted(chosen) if lane.has_stages else chosen
    if resumed:
        frames, stored = [indices[position] for position in chosen], [*resumed.done, resumed.next]
        if frames[: len(stored)] == stored:
            done = len(resumed.done)
        elif (shared.served.facts.window or settings.only_changes) and set(stored) <= set(frames):
            done = frames.index(resumed.next)  # not every frame has a result of its own
        else:
            shared.fault = resumed.refusal(f"it holds other frames of {lane.name} than are chosen")
            raise Stopped
    lane.total = len(chosen) - done
    sends_each = not (settings.passthrough or settings.only_changes or lane.options.adaptive)
    primers = done % CHOICE_FRAMES if sends_each else 0
    return chosen[done - primers :], primers


def _decode(reader: Reader, positions: list[int], primers: int, lane: Lane) -> None:
    options, source = lane.options, reader.source
    frames: Frames | HeldFrames
    if options.adaptive and all(earlier < later for earlier, later in pairwise(positions)):
        # Most frames will not be sent, so none is converted yet.
        side = side_for((source.height or 0, source.width or 0), options.tile)
        frames = reader.hold(positions, Sizing(), side, lane.is_alike)
    else:
        frames = reader.read(positions, Sizing())
    with closing(frames):
        for number, frame in enumerate(frames):
            info = FrameInfo(frame.index, frame.time, time.monotonic())
            lane.put(CapturedFrame.of(info, frame, number < primers))


def _remux(reader: Reader, positions: list[int], lane: Lane) -> bool:
    """Put the file as GOPs, or say why not and return False."""
    source, times = reader.source, reader.timeline.times or ()
    with ExitStack() as stack:
        try:
            cutter = GopCutter(reader, stack)
            if reader.warnings or not all(a < b for a, b in pairwise(positions)):
                raise CannotCut("the chosen frames cannot be cut into whole GOPs")
        except CannotCut as reason:
            lane.warn(f"{reason}, so it is sent as images")
            return False
        size = (source.height or 1, source.width or 1)
        for span, chosen in groupby(positions, cutter.span_of):
            infos = [FrameInfo(index, times[index], time.monotonic()) for index in chosen]
            places = [cutter.place_in(span, info.index) for info in infos]
            lane.put(Gop(infos, places, len(span), cutter.copy(span), size))
    return True


def read_images(paths: Sequence[Path], left_out: Sequence[Notice], lane: Lane) -> None:
    """Image files as frames. `left_out` tells of the files beside them that are no images."""
    for notice in left_out:
        lane.warn(notice.message)
    everything = range(len(paths))
    positions = choose(Timeline(indices=everything, keyframes=everything), lane.options)
    lane.size_of = lambda index: _size_of(paths[index])
    lane.read_again = lambda info: CapturedFrame(info, _content_of(paths[info.index]))
    positions, primers = _to_read(positions, everything, lane)
    for number, index in enumerate(positions):
        info = FrameInfo(index, None, time.monotonic())
        lane.put(CapturedFrame(info, _content_of(paths[index]), number < primers))


def _content_of(image: Path) -> bytes | Notice:
    try:
        return image.read_bytes()
    except OSError as error:
        return Notice("damaged", f"{image} cannot be read: {error.strerror}")


def _size_of(image: Path) -> Size | None:
    with suppress(InputError, OSError):
        return inspect_image(image.read_bytes(), Limits())[1]
    return None


def read_arrays(frames: Iterable[Any], lane: Lane) -> None:
    """They carry no times, so unless they are live they are chosen by number alone."""
    options, lane.live = lane.options, lane.settings.live
    if not lane.live and (options.fps or options.start or options.end):
        message = "arrays carry no times for fps, start or end to go by"
        raise InputError("bad_option", f"{message}; use every, or live=True to time their arrival")
    sampler = Sampler(options)
    for index, frame in enumerate(frames):
        lane.check()
        now = time.monotonic()
        seconds = round(now - lane.began, 6) if lane.live else None
        if sampler.is_past_end(seconds or 0):
            return
        if sampler.takes(seconds or 0):
            lane.put(
                CapturedFrame(FrameInfo(index, seconds, now), _own_copy(frame, lane.settings.bgr))
            )


def _own_copy(frame: Any, bgr: bool) -> Pixels | bytes | Notice:
    """Copied, because many cameras fill the same buffer again."""
    if isinstance(frame, bytes):
        return frame
    try:
        if isinstance(frame, Image):
            return pixels_of(frame)
        check_pixels(frame)
    except InputError as error:
        return error.notice
    return cast(
        Pixels, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if bgr else np.array(frame, order="C")
    )
