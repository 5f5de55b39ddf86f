"""Drawing an answer on its frame."""

from __future__ import annotations

import unicodedata
import zlib
from typing import cast

import cv2
import simplejpeg

from ...media.geometry import map_box
from ...wire import Result
from ...wire.batch import Pixels
from ..flow.records import Backdrop

Colour = tuple[int, int, int]  # RGB

# Tableau 10, which stays apart on both light and dark pictures.
PALETTE: list[Colour] = [
    (78, 121, 167), (242, 142, 43), (225, 87, 89), (118, 183, 178), (89, 161, 79),
    (237, 201, 72), (176, 122, 161), (255, 157, 167), (156, 117, 95), (186, 176, 172),
]  # fmt: skip
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def headline(result: Result) -> str:
    """A result in a few words, with nothing in them that a terminal would obey."""
    if result.error:
        text = f"failed: {result.error.message}"
    elif result.boxes is not None:
        names = [box.label for box in result.boxes]
        text = ", ".join(f"{names.count(n)} {n}" for n in dict.fromkeys(names)) or "nothing found"
    elif result.labels is not None:
        text = "".join(f"{top.label} {top.score:.0%}" for top in result.labels[:1]) or "no label"
    elif result.embedding is not None:
        text = f"embedding of {len(result.embedding)}"
    else:
        text = ", ".join(result.extra)
    return "".join(letter if letter.isprintable() else " " for letter in text)


def draw_answer(picture: Backdrop, result: Result) -> Pixels:
    pixels = cast(Pixels, simplejpeg.decode_jpeg(picture.jpeg))
    height, width = pixels.shape[:2]
    scale = max(0.4, width / 1400)
    for box in result.boxes or ():
        corners = map_box(box.box, picture.size, (0, 0, width, height))
        x1, y1, x2, y2 = (round(value) for value in corners)
        colour = PALETTE[zlib.crc32(str(box.label).encode(errors="replace")) % len(PALETTE)]
        cv2.rectangle(pixels, (x1, y1), (x2, y2), colour, max(2, round(3 * scale)))
        label = box.labels[0] if box.labels else box
        _tag(pixels, f"{label.label} {label.score:.0%}", x1, y1 - _line(scale), scale, colour)
    lines = [f"{label.label} {label.score:.0%}" for label in (result.labels or [])[:3]]
    if not lines and result.boxes is None:
        lines = [headline(result)]
    for row, line in enumerate(lines):
        _tag(pixels, line, 0, row * _line(scale), scale, (24, 26, 32))
    return pixels


def write(pixels: Pixels, text: str, x: float, y: float, scale: float, colour: Colour) -> None:
    """Text whose baseline starts at x, y."""
    weight = max(1, round(1.5 * scale))
    cv2.putText(
        pixels, _plain(text), (round(x), round(y)), _FONT, scale, colour, weight, cv2.LINE_AA
    )


def text_width(text: str, scale: float) -> int:
    return int(cv2.getTextSize(_plain(text), _FONT, scale, max(1, round(1.5 * scale)))[0][0])


def _line(scale: float) -> int:
    return round(38 * scale)


def _tag(pixels: Pixels, text: str, x: int, y: int, scale: float, fill: Colour) -> None:
    pad = round(10 * scale)
    width = text_width(text, scale) + 2 * pad
    x, y = max(0, min(x, pixels.shape[1] - width)), max(0, y)
    cv2.rectangle(pixels, (x, y), (x + width, y + _line(scale)), fill, cv2.FILLED)
    ink = (0, 0, 0) if sum(fill) > 450 else (255, 255, 255)
    write(pixels, text, x + pad, y + _line(scale) - pad, scale, ink)


def _plain(text: str) -> str:
    """OpenCV 4 has only ASCII letters, so accents are taken off."""
    letters = unicodedata.normalize("NFKD", text)
    return "".join(c if c.isprintable() else " " for c in letters if not unicodedata.combining(c))
