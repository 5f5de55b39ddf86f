"""From what a caller has to the body of a request."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import numpy as np
from PIL.Image import Image

from ...media.body import Buffer
from ...media.discovery import images_in
from ...media.images.pillow import pixels_of
from ...wire import FrameBatch, InputError, Notice
from ...wire.batch import Pixels
from ...wire.errors import Warn
from ..log import log

PathLike: TypeAlias = str | os.PathLike[str]
_Item: TypeAlias = PathLike | Buffer | Pixels | Image
Sendable: TypeAlias = _Item | IO[bytes] | FrameBatch | Iterable[_Item]


def _log(notice: Notice) -> None:
    log.warning("%s", notice.message)


def to_body(source: Sendable, warn: Warn = _log) -> bytes | Path:
    """The bytes to send, or the file that holds them. `warn` hears what a folder leaves out."""
    if isinstance(source, Buffer):
        return bytes(source)
    if isinstance(source, FrameBatch):
        return source.to_bytes()
    if isinstance(source, str | os.PathLike):
        if "://" in str(source):
            message = "predict takes files, not an address; use stream for a camera or a URL"
            raise InputError("unsupported", message)
        path = Path(source)
        return _batch([path], warn) if path.is_dir() else path
    if isinstance(source, Image):
        source = pixels_of(source)
    if isinstance(source, np.ndarray):
        return _batch(source if source.ndim == 4 else [source], warn)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        return bytes(source.read())
    if isinstance(source, io.TextIOBase) or not isinstance(source, Iterable):
        expected = "bytes, a path, a binary file, frames, a PIL image or a FrameBatch"
        raise TypeError(f"expected {expected}, not {type(source).__name__}")
    items = [_settled(item, isinstance(source, Iterator)) for item in source]
    return to_body(items[0], warn) if len(items) == 1 else _batch(items, warn)


def _settled(item: Any, may_change: bool) -> Any:
    """An item as it is now. An iterator may fill the same array, or seek the same image, again."""
    if isinstance(item, Image):
        return pixels_of(item)
    return item.copy() if may_change and isinstance(item, np.ndarray) else item


def _batch(items: Iterable[Any], warn: Warn) -> bytes:
    frames: list[bytes | Pixels] = []
    for item in items:
        if isinstance(item, str | os.PathLike):
            paths = images_in(Path(item), warn) if Path(item).is_dir() else [Path(item)]
            frames += [path.read_bytes() for path in paths]
        else:
            frames.append(bytes(item) if isinstance(item, Buffer) else cast(Pixels, item))
    if not frames:
        raise InputError("no_frames", "there are no frames to send; give at least one")
    return FrameBatch(frames=frames).to_bytes()
