"""Where one labelled sample lies, whatever kind of dataset holds it."""

from __future__ import annotations

import gzip
import io
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...wire import InputError, Limits, Options
from ...wire.limits import Deadline
from ..body import Body
from ..images.bundles import IMAGE_SUFFIXES, is_hidden, natural_key
from ..images.reader import StillReader
from ..opening import open_reader
from ..reader import Budget, Reader
from ..sampling import span
from ..signatures import IMAGE_NAMES

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".m2v", ".vob", ".ts",
    ".mts", ".m2ts", ".flv", ".wmv", ".asf", ".ogv", ".3gp", ".mxf", ".gif", ".y4m", ".h264",
    ".h265", ".hevc", ".264", ".265", ".mjpg", ".mjpeg",
)  # fmt: skip
SIDECAR_SUFFIXES = (".npy", ".json")


class _Slice(Body):
    """Part of a file. It holds no open file, so it can be kept, and survives a fork."""

    in_memory = False

    def __init__(self, path: str, offset: int, size: int | None) -> None:
        self._path, self._offset = path, offset
        rest = max(0, os.stat(path).st_size - offset)
        self.size = rest if size is None else min(size, rest)

    def read(self, offset: int, count: int) -> bytes:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset + min(offset, self.size))
                return file.read(max(0, min(count, self.size - offset)))
        except OSError as error:
            raise unreadable(self._path, error) from None


@dataclass(frozen=True, slots=True)
class FilePart:
    """A file, or `size` bytes at `offset` in a shard. `data` spares a second pass through gzip."""

    name: str
    path: str
    offset: int = 0
    size: int | None = None
    gzipped: bool = False
    data: bytes | None = None

    @classmethod
    def of(cls, path: Path) -> FilePart:
        return cls(path.name, str(path))

    def body(self) -> Body:
        if self.data is not None:
            return Body(self.data)
        try:
            if not self.gzipped:
                return _Slice(self.path, self.offset, self.size)
            with gzip.open(self.path) as packed:
                packed.seek(self.offset)
                return Body(packed.read(self.size or 0))
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(self.path, error) from None

    def read(self) -> bytes:
        body = self.body()
        return body.read(0, body.size)

    def load(self) -> Any:
        """The value of a .npy or .json file."""
        data = self.read()
        try:
            if self.name.lower().endswith("npy"):
                return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
            return json.loads(data)
        except Exception as error:  # numpy's header parser raises many kinds
            reason = "it holds a pickle, which could run code" if "pickle" in str(error) else error
            message = f"{self.name} cannot be read ({str(reason)[:100]}); write it again"
            raise InputError("damaged", message) from None


@dataclass(frozen=True, slots=True, kw_only=True)
class DatasetSample:
    """One of `video`, `images` and `folder` holds the pictures.

    `start` and `end` are seconds, or frame numbers if `in_frames`. `sidecars` is None where they
    are files beside the pictures. `fault` says why a sample that was found cannot be used.
    """

    name: str
    label: str | None = None
    video: FilePart | None = None
    images: tuple[FilePart, ...] = ()
    folder: str | None = None
    sidecars: Mapping[str, FilePart] | None = field(default=None, hash=False)
    start: float | None = None
    end: float | None = None
    in_frames: bool = False
    fault: str | None = None

    def frame_parts(self) -> tuple[FilePart, ...]:
        if self.folder is None:
            return self.images
        try:
            paths = frames_in(Path(self.folder))
        except OSError as error:
            raise unreadable(self.folder, error) from None
        if not paths:
            message = f"the folder holds no {IMAGE_NAMES} file; lay the dataset out as"
            raise InputError("no_frames", f"{message} label/sequence/frame.jpg or label/video.mp4")
        return tuple(map(FilePart.of, paths))

    def open(self) -> Reader:
        if self.fault:
            raise InputError("bad_request", self.fault)
        # One thread, because a DataLoader's workers already fill the cores.
        budget = Budget(Limits(), 1, Deadline(None))
        if self.video is None:
            return StillReader([part.read for part in self.frame_parts()], budget)
        return open_reader(self.video_body(), budget)

    def video_body(self) -> Body:
        assert self.video
        body = self.video.body()
        if not body.size:
            raise InputError("damaged", f"{self.video.name} is empty; copy it again")
        return body

    def span(self, reader: Reader) -> range:
        """The frames between `start` and `end`."""
        count = len(reader.timeline.indices)
        if self.in_frames or reader.timeline.times is None:
            if (self.start or 0) % 1 or (self.end or 0) % 1:
                message = "start and end count frames here, so they must be whole numbers"
                raise InputError("bad_option", message)
            inside = range(count)[int(self.start or 0) : int(self.end or count)]
            length = f"{count} frames"
        else:
            inside = span(reader.timeline, Options(start=self.start, end=self.end))
            length = f"{reader.source.duration or 0:g} s"
        if not inside:
            message = f"no frame lies between start and end in a source of {length}; mend them"
            raise InputError("no_frames", message)
        return inside

    def sidecar(self, key: str) -> FilePart | None:
        if self.sidecars is not None:
            return self.sidecars.get(key.lower())
        if self.folder is not None:
            stem = os.path.join(self.folder, key)
        else:
            stem = f"{os.path.splitext((self.video or self.images[0]).path)[0]}.{key}"
        paths = (Path(stem + suffix) for suffix in ("", *SIDECAR_SUFFIXES))
        found = (path for path in paths if path.suffix in SIDECAR_SUFFIXES and path.is_file())
        return next(map(FilePart.of, found), None)

    def parts(self) -> list[FilePart]:
        return [*([self.video] if self.video else self.images), *(self.sidecars or {}).values()]

    def without_data(self) -> DatasetSample:
        if all(part.data is None for part in self.parts()):
            return self
        return replace(
            self,
            video=self.video and replace(self.video, data=None),
            images=tuple(replace(part, data=None) for part in self.images),
            sidecars={key: replace(part, data=None) for key, part in (self.sidecars or {}).items()},
        )


def unreadable(path: str, error: Exception) -> InputError:
    reason = getattr(error, "strerror", None) or error
    return InputError("damaged", f"{path} cannot be read ({reason}); check the file")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, without what systems and tools leave there."""
    names = sorted(os.listdir(folder), key=natural_key)
    return [folder / name for name in names if not is_hidden(name)]


def frames_in(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if is_image(path.name)]


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def sample_at(path: Path, name: str, label: str | None) -> DatasetSample:
    if path.is_dir():
        return DatasetSample(name=name, label=label, folder=str(path))
    if is_image(path.name):
        return DatasetSample(name=name, label=label, images=(FilePart.of(path),))
    return DatasetSample(name=name, label=label, video=FilePart.of(path))
