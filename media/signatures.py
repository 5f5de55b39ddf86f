"""Telling what a body is from its first bytes."""

from __future__ import annotations

import re
from pathlib import Path

from ..wire import InputError
from ..wire.codec import is_safetensors

HEAD = 1024
IMAGES = ("jpeg", "png", "webp", "bmp", "tiff", "avif", "heic")
IMAGE_NAMES = "JPEG, PNG, WebP, BMP, TIFF, AVIF or HEIC"
ACCEPTED = f"send a video, or {IMAGE_NAMES} images"


def _pattern(text: bytes) -> re.Pattern[bytes]:
    return re.compile(text, re.DOTALL)


# Tar comes first, because it starts with a file name, which can look like anything.
_KINDS = {
    "tar": _pattern(rb".{257}ustar"),
    "jpeg": _pattern(rb"\xff\xd8\xff"),
    "png": _pattern(rb"\x89PNG\r\n\x1a\n"),
    "webp": _pattern(rb"RIFF....WEBP"),
    "bmp": _pattern(rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    "tiff": _pattern(rb"II[*+]\0|MM\0[*+]"),
    "avif": _pattern(rb"....ftyp(avif|mif1(....){1,4}avif)"),
    "heic": _pattern(rb"....ftyp(hei[cxms]|mif1)"),
    "zip": _pattern(rb"PK(\x03\x04|\x05\x06)"),
    "npy": _pattern(rb"\x93NUMPY"),
    "json": _pattern(rb"(\xef\xbb\xbf)?\s*(\{|\[(?!playlist))[^\0-\x08]{0,30}(\Z|[^\0-\x08]{30})"),
    # Only these earn "damaged" when FFmpeg cannot read them. It is given the rest as well.
    "media": _pattern(
        rb"....(ftyp|moov|mdat|free|wide|skip|styp|moof)|\x1aE\xdf\xa3|RIFF....(AVI |WAVE)|FLV\x01"
        rb"|GIF8[79]a|OggS|fLaC|ID3|\xff[\xfb\xf1\xf3]|0&\xb2u|DKIF|YUV4MPEG2|\0\0\x01[\xba\xb3]"
        rb"|G.{187}G.{187}G|....G.{191}G.{191}G|HXV[ST]"
    ),
}

_REFUSED = {
    _pattern(rb"(\xef\xbb\xbf)?\s*(ffconcat|#EXTM3U|\[playlist|v=0\s|<\?xml.*<MPD|<MPD)"): (
        "a playlist, which only names other files; send the video itself"
    ),
    _pattern(rb"\x80[\x02-\x05]"): "a pickle, which could run code; send .npy or safetensors",
    _pattern(rb"\x1f\x8b\x08|BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd"): (
        "compressed; send it uncompressed, or send frames as a plain tar or a zip"
    ),
}

# Lines of text, among them a boundary or a header, and then a picture.
_SAVED_STREAM = _pattern(rb"(?=\s*(--|HTTP/|[\w-]+:))[\t\r\n -~]*\n(?=\xff\xd8\xff|\x89PNG\r\n)")


def kind_of(head: bytes) -> str | None:
    """A key of the table above, "safetensors", or None."""
    if is_safetensors(head):
        return "safetensors"
    return next((kind for kind, pattern in _KINDS.items() if pattern.match(head)), None)


def kind_of_file(path: Path) -> str | None:
    with path.open("rb") as file:
        return kind_of(file.read(HEAD))


def stream_preamble(head: bytes) -> int:
    """Where the first picture starts in an HTTP camera's stream, saved as it came. Otherwise 0."""
    found = _SAVED_STREAM.match(head)
    return found.end() if found else 0


def refuse_known(head: bytes) -> None:
    """Raise for the kinds that people send by mistake and that have a better way."""
    for pattern, reason in _REFUSED.items():
        if pattern.match(head):
            raise InputError("unsupported", f"this is {reason}")


def unsupported(head: bytes) -> InputError:
    return InputError("unsupported", f"this is not an image or video ({start(head)}); {ACCEPTED}")


def start(head: bytes) -> str:
    """Says how a file begins, as text if it is that."""
    text = " ".join(head[:16].decode("latin-1").split())
    if text.isascii() and text.isprintable():
        return f'it starts with "{text}"'
    return f"it starts with the bytes {head[:8].hex(' ')}"
