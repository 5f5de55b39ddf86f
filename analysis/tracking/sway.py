"""A camera that sways or shakes, as told by the boxes alone: they all shift together."""

from __future__ import annotations

import math

import numpy as np

from .boxes import Floats, sides, sizes

# The camera has moved if this many objects, and this share of them, are off by the same amount.
LEAST_VOTES, MAJORITY = 2, 0.65
# Two shifts are the same if they are this many sizes apart, or less.
SAME_SHIFT = 0.15
# A shift of fewer sizes than this may be the detector's noise, and a greater than this is no sway.
LEAST_SHIFT, MOST_SHIFT = 0.15, 3.0
# A swaying camera comes back within about this many seconds. A longer shift is movement.
SETTLING = 2.0

_MOST_VOTERS, _MOST_OFFERS = 16, 6
# A box's centre, as a complex number.
_CENTRE = np.array([1, 1j, 1, 1j]) / 2


class Sway:
    """The camera's movement about its resting place.

    Attributes:
        reach: How far it has lately swayed across and down, in pixels.
    """

    def __init__(self) -> None:
        self.reach: Floats = np.zeros(2)
        self._offset: Floats = np.zeros(2)

    def follow(self, expected: Floats, found: Floats, seconds: float) -> Floats:
        """The shift from the `expected` boxes to those `found`, which is 0 if they do not agree."""
        shift = _common_shift(expected, found) if len(expected) >= LEAST_VOTES else np.zeros(2)
        self._offset = self._offset * math.exp(-seconds / SETTLING) + shift
        fading = math.exp(-seconds / (2 * SETTLING))
        self.reach = np.maximum(self.reach * fading, np.abs(self._offset))
        return shift


def _common_shift(expected: Floats, found: Floats) -> Floats:
    """Each object offers the shifts to the nearest boxes of its shape, and the commonest wins."""
    voters = expected[:: math.ceil(len(expected) / _MOST_VOTERS)]
    size = sizes(voters)[:, None]
    shifts = found @ _CENTRE - (voters @ _CENTRE)[:, None]
    lengths = np.abs(shifts) / size
    if np.count_nonzero(lengths.min(1) < LEAST_SHIFT) > MAJORITY * len(voters):
        return np.zeros(2)  # most are where they should be
    lengths[(np.abs(sides(found) / sides(voters)[:, None] - 1) >= 0.25).any(2)] = np.inf
    farthest = np.minimum(np.sort(lengths)[:, :_MOST_OFFERS][:, -1:], MOST_SHIFT)
    rows, columns = np.nonzero(lengths <= farthest)
    if len(rows) < LEAST_VOTES:
        return np.zeros(2)
    offers, size, lengths = shifts[rows, columns], size[rows, 0], lengths[rows, columns]
    agrees = np.abs(offers[:, None] - offers) < SAME_SHIFT * size
    # Rows of parked cars agree on a shift by one place too, so the shorter shift is preferred.
    backers = agrees[(agrees.sum(1) * (1 - lengths / (4 * MOST_SHIFT))).argmax()]
    shift = np.average(offers[backers], weights=size[backers] ** -2.0)
    has_won = len(set(rows[backers].tolist())) >= max(LEAST_VOTES, MAJORITY * len(voters))
    is_real = abs(shift) > LEAST_SHIFT * size[backers].min()
    return np.array([shift.real, shift.imag]) if has_won and is_real else np.zeros(2)
