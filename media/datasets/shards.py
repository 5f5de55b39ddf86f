"""WebDataset shards: tar files in which the files of a sample share a name up to the first dot."""

from __future__ import annotations

import json
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...wire import InputError
from ...wire.errors import brief
from ..images.bundles import is_hidden, natural_key
from .sample import SIDECAR_SUFFIXES, DatasetSample, FilePart, is_image, is_video

SHARD_SUFFIXES = (".tar", ".tar.gz", ".tgz")

_MEMBER = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)")
_LABEL_KEYS = ("label", "cls", "class")
_LABEL_SUFFIXES = ("", ".cls", ".txt", ".text", ".json", ".npy")


def read_shard(path: Path, prefix: str, label_key: str | None) -> Iterator[DatasetSample]:
    """The samples in their order. Of a plain tar, only headers and labels are read."""
    key, parts = "", list[FilePart]()
    try:
        for member_key, part in _members(path):
            if parts and member_key != key:
                yield _sample(f"{prefix}/{key}", parts, label_key)
                parts = []
            key = member_key
            parts.append(part)
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        where = "in or after this sample" if parts else "at its start"
        fault = f"the shard is cut or corrupt {where} ({str(error)[:100]}); copy it again"
        yield DatasetSample(name=f"{prefix}/{key}" if parts else prefix, fault=fault)
        return
    if parts:
        yield _sample(f"{prefix}/{key}", parts, label_key)


def _members(path: Path) -> Iterator[tuple[str, FilePart]]:
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    with tarfile.open(path, "r:gz" if gzipped else "r:") as archive:
        stream: Any = archive.fileobj
        while entry := archive.next():
            # tarfile remembers every header, which would grow with the shard.
            archive.members.clear()  # type: ignore[attr-defined]
            named = _MEMBER.fullmatch(entry.name.removeprefix("./"))
            if entry.isdir() or not named or is_hidden(entry.name):
                continue
            # A link or a sparse file has no bytes of its own to read in place.
            size = entry.size if entry.isreg() and not entry.issparse() else -1
            data = None
            if gzipped and size >= 0:
                stream.seek(entry.offset_data)
                data = stream.read(size)
            yield named[1], FilePart(named[2], str(path), entry.offset_data, size, gzipped, data)
        # tarfile takes a corrupt or missing header for the end of the archive.
        if stream.tell() != archive.offset + 512 or (
            not gzipped and FilePart("", str(path), archive.offset, 512).read() != bytes(512)
        ):
            raise tarfile.TarError("it has no end mark")
        if gzipped and any(iter(lambda: stream.read(2**16).strip(b"\0"), b"")):
            raise tarfile.TarError("a header is corrupt")


def _sample(name: str, parts: list[FilePart], label_key: str | None) -> DatasetSample:
    try:
        by_name = {part.name.lower(): part for part in parts}
        if len(by_name) < len(parts):
            raise _invalid("two of its files have one name; give each sample a key of its own")
        if any(part.size == -1 for part in parts):
            raise _invalid("it holds a link; pack it with tar --dereference --hard-dereference")
        label = _label(by_name, label_key) if label_key else None
        video, images = _pictures(by_name)
    except InputError as error:
        return DatasetSample(name=name, fault=error.message)
    sidecars = {
        key.rpartition(".")[0] or key: part
        for key, part in by_name.items()
        if f".{key}".endswith(SIDECAR_SUFFIXES) and part is not video
    }
    return DatasetSample(name=name, label=label, video=video, images=images, sidecars=sidecars)


def _pictures(parts: dict[str, FilePart]) -> tuple[FilePart | None, tuple[FilePart, ...]]:
    videos = [key for key in parts if is_video(f".{key}")]
    if len(videos) > 1:
        videos = [key for key in videos if key.rpartition(".")[0] in ("", "video")]
        if len(videos) != 1:
            raise _invalid("it holds several videos; name the one to read video.mp4")
    if videos:
        return parts[videos[0]], ()
    for key in ("frames.npy", "video.npy"):
        if key in parts:
            return parts[key], ()
    images = sorted((key for key in parts if is_image(f".{key}")), key=natural_key)
    if not images:
        raise _invalid(f"it holds no video and no frames, only {brief(list(parts), 100)}")
    # Masks or depth maps among the frames must not be taken for frames.
    series = sorted({re.sub(r"[0-9]+", "N", key.rpartition(".")[0]) for key in images})
    if len(series) > 1:
        raise _invalid(f"it holds several series of images, {brief(series)}; keep one")
    return None, tuple(parts[key] for key in images)


def _label(parts: dict[str, FilePart], label_key: str) -> str | None:
    keys = _LABEL_KEYS if label_key == "label" else (label_key,)
    for name in (key.lower() + suffix for key in keys for suffix in _LABEL_SUFFIXES):
        if name in parts:
            part = parts[name]
            return _text(
                part.load() if f".{name}".endswith(SIDECAR_SUFFIXES) else part.read(), keys
            )
    for name, part in parts.items():
        if f".{name}".endswith(".json"):
            data = part.read()
            # Tracks kept as JSON are large, and need not be parsed to see that they are no label.
            if any(json.dumps(key).encode() in data for key in keys):
                fields = part.load()
                if isinstance(fields, dict) and any(key in fields for key in keys):
                    return _text(fields, keys)
    return _text(parts["txt"].read(), keys) if label_key == "label" and "txt" in parts else None


def _text(value: Any, keys: tuple[str, ...]) -> str | None:
    if isinstance(value, dict):
        value = next((value[key] for key in keys if key in value), value)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode("utf-8-sig", "replace")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is not None and not isinstance(value, str | int):
        raise _invalid(f"its label is {brief(value)}; store one name or one class number")
    return None if value is None else str(value).strip() or None


def _invalid(message: str) -> InputError:
    return InputError("bad_request", message)
