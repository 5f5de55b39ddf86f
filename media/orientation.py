"""The eight ways in which a stored picture can differ from the upright one."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import cast

import cv2

from ..wire.batch import Pixels
from .geometry import Size


@dataclass(frozen=True, slots=True)
class Orientation:
    """Swap the axes if `transpose`, and then flip."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_exif(cls, tiff: bytes) -> Orientation:
        """From an EXIF block. Viewers ignore a malformed one, and so does this."""
        tiff = tiff.removeprefix(b"Exif\0\0")
        order = "<" if tiff[:2] == b"II" else ">"
        try:
            (directory,) = struct.unpack_from(f"{order}I", tiff, 4)
            (count,) = struct.unpack_from(f"{order}H", tiff, directory)
            for entry in range(directory + 2, directory + 2 + 12 * count, 12):
                tag, kind = struct.unpack_from(f"{order}HH", tiff, entry)
                if tag == 0x0112:
                    (value,) = struct.unpack_from(order + "HI"[kind == 4], tiff, entry + 8)
                    return cls(5 <= value <= 8, value in (2, 3, 6, 7), value in (3, 4, 7, 8))
        except struct.error:
            pass
        return cls()

    @classmethod
    def from_matrix(cls, matrix: bytes) -> Orientation:
        """From FFmpeg's display matrix, which takes (x, y) to (ax + cy, bx + dy)."""
        a, b, _, c, d = struct.unpack_from("=5i", matrix)
        return cls(False, a < 0, d < 0) if abs(a) >= abs(b) else cls(True, c < 0, b < 0)

    def size(self, size: Size) -> Size:
        """Stored size to upright size, or the other way."""
        return (size[1], size[0]) if self.transpose else size

    def apply(self, pixels: Pixels) -> Pixels:
        if self.transpose:
            pixels = cast(Pixels, cv2.transpose(pixels))
        if self.flip_x or self.flip_y:
            axis = -1 if self.flip_x and self.flip_y else int(self.flip_x)
            pixels = cast(Pixels, cv2.flip(pixels, axis))
        return pixels
