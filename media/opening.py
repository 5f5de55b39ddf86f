"""Giving each kind of body its reader."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice

from ..wire import FrameBatch, InputError, codec
from ..wire.batch import Pixels
from . import signatures
from .body import Body, Buffer, empty_body
from .images import bundles, photos
from .images.headers import Header, read_header
from .images.reader import StillReader
from .images.splitting import split_images
from .reader import Budget, Reader
from .video.reader import VideoReader


def open_reader(body: Body, budget: Budget) -> Reader:
    if not body.size:
        raise empty_body()
    limits = budget.limits
    head = body.read(0, signatures.HEAD)
    kind = signatures.kind_of(head)
    if kind in (None, "media"):
        if start := signatures.stream_preamble(head):
            return open_images([body.whole(limits)[start:]], budget)
        signatures.refuse_known(head)
        return VideoReader(body, budget)
    if kind in ("tar", "zip"):
        loaders, notices = bundles.unpack_archive(kind, body, limits)
        reader = StillReader(loaders, budget)
        reader.warnings += notices
        return reader
    if kind == "npy":
        return StillReader(bundles.unpack_npy(body, limits), budget)
    data = body.whole(limits)
    if kind == "json":
        return StillReader(bundles.unpack_json(bundles.parse_json(bytes(data), limits)), budget)
    if kind == "safetensors":
        codec.check_header(data, limits)
        return open_batch(FrameBatch.from_bytes(data), budget)
    if kind == "png" and read_header(kind, data).animated:
        return VideoReader(body, budget)
    if kind in photos.KINDS and len((photo := photos.Photo(kind, data)).pages) > 1:
        limits.check_frame(*photo.size)
        return StillReader([partial(photo.read, page, limits) for page in photo.pages], budget)
    return open_images([data], budget)


def open_images(parts: Sequence[Buffer], budget: Budget) -> StillReader:
    """Each part is an image, or several end to end. Any other part is one frame that fails."""
    images: list[tuple[Buffer, Header | None]] = []
    for part in parts:
        if signatures.kind_of(bytes(part[:32])) in signatures.IMAGES:
            images += islice(split_images(memoryview(part)), bundles.MOST_FILES + 1)
        else:
            images.append((part[: signatures.HEAD], None))
        bundles.check_count(len(images))
    loaders = [partial(bytes, image) for image, _ in images]
    return StillReader(loaders, budget, headers=[header for _, header in images])


def open_batch(batch: FrameBatch, budget: Budget) -> StillReader:
    def load(position: int) -> bytes | Pixels:
        return batch.frames[position]

    if batch.error:
        raise InputError.from_notice(batch.error)
    if not batch.frames and not batch.source:
        raise InputError("no_frames", "the frame batch is empty; put frames in it")
    return StillReader([partial(load, i) for i in range(len(batch.frames))], budget, batch)
