"""The shapes and tags that go on a frame."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..wire.batch import Pixels
from .colours import INK, Colour, ink_on
from .text import line_height, text_width, write

Points = NDArray[np.int32]
_FAR = 2**14  # OpenCV overflows on points that are much further out


class Canvas:
    """A copy of one frame to draw on. Its strokes and letters are in proportion to the frame.

    Args:
        pixels: The frame as RGB.
    """

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = np.array(pixels, order="C")
        self.height, self.width = pixels.shape[:2]
        self.text_size = max(12, round(max(self.height, self.width) / 64))
        self.weight = max(2, round(self.text_size / 8))
        self._tags: list[tuple[int, int, int, int]] = []

    def place(self, points: ArrayLike, size: tuple[float, float] = (1, 1)) -> Points:
        """Points of a frame of this height and width, as pixels here. By default, fractions."""
        scale = (self.width / size[1], self.height / size[0])
        scaled = np.nan_to_num(np.asarray(points, np.float64).reshape(-1, 2) * scale)
        return np.array(scaled.clip(-_FAR, _FAR).round(), np.int32)

    def stroke(self, paths: Sequence[Points], colour: Colour, *, closed: bool = False) -> None:
        """Draw lines through points, with a dark edge that sets them off from any picture."""
        for shade, weight in ((INK, self.weight + 1), (colour, self.weight - 1)):
            cv2.polylines(self.pixels, paths, closed, shade, weight + weight % 2, cv2.LINE_AA)

    def shade(self, polygons: Sequence[Points], colour: Colour, strength: float) -> None:
        """Tint the inside of some polygons."""
        corners = np.concatenate(polygons).clip(0)
        (left, top), (right, bottom) = corners.min(0).tolist(), corners.max(0).tolist()
        area = self.pixels[top : bottom + 1, left : right + 1]
        if area.size:
            filled = cv2.fillPoly(area.copy(), polygons, colour, offset=(-left, -top))
            area[:] = cv2.addWeighted(filled, strength, area, 1 - strength, 0)

    def dot(self, point: Points, colour: Colour) -> None:
        for shade, radius in ((INK, self.weight + 2), (colour, self.weight + 1)):
            cv2.circle(self.pixels, point.tolist(), radius, shade, cv2.FILLED, cv2.LINE_AA)

    def tag(self, text: str, near: Points, fill: Colour) -> bool:
        """Write `text` on a patch beside the points `near`, and never over an earlier tag.

        Returns:
            Whether there was room for it.
        """
        pad, height = self.text_size // 3, line_height(self.text_size)
        (x1, y1), (x2, y2) = near.min(0).tolist(), near.max(0).tolist()
        width = text_width(text, self.text_size) + 2 * pad
        rows = (y1 - height, y1, y2, y2 - height, y1 - 2 * height, y1 + height, y2 + height)
        for y in rows:
            for x in (x1, x2 - width):
                left = max(0, min(x, self.width - width))
                top = max(0, min(y, self.height - height))
                right, bottom = left + width, top + height
                if not any(
                    left < r and x0 < right and top < b and t < bottom for x0, t, r, b in self._tags
                ):
                    self._tags.append((left, top, right, bottom))
                    self.pixels[top:bottom, left:right] = fill
                    middle = top + height / 2
                    write(self.pixels, text, left + pad, middle, self.text_size, ink_on(fill))
                    return True
        return False

    def caption(self, lines: Sequence[str]) -> None:
        """Write lines down from the top left corner."""
        for row, line in enumerate(lines):
            self.tag(line, np.array([[0, (row + 1) * line_height(self.text_size)]]), INK)
