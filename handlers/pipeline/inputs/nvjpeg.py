"""Decoding and scaling a request's JPEGs on the device, many at a time."""

from __future__ import annotations

import functools
import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import torch
from torch import Tensor

from ....media.images.headers import Header
from ....media.images.reader import StillReader
from ....media.orientation import Orientation
from ....wire import InputError
from ...model.hooks import Model
from ...runtimes.cuda import end_if_broken, on_side_stream
from .preprocessing import Prepared, PreparedFrames, prepare_frames

_GROUP_PIXELS = 64 * 1280 * 720

Jpeg = tuple[int, bytes, Header]


def prepare_on_device(
    model: Model, reader: StillReader, positions: Sequence[int], views: int
) -> PreparedFrames:
    """Like `prepare_frames`. Whatever the device does not take goes that way, alone."""
    waiting: list[int] = []
    jpegs: list[Jpeg] = []
    held = 0
    for count, position in enumerate(positions, 1):
        reader.budget.deadline.check()
        waiting.append(position)
        with suppress(InputError):
            data = reader.load(position)
            if isinstance(data, bytes):
                header, (height, width) = reader.inspect(position, data)
                if header.kind == "jpeg" and header.complete:
                    jpegs.append((position, data, header))
                    held += height * width
        if held >= _GROUP_PIXELS or count == len(positions):
            with on_side_stream(model.device) as made:
                done = _prepare_group(model, reader, jpegs, views)
                made += (view for frame in done.values() for view in frame.views)
            for each in waiting:
                yield from (
                    [done[each]] if each in done else prepare_frames(model, reader, [each], views)
                )
            waiting, jpegs, held = [], [], 0


def _prepare_group(
    model: Model, reader: StillReader, jpegs: list[Jpeg], views: int
) -> dict[int, Prepared]:
    done = {}
    for (height, width), alike in groupby(_decode(jpegs, model.device), lambda p: p[1].shape[1:]):
        positions, images = zip(*alike, strict=True)
        try:
            fitted = model.transform.fit(torch.stack(images), views)
        except (InputError, torch.OutOfMemoryError):
            continue
        for row, position in enumerate(positions):
            index, time, shows = reader.place(position, (height, width))
            seen = model.config.fit.region((height, width), shows)
            done[position] = Prepared(index, time, [view[row] for view in fitted], shows, seen)
    return done


def _decode(jpegs: list[Jpeg], device: torch.device) -> list[tuple[int, Tensor]]:
    """The upright images of those that decode. One refusal fails a call, so calls are halved."""
    try:
        from torchvision.io import ImageReadMode, decode_jpeg
    except ImportError:
        _say_once("JPEGs are decoded on the CPU, because torchvision has no decode_jpeg")
        return []
    if not jpegs:
        return []
    encoded = [
        torch.frombuffer(bytearray(data[: h.end]), dtype=torch.uint8) for _, data, h in jpegs
    ]
    if device.type == "cuda":
        # nvJPEG writes at once, into memory that torch may have taken back from tensors which
        # queued kernels have yet to read (pytorch/vision#9606).
        torch.cuda.current_stream(device).synchronize()
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            images = decode_jpeg(encoded, mode=ImageReadMode.RGB, device=device)
    except RuntimeError as error:
        end_if_broken(device)
        half = len(jpegs) // 2
        if not half:
            reason = str(error).partition("\n")[0][:100]
            _say_once(f"A JPEG that the GPU refused is decoded on the CPU: {reason}")
        return _decode(jpegs[:half], device) + _decode(jpegs[half:], device) if half else []
    return [(p, _upright(image, h.turn)) for (p, _, h), image in zip(jpegs, images, strict=True)]


@functools.lru_cache(maxsize=64)
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def _upright(image: Tensor, turn: Orientation) -> Tensor:
    image = image.transpose(1, 2) if turn.transpose else image
    axes = [axis for axis, flips in ((2, turn.flip_x), (1, turn.flip_y)) if flips]
    return image.flip(axes) if axes else image
