"""The colours of every picture, as RGB."""

from __future__ import annotations

import zlib

Colour = tuple[int, int, int]

# These are all vivid, since roads, floors and night pictures are grey.
PALETTE: list[Colour] = [
    (20, 120, 255), (255, 140, 0), (0, 200, 80), (255, 45, 170), (0, 200, 235),
    (255, 55, 45), (170, 80, 255), (255, 205, 0), (0, 215, 170), (165, 220, 0),
]  # fmt: skip
WHITE: Colour = (255, 255, 255)
INK: Colour = (24, 26, 32)
MUTED: Colour = (110, 118, 132)


def label_colour(label: object) -> Colour:
    """The colour of a label, which is the same in every run."""
    return PALETTE[zlib.crc32(str(label).encode(errors="replace")) % len(PALETTE)]


def track_colour(number: int) -> Colour:
    """The colour of a track. Tracks that start one after the other differ."""
    return PALETTE[(number - 1) % len(PALETTE)]


def ink_on(fill: Colour) -> Colour:
    """The colour in which text can be read on `fill`."""
    red, green, blue = fill
    return INK if 0.3 * red + 0.59 * green + 0.11 * blue > 122 else WHITE


def tint(colour: Colour, strength: float, base: Colour = WHITE) -> Colour:
    """A mix that is `base` at strength 0 and `colour` at strength 1."""
    red, green, blue = (round(b + (c - b) * strength) for c, b in zip(colour, base, strict=True))
    return red, green, blue
