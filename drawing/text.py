"""Writing text on pictures. A size is the font's size in pixels.

OpenCV writes ASCII. For other letters Pillow uses a font of this machine that has them all, and
joins and orders them as their script needs. Where there is no such font, OpenCV does what it can.
"""

from __future__ import annotations

import unicodedata
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..wire.batch import Pixels
from .colours import Colour

# Fonts with many scripts that come with Linux, macOS and Windows. Pillow knows where to look.
_FONTS = (
    "DejaVuSans.ttf", "NotoSans-Regular.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc",
    "FreeSerif.ttf", "Arial Unicode.ttf", "arial.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf",
)  # fmt: skip
_HERSHEY = cv2.FONT_HERSHEY_SIMPLEX
_HERSHEY_SIZE = 28  # at a scale of 1


def write(
    pixels: Pixels, text: str, x: float, y: float, size: int, colour: Colour, align: float = 0
) -> None:
    """Write one line of text. What falls outside the picture is left off.

    Args:
        pixels: The RGB picture, which is changed.
        text: What to write.
        x: Where the text starts if `align` is 0, its middle if that is 0.5, and its end if 1.
        y: The middle of the line's height.
        size: The font's size.
        colour: The letters' colour.
        align: The share of the text that lies to the left of `x`.
    """
    mask = _mask(text, size)
    top, left = round(y - mask.shape[0] / 2), round(x - align * mask.shape[1])
    mask = mask[max(0, -top) :, max(0, -left) :]
    area = pixels[max(0, top) :, max(0, left) :][: mask.shape[0], : mask.shape[1]]
    cover = mask[: area.shape[0], : area.shape[1], None] / np.float32(255)
    area[:] = area + (np.array(colour, np.float32) - area) * cover + 0.5


def text_width(text: str, size: int) -> int:
    return int(_mask(text, size).shape[1])


def line_height(size: int) -> int:
    return round(1.4 * size)


def shortened(text: str, letters: int) -> str:
    """`text` in at most so many letters. Of a list of synonyms, as in ImageNet, the first stays."""
    name = text.partition(", ")[0] if len(text) > letters else text
    return name if len(name) <= letters else f"{name[: letters - 3]}..."


def one_line(text: str) -> str:
    """`text` with a space for each control code."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


@lru_cache(maxsize=1024)
def _mask(text: str, size: int) -> Pixels:
    """How much of each pixel the letters cover, from 0 to 255."""
    text = unicodedata.normalize("NFC", one_line(text))
    height, baseline = line_height(size), round(1.05 * size)
    if not text.isascii() and (font := _font_with(text, size)):
        image = Image.new("L", (int(font.getlength(text)) + 2, height))
        ImageDraw.Draw(image).text((0, baseline), text, 255, font, anchor="ls")
        return np.asarray(image)
    if cv2.getVersionMajor() < 5:  # it has only ASCII letters, so accents are taken off
        letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        text = "".join(letters).encode("ascii", "replace").decode()
    scale = size / _HERSHEY_SIZE
    weight = max(1, round(scale))
    mask = np.zeros((height, cv2.getTextSize(text, _HERSHEY, scale, weight)[0][0] + 1), np.uint8)
    cv2.putText(mask, text, (0, baseline), _HERSHEY, scale, 255, weight, cv2.LINE_AA)
    return mask


def _font_with(text: str, size: int) -> ImageFont.FreeTypeFont | None:
    letters = sorted(set(text) - {" "})
    # Noto has a font for each script, and a letter's name starts with its script.
    script = unicodedata.name(letters[-1], "").partition(" ")[0].title()
    for name in (*_FONTS, f"NotoSans{script}-Regular.ttf"):
        if (font := _font(name)) and all(_has(name, letter) for letter in letters):
            return font.font_variant(size=size)
    return None


@lru_cache(maxsize=64)
def _font(name: str) -> ImageFont.FreeTypeFont | None:
    try:
        return ImageFont.truetype(name, 16)
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _has(name: str, letter: str) -> bool:
    """A font draws a letter that it lacks just as it draws U+FFFF, which is no letter."""
    font = _font(name)
    return font is not None and bytes(font.getmask(letter)) != bytes(font.getmask("\uffff"))
