"""Decoding one image."""

from __future__ import annotations

import math
from typing import cast

import cv2
import numpy as np
import simplejpeg

from ...wire import InputError, Limits
from ...wire.batch import Pixels
from .. import signatures
from ..geometry import Size
from . import photos
from .alpha import on_white
from .headers import Header, read_header

_END = b"\xff\xd9"


def inspect_image(data: bytes, limits: Limits, known: Header | None = None) -> tuple[Header, Size]:
    """The header and the upright size of an image that is within the limits.

    `known` saves reading the header again. That of a cut image may describe the next one's bytes.
    """
    head = data[: signatures.HEAD]
    kind = signatures.kind_of(head)
    if not data:
        raise InputError("bad_request", "the image is empty; send its bytes")
    if kind is None or kind not in signatures.IMAGES:
        signatures.refuse_known(head)
        what = "it is a video or a sound" if kind == "media" else signatures.start(head)
        raise InputError(
            "unsupported",
            f"this is not a {signatures.IMAGE_NAMES} image ({what}); "
            "convert it, and send a video in a request of its own",
        )
    if kind in photos.KINDS:
        photo = photos.Photo(kind, data)
        header = Header(kind, len(data), photo.size, complete=True, animated=len(photo.pages) > 1)
    else:
        header = known if known and known.complete else read_header(kind, data)
    if header.size is None:
        raise _damaged(header, "its header is cut or corrupt")
    limits.check_frame(*header.size)
    return header, header.turn.size(header.size)


def decode_image(data: bytes, header: Header, least: Size | None) -> tuple[Pixels, str | None]:
    """Upright RGB pixels, and what was wrong with the image if it decoded only in part.

    A JPEG may come out smaller than it is, but not smaller than `least`.
    """
    data = data[: header.end]
    if header.kind == "jpeg":
        pixels, fault = _decode_jpeg(data, header, least and header.turn.size(least))
    # OpenCV ignores the transparent shade of a grey PNG, whose colour type is 0.
    elif header.kind in photos.KINDS or (header.kind == "png" and header.alpha and not data[25]):
        photo = photos.Photo(header.kind, data)
        pixels, fault = photo.read(photo.pages[0]), None
    else:
        pixels, fault = _decode_with_opencv(data, header), None
    return header.turn.apply(pixels), fault


def resize(pixels: Pixels, size: Size) -> Pixels:
    height, width = pixels.shape[:2]
    if (height, width) == size:
        return pixels
    ratios = (width / size[1], height / size[0])
    if max(ratios) >= 2 and min(ratios) >= 1:
        return cast(Pixels, cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA))
    if max(ratios) > 1:
        # This blur widens the linear filter to Pillow's, in a third of the time of INTER_AREA.
        across, down = (math.sqrt(max(min(r, 64) ** 2 - 1, 1e-6) / 6) for r in ratios)
        taps = (2 * math.ceil(1.4 * across) + 1, 2 * math.ceil(1.4 * down) + 1)
        pixels = cast(Pixels, cv2.GaussianBlur(pixels, taps, across, sigmaY=down))
    return cast(Pixels, cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_LINEAR))


def _decode_jpeg(data: bytes, header: Header, least: Size | None) -> tuple[Pixels, str | None]:
    # simplejpeg, not OpenCV: both use libjpeg-turbo, but OpenCV hides its reports of corruption.
    assert header.size
    height, width = header.size
    scale = {}
    # Only these ratios have SIMD code: 3/8 is slower than 1/2.
    for ratio in (8, 4, 2):
        if least and height >= least[0] * ratio and width >= least[1] * ratio:
            scale = {"min_height": -(-height // ratio), "min_width": -(-width // ratio)}
            break
    # Some cameras leave out the end marker. If the data is all there, it decodes with no fault.
    whole = data if header.complete else data + _END
    try:
        if header.complete or not header.progressive:
            return simplejpeg.decode_jpeg(whole, **scale), None
        fault = ""
    except ValueError as error:
        fault = str(error)
    if not header.complete:
        raise _damaged(header, "it is cut short")
    harmless = not fault.startswith(("Corrupt", "Premature", "Inconsistent")) or (
        "extraneous" in fault and (not fault.endswith("0xd9") or data.endswith(bytes(2) + _END))
    )
    # OpenCV carries on past corruption, and takes the rare samplings that simplejpeg refuses.
    return _decode_with_opencv(data, header), None if harmless else fault


def _decode_with_opencv(data: bytes, header: Header) -> Pixels:
    if not header.complete:
        raise _damaged(header, "it is cut short")
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    flags = cv2.IMREAD_UNCHANGED if header.alpha else flags
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise _damaged(header, "its data is cut or corrupt")
    if pixels.dtype == np.uint16:
        pixels = (pixels.astype(np.uint16, copy=False) >> 8).astype(np.uint8)
    if pixels.ndim == 2:
        return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB))
    if pixels.shape[2] == 4:
        # Many programs fill a BMP's fourth channel with zeros, and mean nothing by it.
        unused = header.kind == "bmp" and not pixels[..., 3].any()
        pixels = pixels[..., :3].copy() if unused else on_white(cast(Pixels, pixels))
    return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels))


def _damaged(header: Header, reason: str) -> InputError:
    message = f"the {header.kind.upper()} does not decode: {reason}; send the whole file again"
    return InputError("damaged", message)


def fitted(pixels: Pixels, height: int, width: int) -> Pixels:
    """The picture, scaled down to fit in `height` and `width`. One that fits is not copied."""
    scale = min(1, height / pixels.shape[0], width / pixels.shape[1])
    tall, wide = (max(1, round(side * scale)) for side in pixels.shape[:2])
    return resize(pixels, (tall, wide))
