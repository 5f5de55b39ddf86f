"""Where an object is expected to be next, and how well a box fits that.

Time is in seconds, so uneven and dropped frames need no special care. Distances are in sizes, where
an object's size is the square root of its box's area, so near and far objects behave alike.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# A box as the filter sees it: its centre's x and y, and the logarithms of its width and height.
Shape = Sequence[float]

# Each of these is a standard deviation.
CENTRE_NOISE = 0.06  # a detector's error in a box's centre, in sizes
SIDE_NOISE = 0.12  # its error in a side, as a share of that side
SPEED = 1.5  # the speed of an object that has only just appeared, in sizes a second
TURN = 0.2  # the change in an object's speed over a second, in sizes a second
GROWTH = 0.15  # the change in a side over a second, as a share of that side

# Real errors are often far larger than a bell curve allows, as when a box is cut by the frame's
# edge. Student's t distribution with this many degrees of freedom forgives them.
TAILS = 4


class Motion:
    """A constant-velocity Kalman filter for one box.

    Both axes share one covariance, so the whole filter is a few plain numbers.
    """

    def __init__(self, shape: Shape) -> None:
        self.hold(shape)
        self.speed_variance = SPEED**2

    def hold(self, shape: Shape) -> None:
        """Expect the object to stand still at this box."""
        self.x, self.y, self.log_width, self.log_height = shape
        self.speed_x = self.speed_y = self.speed_variance = self.covariance = 0.0
        self.centre_variance = CENTRE_NOISE**2
        self.side_variance = SIDE_NOISE**2

    def advance(self, seconds: float) -> None:
        """Move the expected box on in time, and grow less sure of it."""
        self.x += self.speed_x * seconds
        self.y += self.speed_y * seconds
        turn = TURN**2 * seconds
        drift = self.speed_variance * seconds
        self.centre_variance += (2 * self.covariance + drift + turn * seconds / 3) * seconds
        self.covariance += drift + turn * seconds / 2
        self.speed_variance += turn
        self.side_variance += GROWTH**2 * seconds

    def correct(self, shape: Shape) -> None:
        """Take in the box at which the object was found."""
        x, y, log_width, log_height = shape
        spread = self.centre_variance + CENTRE_NOISE**2
        gain, speed_gain = self.centre_variance / spread, self.covariance / spread
        self.speed_x += speed_gain * (x - self.x)
        self.speed_y += speed_gain * (y - self.y)
        self.x += gain * (x - self.x)
        self.y += gain * (y - self.y)
        self.speed_variance -= speed_gain * self.covariance
        self.covariance *= 1 - gain
        self.centre_variance *= 1 - gain

        gain = self.side_variance / (self.side_variance + SIDE_NOISE**2)
        self.log_width += gain * (log_width - self.log_width)
        self.log_height += gain * (log_height - self.log_height)
        self.side_variance *= 1 - gain

    def scale(self, across: float, down: float) -> None:
        """Follow a change in the frame's width and height, by these factors."""
        shape = self.x, self.y, self.log_width, self.log_height
        self.x, self.y, self.log_width, self.log_height = scaled(shape, across, down)
        self.speed_x *= across
        self.speed_y *= down


def scaled(shape: Shape, across: float, down: float) -> Shape:
    """A shape in a frame whose width and height have changed by these factors."""
    x, y, log_width, log_height = shape
    return x * across, y * down, log_width + math.log(across), log_height + math.log(down)


def shapes_of(corners: Floats) -> Floats:
    """Rows of x1, y1, x2, y2 as shapes. A side counts as at least one pixel."""
    first, last = corners[:, :2], corners[:, 2:]
    return np.hstack([(first + last) / 2, np.log(np.maximum(last - first, 1))])


def surprise(motions: Sequence[Motion], shapes: Floats) -> Floats:
    """The negative log likelihood of each box (a column) under each filter (a row).

    Unlike overlap, this still ranks boxes that have moved clear of where they were.
    """
    rows = [
        (m.x, m.y, m.log_width, m.log_height, m.centre_variance, m.side_variance) for m in motions
    ]
    x, y, log_width, log_height, centre_variance, side_variance = np.array(rows).T[:, :, None]
    centre_spread = centre_variance + CENTRE_NOISE**2
    side_spread = side_variance + SIDE_NOISE**2
    # Both sides are off by about as many pixels, so the longer side says more.
    area, aspect = np.exp(log_width + log_height), np.exp(log_width - log_height)
    found = shapes.T.copy()
    moved = ((found[0] - x) ** 2 + (found[1] - y) ** 2) / (area * TAILS * centre_spread)
    grown = (found[2] - log_width) ** 2 * aspect + (found[3] - log_height) ** 2 / aspect
    misfit = np.log((1 + moved) * (1 + grown / (TAILS * side_spread)))
    total: Floats = (TAILS + 2) / 2 * misfit + np.log(centre_spread * side_spread)
    return total
