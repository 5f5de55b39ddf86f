"""Where each object is expected to be next, and how well a box fits that.

Time is in seconds, so uneven and dropped frames need no special care. Distances are in sizes, where
an object's size is the square root of its box's area, so near and far objects behave alike.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .boxes import Flags, Floats, Places, centres, sides, sizes

# Each of these is a standard deviation.
EDGE_NOISE = 0.09  # a detector's error in one edge of a box, in sizes
CLOCK_NOISE = 0.01  # the error in a frame's time, as when a recorder repeats frames, in seconds
UNSEEN = 0.7  # where an edge lies that is outside the frame, in sizes
SPEED = 1.6  # the speed of an object that has only just appeared, in sizes a second
GROWTH = 0.05  # how fast such an object grows, as a share of its size a second...
SPEED_GROWTH = 0.2  # ...and this much more for each size a second of its speed, up to 8
# And each of these is that of a change over one second.
TURN = 0.15  # in speed, in sizes a second
SURGE = 0.2  # in speed along an axis, as a share of that speed
STRETCH = 0.05  # in one side alone, in sizes
LOOM = 0.01  # in growth
SPEED_LOOM = 0.02  # in growth, for each size a second of speed

# Real errors are often far larger than a bell curve allows. Student's t distribution with this many
# degrees of freedom forgives them.
TAILS = 4

# These are the costs, in the units of `Motion.surprise`, of supposing that an edge is out of sight.
AT_BORDER = -1.0  # it is on the frame's border, or the object comes out from behind something
EXPECTED = -0.25  # it was hidden in the last result too, or it leads a moving object
STILL_HIDDEN = 0.0  # it was hidden when the object was last seen, which is longer ago
HIDDEN = 2.0  # any other edge
HIDDEN_AFTER_MISS = 5.0  # any other edge of an object that was missed
# A box must show this share of a side, or it is more likely some other and smaller thing.
IN_SIGHT = 0.25

# The state is a box's four edges, its speed across and down, and its growth.
_AXES, _OPPOSITE = np.array([0, 1, 0, 1]), np.array([2, 3, 0, 1])
_EYE = np.eye(7)
_INWARD = np.array([1, 1, -1, -1])
# How the edges follow a move of the centre, and a change in the sides.
_MOVE = np.vstack([np.eye(2), np.eye(2)])
_WIDEN = np.vstack([-np.eye(2), np.eye(2)]) / 2
_MOVES, _WIDENS = _MOVE @ _MOVE.T / 2, 2 * _WIDEN @ _WIDEN.T
# Which of the edges and speeds lie along the same axis.
_SAME_AXIS = np.tile(np.eye(2), (3, 3))


@dataclass(slots=True)
class Motion:
    """An extended Kalman filter for each of several objects, with a row for each.

    An object is taken to be rigid, and to move steadily in the world. In the picture, one that
    comes nearer then grows and speeds up, both at a rate that itself rises. The state's box is the
    whole object's, even where the frame's border or an obstacle hides a part of it.

    Attributes:
        state: x1, y1, x2, y2, the speeds in pixels a second, and the growth.
        covariance: The doubt about the state.
        hidden: Which edges were out of sight in the latest box.
    """

    state: Floats
    covariance: Floats
    hidden: Flags

    @classmethod
    def at(cls, boxes: Floats, cut: Flags, speed: float | Floats) -> Motion:
        """Objects that are known by one box each, whose `cut` edges are on the frame's border.

        `speed` is how fast they may be moving, in sizes a second.
        """
        size, doubt = sizes(boxes)[:, None], np.reshape(speed, (-1, 1))
        state, spread = np.zeros((2, len(boxes), 7))
        state[:, :4] = boxes
        spread[:, :4] = np.where(cut, UNSEEN, EDGE_NOISE) * size
        spread[:, 4:6] = doubt * size
        spread[:, 6:] = (GROWTH + SPEED_GROWTH * np.minimum(doubt, 8)) * (doubt > 0)
        return cls(state, spread[:, :, None] ** 2 * _EYE, cut.copy())

    def __getitem__(self, rows: Places | Flags) -> Motion:
        return Motion(self.state[rows], self.covariance[rows], self.hidden[rows])

    def __setitem__(self, rows: Places | Flags, other: Motion) -> None:
        self.state[rows], self.covariance[rows] = other.state, other.covariance
        self.hidden[rows] = other.hidden

    def __add__(self, other: Motion) -> Motion:
        return Motion(
            np.concatenate([self.state, other.state]),
            np.concatenate([self.covariance, other.covariance]),
            np.concatenate([self.hidden, other.hidden]),
        )

    @property
    def boxes(self) -> Floats:
        """The box in which each whole object is expected."""
        return self.state[:, :4]

    @property
    def speeds(self) -> Floats:
        """How fast each one moves across and down, in pixels a second."""
        return self.state[:, 4:6]

    def advance(self, seconds: float) -> None:
        """Move the expected boxes on in time, and grow less sure of them."""
        speed, size = self.speeds.copy(), sizes(self.boxes)[:, None]
        # At a steady speed the distance to the camera falls evenly, and sizes go by its inverse.
        growth = np.minimum(np.maximum(self.state[:, 6:], -4), 4)
        factor = 1 / np.maximum(1 - growth * seconds, 0.4)
        reach = (sides(self.boxes) @ _WIDEN.T + speed @ _MOVE.T * seconds) * factor
        self.state[:, :4] = self.boxes @ _MOVES + reach
        self.state[:, 4:6] *= factor**2
        self.state[:, 6:] = growth * factor

        slope, scale = np.zeros_like(self.covariance), factor[:, :, None]
        slope[:, :4, :4] = _MOVES + _WIDENS * scale
        slope[:, :4, 4:6] = _MOVE * seconds * scale
        slope[:, 4:, 4:] = _EYE[:3, :3] * scale**2
        slope[:, :4, 6] = reach * factor * seconds
        slope[:, 4:6, 6] = 2 * self.speeds * factor * seconds
        self.covariance = slope @ self.covariance @ slope.transpose(0, 2, 1)

        # A change of speed at any moment of the step carries over into the edges.
        carry = np.full((6, 6), seconds**2 / 2)
        carry[:4, :4], carry[4:, 4:] = seconds**3 / 3, seconds
        turn = ((TURN * size) ** 2 + (SURGE * speed) ** 2).take([0, 1] * 3, 1)
        self.covariance[:, :6, :6] += turn[:, :, None] * (carry * _SAME_AXIS)
        self.covariance[:, :4, :4] += (STRETCH * size[:, :, None]) ** 2 * (_WIDENS * seconds / 2)
        self.covariance[:, 6, 6] += (LOOM**2 + ((SPEED_LOOM * speed / size) ** 2).sum(1)) * seconds

    def backwards(self) -> Motion:
        """A copy in which time runs the other way."""
        signs = np.array([1, 1, 1, 1, -1, -1, -1])
        return Motion(self.state * signs, self.covariance * np.outer(signs, signs), self.hidden)

    def shift(self, offset: Floats, speed: Floats) -> None:
        """Move every object by `offset`, and add `speed` to its own, as when the camera moves."""
        self.state[:, :6] += np.concatenate([offset, offset, speed])

    def scale(self, across: float, down: float) -> None:
        """Follow a change in the frame's width and height, by these factors."""
        factors = np.array([across, down] * 3 + [1])
        self.state *= factors
        self.covariance *= np.outer(factors, factors)

    def near(self, boxes: Floats) -> tuple[Places, Places]:
        """The rows of the objects and of `boxes`, for each pair that is worth a closer look."""
        variance = self.covariance.diagonal(0, 1, 2)
        spread = np.sqrt(np.minimum(variance[:, :2], variance[:, 2:4]))
        reach = 5 * spread + 0.6 * sides(self.boxes)
        centre = centres(self.boxes)
        low, high = centre - reach, centre + reach
        x, y = centres(boxes).T.copy()
        rows, columns = np.nonzero(
            (x > low[:, :1]) & (x < high[:, :1]) & (y > low[:, 1:]) & (y < high[:, 1:])
        )
        return rows, columns

    def surprise(
        self, rows: Places, boxes: Floats, cut: Flags, was_missed: Flags
    ) -> tuple[Floats, Flags]:
        """The negative log likelihood of each box, if it shows the object in that place of `rows`.

        Along each axis a box is either whole, or lacks one edge and is judged by the other. The
        second value says which edges are then hidden. Unlike overlap, this still ranks boxes that
        have moved clear of where they were.

        Args:
            rows: An object for each box.
            boxes: The boxes.
            cut: Which of their edges are on the frame's border.
            was_missed: For each object, whether the last result lacked it.
        """
        size = sizes(self.boxes)[:, None]
        spreads = (self.covariance.diagonal(0, 1, 2)[:, :4] + self._noise(size)) / size**2
        shared = self.covariance.diagonal(2, 1, 2)[:, :2] / size**2
        # A whole box has an error in its side, and one in its place that this does not account for.
        side_spread = spreads[:, :2] + spreads[:, 2:] - 2 * shared
        lean = (shared - spreads[:, :2]) / side_spread
        place_spread = spreads[:, :2] - lean**2 * side_spread

        errors = (boxes - self.boxes[rows]) / size[rows]
        side = errors[:, 2:] - errors[:, :2]
        moved = (errors[:, :2] - lean[rows] * side) ** 2 / place_spread[rows]
        cost = _cost(side**2 / side_spread[rows], 1) + np.log(side_spread * place_spread)[rows] / 2

        # An edge can be hidden only if it lies inside the expected box, and shortens its side.
        may_hide = (errors * _INWARD > 0) & (side < 0).take(_AXES, 1)
        may_hide &= cut | (sides(boxes) >= IN_SIGHT * sides(self.boxes)[rows]).take(_AXES, 1)
        hiding = np.where(cut, AT_BORDER, self._costs_of_hiding(was_missed, size)[rows])
        hiding = np.where(may_hide, hiding + np.log(spreads[:, _OPPOSITE])[rows] / 2, np.inf)
        slipped = (errors**2 / spreads[rows])[:, _OPPOSITE]

        best, by_edge = cost + _cost(moved, 1), hiding + _cost(slipped, 1)
        hidden = (by_edge < best.take(_AXES, 1)) & (by_edge < by_edge[:, _OPPOSITE])
        for edges in slice(0, 2), slice(2, 4):
            np.copyto(cost, hiding[:, edges], where=hidden[:, edges])
            np.copyto(moved, slipped[:, edges], where=hidden[:, edges])
        return cost[:, 0] + cost[:, 1] + _cost(moved[:, 0] + moved[:, 1], 2), hidden

    def correct(self, boxes: Floats, cut: Flags, hidden: Flags) -> None:
        """Take in the box at which each object was found. An edge out of sight counts little."""
        errors, size = boxes - self.boxes, sizes(self.boxes)[:, None]
        noise = self._noise(size) + hidden * (2 * errors) ** 2 + cut * (UNSEEN * size) ** 2
        seen = self.covariance[:, :4]
        spread = seen[:, :, :4] + noise[:, :, None] * _EYE[:4, :4]
        gain = np.linalg.solve(spread, seen).transpose(0, 2, 1)
        self.state += (gain @ errors[:, :, None])[:, :, 0]
        self.covariance -= gain @ seen
        self.covariance = (self.covariance + self.covariance.transpose(0, 2, 1)) / 2
        # Whatever else is unknown, an object reaches as far as the border that cuts it.
        np.copyto(self.boxes, boxes, where=cut & ((self.boxes - boxes) * _INWARD > 0))
        self.hidden = hidden | cut

    def _costs_of_hiding(self, was_missed: Flags, size: Floats) -> Floats:
        """The cost for each edge of each object, if that edge is not on the frame's border."""
        missed = was_missed[:, None]
        leads = -_INWARD * (self.speeds @ _MOVE.T) > size / 2
        costs = np.where(missed, HIDDEN_AFTER_MISS, np.where(leads, EXPECTED, HIDDEN))
        costs[missed & self.hidden[:, _OPPOSITE]] = AT_BORDER
        return np.where(self.hidden, np.where(missed, STILL_HIDDEN, EXPECTED), costs)

    def _noise(self, size: Floats) -> Floats:
        """The variance of a detector's error in each edge."""
        blur = CLOCK_NOISE * self.speeds @ _MOVE.T
        return (EDGE_NOISE * size) ** 2 + blur**2


def _cost(squared: Floats, dimensions: int) -> Floats:
    """The cost of an error that is the root of `squared` times its standard deviation."""
    return (TAILS + dimensions) / 2 * np.log1p(squared / TAILS)
