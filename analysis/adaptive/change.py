"""Telling from thumbnails whether a frame shows anything that its neighbours do not."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...wire.batch import Pixels
from ...wire.results import Rectangle

Mask = NDArray[np.uint8]

# The least length of a thumbnail's longer side. One of its cells is then a few pixels of a
# model's input, which is less than the smallest thing that a detector finds.
SIDE = 128
# One cell that differs by this many levels is a change. Compression noise stays well below it.
LEVELS = 20
# So is this share of the cells differing by half as much: something large and faint.
FAINT_SHARE = 0.01
# Within a moving object, a cell is compared with all that lie this share of the picture around it.
NEAR = 1 / 32
# Where two frames differ by this many levels, almost anything could hide between them.
BLIND = 96
# How far a score typically shifts when the picture is wholly stirred.
SHIFT = 0.15


def side_for(size: tuple[int, int], tile: int | None) -> int:
    """The thumbnail's side for a frame of `size`. A model that looks at tiles sees finer things."""
    return max(SIDE, SIDE * max(size) // tile) if tile else SIDE


@dataclass(frozen=True, slots=True)
class Look:
    """What is known of a frame before the model has seen it.

    Attributes:
        index: The frame's number in its source.
        time: Its time in seconds, if it has one.
        region: The part of the source frame that it shows.
        thumbnail: A small upright copy, as brightness and two colour channels.
    """

    index: int
    time: float | None
    region: Rectangle
    thumbnail: Pixels

    @property
    def moment(self) -> float:
        """Its time in seconds. An image with no time uses its index."""
        return float(self.index) if self.time is None else self.time

    def is_like(self, other: Look) -> bool:
        """Whether the two thumbnails show the same region, and so can be compared."""
        return self.region == other.region and self.thumbnail.shape == other.thumbnail.shape

    def repeats(self, earlier: Look | None) -> bool:
        """Whether this frame was never decoded, and stands for `earlier` in a still stretch."""
        return earlier is not None and self.thumbnail is earlier.thumbnail

    def shows_all(self, others: Iterable[Look]) -> bool:
        """Whether the picture has stood still, so that `others` show nothing that this does not."""
        expected = Expected(self, self, None)
        return all(self.is_like(other) and expected.admits(other) for other in others)

    def stir(self, other: Look) -> float:
        """How much a model's scores may have shifted since `other`, from 0 to 1.

        Scores shift with noise that nobody can see, above all when a keyframe renews all of it.
        So this counts the values that differ at all, and not by how much.
        """
        if not self.is_like(other):
            return 1.0
        share = np.count_nonzero(self.thumbnail != other.thumbnail) / self.thumbnail.size
        return float(share**1.5)

    def differs_within(self, other: Look, box: Rectangle, levels: int) -> bool:
        """Whether a tenth of the cells in `box` have changed since `other`."""
        cells = self.cover([box], 0)
        changed = _above(cast(Pixels, cv2.absdiff(self.thumbnail, other.thumbnail)), levels)
        return 10 * cv2.countNonZero(changed & cells) > cv2.countNonZero(cells)

    def cover(self, boxes: Iterable[Rectangle], margin: float = 0.15) -> Mask:
        """The cells within these boxes, each widened by `margin` times its longer side."""
        height, width, _ = self.thumbnail.shape
        left, top, right, bottom = self.region
        across, down = width / ((right - left) or 1), height / ((bottom - top) or 1)
        mask = np.zeros((height, width), np.uint8)
        for box in boxes:
            x1, x2 = sorted((x - left) * across for x in box[::2])
            y1, y2 = sorted((y - top) * down for y in box[1::2])
            pad = margin * max(x2 - x1, y2 - y1) + 1
            rows = slice(max(0, int(y1 - pad)), max(0, int(y2 + pad) + 1))
            mask[rows, max(0, int(x1 - pad)) : max(0, int(x2 + pad) + 1)] = 1
        return mask


def is_alike(first: Pixels, second: Pixels) -> bool:
    """Whether two thumbnails of one region show the same."""
    earlier, later = (Look(0, None, (0, 0, 1, 1), each) for each in (first, second))
    return earlier.shows_all([later])


def stillness_test(tile: int | None) -> Callable[[Pixels, Pixels], bool] | None:
    """What lets a reader leave still stretches undecoded, or None if it must decode them.

    Tiles find things so small that the sizes of packets do not show them.
    """
    return None if tile else is_alike


def decoded_among(looks: Sequence[Look], before: Look | None) -> list[int]:
    """The places of those `looks` that do not repeat the one before them."""
    pairs = enumerate(pairwise([before, *looks]))
    return [place for place, (earlier, look) in pairs if look and not look.repeats(earlier)]


def chance_to_cross(margins: ArrayLike, variance: ArrayLike) -> NDArray[np.float64]:
    """How likely scores that are this far from a threshold are to wander to its other side."""
    # The logistic curve stands in for the normal distribution.
    return np.asarray((1 - np.tanh(0.85 * np.abs(margins) / (np.sqrt(variance) + 1e-9))) / 2)


def progress(looks: Sequence[Look], box: Rectangle) -> list[float]:
    """For each inner frame, the share of all change within `box` that has happened by then."""
    x, y, width, height = cv2.boundingRect(looks[0].cover([box], 0))
    parts = [look.thumbnail[y : y + max(height, 1), x : x + max(width, 1)] for look in looks]
    done = np.cumsum([cv2.norm(a, b, cv2.NORM_L1) + 1e-3 for a, b in pairwise(parts)])
    shares: list[float] = (done[:-1] / done[-1]).tolist()
    return shares


class Expected:
    """What a frame may look like if it shows nothing that is not in `first` or `last`.

    Each cell must lie between its values in those two. Inside `moving`, where known objects are,
    a cell near one that has changed need only look like something close by.

    Args:
        first: A frame that the model has seen.
        last: A later one that `is_like` it, or the same one.
        moving: The cells in which movement is accounted for, if there are any.
        levels: The difference that counts as a change.

    Attributes:
        is_blind: Whether the two differ so much elsewhere that something could hide between them.
        loose_share: The share of the cells that are compared loosely.
    """

    def __init__(self, first: Look, last: Look, moving: Mask | None, levels: int = LEVELS) -> None:
        low = np.minimum(first.thumbnail, last.thumbnail)
        high = np.maximum(first.thumbnail, last.thumbnail)
        self._sharp, self._faint = _widened(low, high, levels), _widened(low, high, levels // 2)
        self._cells = low.shape[0] * low.shape[1]
        spread = high - low
        blind, self.loose_share = _above(spread, BLIND), 0.0
        if moving is not None and moving.any():
            near = max(1, round(NEAR * max(moving.shape)))
            if first is last:  # nothing says where things will move, so all may, by a little
                loose, near = moving, max(1, near // 2)
            else:
                loose = moving & cast(Mask, cv2.dilate(_above(spread, levels), _square(2 * near)))
            around = cv2.erode(low, _square(near)), cv2.dilate(high, _square(near))
            wider = _widened(cast(Pixels, around[0]), cast(Pixels, around[1]), levels * 3 // 2)
            for bounds in self._sharp, self._faint:
                for bound, wide in zip(bounds, wider, strict=True):
                    cv2.copyTo(wide, loose, bound)
            blind[loose > 0] = 0
            self.loose_share = cv2.countNonZero(loose) / self._cells
        self.is_blind = bool(blind.any())

    def admits(self, look: Look) -> bool:
        """Whether `look`, which `is_like` the two frames, shows nothing new."""
        if cv2.countNonZero(cv2.inRange(look.thumbnail, *self._sharp)) < self._cells:
            return False
        within = cv2.countNonZero(cv2.inRange(look.thumbnail, *self._faint))
        return bool(within >= (1 - FAINT_SHARE) * self._cells)


def _widened(low: Pixels, high: Pixels, levels: int) -> tuple[Pixels, Pixels]:
    step = np.full_like(low, levels)  # OpenCV is several times slower with a number
    return cast(Pixels, cv2.subtract(low, step)), cast(Pixels, cv2.add(high, step))


def _above(spread: Pixels, levels: int) -> Mask:
    """The cells in which any channel is above `levels`."""
    return ~cast(Mask, cv2.inRange(spread, (0, 0, 0), (levels,) * 3))


def _square(radius: int) -> Mask:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
