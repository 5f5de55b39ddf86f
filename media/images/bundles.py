"""Bodies that hold many frames: tar, zip, JSON and .npy."""

from __future__ import annotations

import base64
import json
import math
import re
import tarfile
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...wire import InputError, Limits, Notice
from ...wire.batch import Pixels
from ...wire.errors import brief
from ...wire.json_cost import check_json
from .. import signatures
from ..body import Body

# A frame is loaded only if it is chosen.
Loader = Callable[[], bytes | Pixels]

MOST_FILES = 200_000
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif",
    ".heic", ".heif", ".hif",
)  # fmt: skip
# Cameras' raw files start as a TIFF does, and lie beside the JPEG of the same shot.
RAW_SUFFIXES = (".arw", ".cr2", ".dng", ".nef", ".nrw", ".pef", ".sr2", ".srw", ".3fr", ".iiq")
# They hold previews and copies of the files beside them. @eaDir is a Synology drive's.
_LEFT_BY_TOOLS = {"Thumbs.db", "__MACOSX", "@eaDir", ".ipynb_checkpoints", ".thumbnails"}
_ARCHIVE_ERRORS = (
    tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError,
    NotImplementedError, OverflowError, RecursionError, LookupError,
)  # fmt: skip


def natural_key(name: str) -> tuple[list[tuple[int, str] | str], str]:
    """A sort key that puts 2 before 10, whatever the case.

    An image's suffix only breaks ties, so frame.jpg comes before frame-1.jpg.
    """
    folded = name.casefold()
    stem = folded.rpartition(".")[0] if folded.endswith(IMAGE_SUFFIXES) else folded
    pieces = re.split(r"([0-9]+)", stem)
    digits = [piece.lstrip("0") for piece in pieces]
    return [(len(digits[i]), digits[i]) if i % 2 else p for i, p in enumerate(pieces)], name


def is_hidden(name: str) -> bool:
    """Whether a path is something that a system or a tool left, such as ._a.jpg."""
    parts = name.replace("\\", "/").split("/")
    return parts[-1].startswith(".") or not _LEFT_BY_TOOLS.isdisjoint(parts)


def check_count(count: int) -> None:
    if count > MOST_FILES:
        message = f"the body holds more than the limit of {MOST_FILES} files; send it in parts"
        raise InputError("too_large", message)


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    size: int
    read: Callable[[int], bytes]


def unpack_archive(kind: str, body: Body, limits: Limits) -> tuple[list[Loader], list[Notice]]:
    members: list[Member] = []
    notices = []
    try:
        for member in _tar_members(body) if kind == "tar" else _zip_members(body):
            members.append(member)
            check_count(len(members))
    except InputError:
        raise
    except _ARCHIVE_ERRORS as error:
        message = f"the {kind} is cut or corrupt ({str(error)[:100]}); send the whole file again"
        if not members:
            raise InputError("damaged", message) from None
        notices.append(Notice("damaged", message))
    members = [member for member in members if not is_hidden(member.name)]
    for member in members:
        limits.check_bytes("request_bytes", member.size, brief(member.name), "leave it out")
    total = sum(member.size for member in members)
    limits.check_bytes("decode_bytes", total, f"the unpacked {kind}", "send it in parts")

    frames: list[Loader] = []
    strays = []
    for member in sorted(members, key=lambda member: natural_key(member.name)):
        if member.name.lower().endswith(IMAGE_SUFFIXES) or _starts_as_image(member):
            frames.append(partial(_load_member, member))
        else:
            strays.append(member.name)
    if any(name.endswith(".pkl") for name in strays) and not frames:
        message = "this holds a pickle, which could run code; send .npy or safetensors"
        raise InputError("unsupported", message)
    if not frames:
        message = f"the {kind} holds no {signatures.IMAGE_NAMES} file; send a video by itself"
        raise InputError("no_frames", message)
    if strays:
        message = f"left out {len(strays)} files that are not images: {brief(strays, 200)}"
        notices.append(Notice("skipped", message))
    return frames, notices


def _starts_as_image(member: Member) -> bool:
    if member.name.lower().endswith(RAW_SUFFIXES):
        return False
    try:
        return signatures.kind_of(member.read(32)) in signatures.IMAGES
    except _ARCHIVE_ERRORS:
        return False


def _load_member(member: Member) -> bytes:
    try:
        # The start is read first, so that a large file of something else is never inflated.
        return member.read(member.size if _starts_as_image(member) else 32)
    except _ARCHIVE_ERRORS as error:
        message = f"{brief(member.name)} does not unpack ({str(error)[:100]}); pack it again"
        raise InputError("damaged", message) from None


def _tar_members(body: Body) -> Iterator[Member]:
    def read(entry: tarfile.TarInfo, count: int) -> bytes:
        return body.read(entry.offset_data, max(0, min(count, entry.size)))

    seen: dict[str, tarfile.TarInfo] = {}
    with tarfile.open(fileobj=body.cursor(), mode="r:") as archive:
        for count, entry in enumerate(archive):
            check_count(count)
            if entry.size < 0:
                raise tarfile.TarError("a file has a negative size")
            # tar stores a second name for the same file as a link.
            stored = seen.get(entry.linkname, entry) if entry.islnk() else entry
            if not entry.isdir():
                seen[entry.name] = stored
                yield Member(entry.name, stored.size, partial(read, stored))
        # tarfile takes a corrupt or missing header for the end of the archive.
        if body.read(archive.offset, 512) != bytes(512):
            raise tarfile.TarError("it has no end mark")


def _zip_members(body: Body) -> Iterator[Member]:
    def read(entry: zipfile.ZipInfo, count: int) -> bytes:
        with archive.open(entry) as file:
            return file.read(count)

    # zipfile builds a record for every entry before it can be asked how many there are.
    pieces = (body.read(offset, 2**20) for offset in range(0, body.size, 2**20))
    check_count(sum(piece.count(b"PK\x01\x02") for piece in pieces))
    archive = zipfile.ZipFile(body.cursor())
    for entry in archive.infolist():
        # zipfile cannot bound what the other methods inflate to.
        if entry.flag_bits & 1 or entry.compress_type not in (0, zipfile.ZIP_DEFLATED):
            message = "the zip is encrypted or not deflated; make a plain one with zip -r"
            raise InputError("unsupported", message)
        if not entry.filename.endswith("/"):
            yield Member(entry.filename, entry.file_size, partial(read, entry))


def unpack_npy(body: Body, limits: Limits) -> list[Loader]:
    file = body.cursor()
    try:
        with warnings.catch_warnings(action="ignore"):
            first = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0
            shape, by_column, dtype = (read if first else np.lib.format.read_array_header_2_0)(file)
    except (ValueError, SyntaxError, TypeError, LookupError, tokenize.TokenError):
        raise InputError("damaged", "the .npy header is corrupt; write it with np.save") from None
    if dtype.hasobject:
        message = "the .npy holds a pickle, which could run code; save uint8 [T, H, W, 3]"
        raise InputError("unsupported", message)
    if dtype != np.uint8 or len(shape) not in (3, 4) or shape[-1] != 3 or min(shape) < 0:
        message = f"the .npy holds {dtype} {list(shape)}; save uint8 RGB frames as [T, H, W, 3]"
        raise InputError("unsupported", message)
    count, height, width, _ = (1, *shape)[-4:]
    limits.check_frame(height, width)
    limits.check_bytes("decode_bytes", math.prod(shape), "the array", "send it in parts")
    if not math.prod(shape):
        raise InputError("no_frames", f"the .npy has the shape {list(shape)}, so no pixels")
    check_count(count)
    start, step = file.tell(), height * width * 3
    if body.size < start + count * step:
        message = f"the .npy is too short for its shape, {list(shape)}; send the whole file again"
        raise InputError("damaged", message)

    def load(index: int) -> Pixels:
        if by_column:
            return np.ascontiguousarray(whole[index])
        data = bytearray(body.read(start + index * step, step))
        return np.frombuffer(data, np.uint8).reshape(height, width, 3)

    if by_column:
        flat = np.frombuffer(body.whole(limits), np.uint8, count * step, start)
        whole = flat.reshape((count, height, width, 3), order="F")
    return [partial(load, index) for index in range(count)]


def parse_json(text: str | bytes, limits: Limits | None = None) -> Any:
    """The value of a JSON body. One that would pass `limits.parsed_bytes` is refused unparsed."""
    check_json(text.encode(errors="replace") if isinstance(text, str) else text, limits or Limits())

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            raise ValueError("a key is repeated, which would lose a frame")
        return fields

    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        message = f'the JSON is malformed ({error}); send {{"frames": ["<base64>", ...]}}'
        raise InputError("bad_request", message) from None


def unpack_json(value: Any) -> list[Loader]:
    if isinstance(value, Mapping):
        fields = {key: item for key, item in value.items() if key != "options"}
        if fields and all(key.isdecimal() for key in fields):
            value = [fields[key] for key in sorted(fields, key=natural_key)]
        elif fields.keys() in ({"frames"}, {"instances"}):
            [value] = fields.values()
    if not isinstance(value, list):
        raise InputError(
            "bad_request",
            f"the JSON is {brief(value)}; send base64 frames as a list, as "
            '{"frames": [...]}, as {"instances": [...]} or as {"1": ..., "2": ...}',
        )
    if not value:
        raise InputError("no_frames", "the JSON list is empty; put base64 frames in it")
    check_count(len(value))
    return [partial(_from_base64, item) for item in value]


def _from_base64(item: Any) -> bytes:
    # KServe and Vertex clients wrap each frame: {"b64": ...} or {"data": {"b64": ...}}.
    while isinstance(item, Mapping) and len(item) == 1:
        [item] = item.values()
    try:
        text = item.partition(",")[2] if item.startswith("data:") else item
        text = "".join(text.split()).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except (AttributeError, ValueError):
        message = f"the frame is {brief(item)}, not base64 text; encode the image's bytes"
        raise InputError("bad_request", message) from None
