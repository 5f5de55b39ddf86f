"""Telling from the sizes of its packets that a video's picture stands still."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from ...wire.batch import Pixels
from ..geometry import Size

# Says whether two thumbnails show the same.
IsAlike = Callable[[Pixels, Pixels], bool]

# Smaller frames cost little to decode, and what changes in them costs too few bytes to tell.
LEAST_PIXELS = 300_000
# Above a byte for so many pixels, sizes follow the noise or a set bit rate, and prove nothing.
_PIXELS_A_BYTE = 1000
# A packet is large if it is this many standard deviations above those of a still picture...
_DEVIATIONS = 3
# ...by at least these bytes, and in any case if by a byte for so many pixels.
_LEAST_MARGIN, _PIXELS_A_MARGIN_BYTE = 3, 4000
# So is one that ends a run of this many whose mean is above them by two thirds of that margin.
_RUN = 8
# How many packets of a still picture it takes to know their sizes, and how many are remembered.
_LEAST_KNOWN, _MOST_KNOWN = 12, 200
# After this many GOPs that could be skipped, one is decoded whole, to check the others.
CHECK_EVERY = 16


class Stillness:
    """Learns how small one source's packets are while its picture stands still.

    A GOP may be skipped after one that was still from its keyframe to the next. It must then be
    decoded up to each large packet. If a check finds a change that no large packet told of, nothing
    is skipped for a while, and each further failure doubles that while.

    Args:
        size: The height and width of the frames.
        is_alike: Compares two thumbnails.
    """

    def __init__(self, size: Size, is_alike: IsAlike) -> None:
        self._pixels, self._is_alike = size[0] * size[1], is_alike
        # B-frames have sizes of their own, so these are by whether a packet holds one.
        self._known: dict[bool, deque[int]] = {b: deque(maxlen=_MOST_KNOWN) for b in (False, True)}
        self._usual: dict[bool, tuple[float, float]] = {}  # the median, and the margin above it
        self._sizes: list[tuple[bool, int]] = []
        self._excess: deque[float] = deque(maxlen=_RUN)
        self._keyframe: Pixels | None = None
        self._latest: Pixels | None = None
        self._has_changed = self._has_large = self._was_still = False
        self._until_check, self._checks_due, self._penalty = CHECK_EVERY, 0, CHECK_EVERY

    @property
    def may_skip(self) -> bool:
        """Whether the frames of this GOP that only small packets lead to may go undecoded."""
        return self._was_still and not (self._has_changed or self._checks_due)

    def is_small_enough(self, size: float) -> bool:
        """Whether packets of this size could ever be taken for a still picture's."""
        return self._pixels >= LEAST_PIXELS and size <= self._pixels / _PIXELS_A_BYTE

    def begin_gop(self, keyframe: Pixels) -> bool:
        """Take the next keyframe's thumbnail. Say whether the GOP before was still throughout."""
        before = (self._keyframe, self._latest)
        is_still = not self._has_changed and all(
            each is not None and self._is_alike(each, keyframe) for each in before
        )
        if self._was_still and self._checks_due:
            self._checks_due -= 1
            if self._has_changed and not self._has_large:
                self._checks_due, self._penalty = self._penalty, 2 * self._penalty
        elif self._was_still:
            self._until_check -= 1
            if not self._until_check:
                self._until_check, self._checks_due = CHECK_EVERY, 1
        if is_still:
            self._learn()
        self._keyframe, self._was_still = keyframe, is_still
        self._has_changed = self._has_large = False
        self._sizes.clear()
        self._excess.clear()
        return is_still

    def see(self, thumbnail: Pixels) -> None:
        """Take a frame that was decoded and passed on. Skipped frames repeat the latest such."""
        self._latest = thumbnail
        if self._keyframe is None or self._has_changed:
            return
        self._has_changed = not self._is_alike(self._keyframe, thumbnail)

    def is_large(self, size: int, is_b_frame: bool = False) -> bool:
        """Take the size of this GOP's next packet, and say whether it may hold a change."""
        if len(self._sizes) < _MOST_KNOWN * _RUN:  # a camera may never send another keyframe
            self._sizes.append((is_b_frame, size))
        is_large = True
        if is_b_frame in self._usual and self.is_small_enough(size):
            median, margin = self._usual[is_b_frame]
            self._excess.append((size - median) / margin)
            is_large = self._excess[-1] > 1 or sum(self._excess) > 2 / 3 * _RUN
        self._has_large |= is_large
        return is_large

    def _learn(self) -> None:
        for is_b_frame, size in self._sizes:
            self._known[is_b_frame].append(size)
        for is_b_frame, sizes in self._known.items():
            if len(sizes) >= _LEAST_KNOWN:
                median = float(np.median(sizes))
                deviation = 1.48 * float(np.median(np.abs(np.subtract(sizes, median))))
                most = self._pixels / _PIXELS_A_MARGIN_BYTE
                margin = min(max(_DEVIATIONS * deviation, _LEAST_MARGIN), most)
                self._usual[is_b_frame] = median, margin
