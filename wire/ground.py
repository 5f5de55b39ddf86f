"""The `ground` option, which ties points of the frame to places on the ground.

Each point is x and y as fractions of the frame, and then the same place in metres. As text, `|`
separates the points. Like the checks in `values`, `points` raises ValueError with what it expected.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import values
from .errors import brief

Ground = tuple[tuple[float, ...], ...]
Matrix = NDArray[np.float64]

_MOST_POINTS = 100
_EXAMPLE = "0.42,0.2,0,60|0.58,0.2,8,60|0.9,0.9,8,0|0.1,0.9,0,0"
# Points are in a line if they spread across it by less than this share of their spread along it.
_THIN = 0.005
# How far, as a fraction of the frame, a point may lie from where all of them together put it.
_MISFIT = 0.03

_row = values.several(values.number("a number", lambda value: abs(value) < 1e9))


def points(value: Any) -> Ground:
    """Four or more points that make a plane."""
    given = [row for row in value.split("|") if row.strip()] if isinstance(value, str) else value
    try:
        rows = tuple(_row(row) for row in given)
    except (TypeError, ValueError):
        rows = ()
    if not 4 <= len(rows) <= _MOST_POINTS or any(len(row) != 4 for row in rows):
        expected = f"4 to {_MOST_POINTS} points, each with x and y in the frame and then in metres"
        raise ValueError(f"{expected}, such as {_EXAMPLE}")
    frame, metres = np.hsplit(np.array(rows), 2)
    # A corner of the road may lie a little outside the frame.
    if frame.min() < -1 or frame.max() > 2:
        expected = "points that start with fractions of the frame's width and height, from 0 to 1"
        raise ValueError(f"{expected}; divide pixels by the frame's size")
    for spots, where in ((frame, "in the frame"), (metres, "on the ground")):
        if _lie_in_a_line(spots):
            raise ValueError(
                f"points that make a plane; {where}, all or all but one are in a line or the same. "
                "Choose four that are far apart, such as the corners of a stretch of road"
            )
    projected = _lifted(metres) @ homography(rows).T
    if projected[:, 2].min() <= 0:
        raise ValueError(
            "points that make a plane; they go round in one order in the frame and in another on "
            "the ground, so two of them may be swapped"
        )
    misfits = np.hypot(*(projected[:, :2] / projected[:, 2:] - frame).T)
    if misfits.max() > _MISFIT:
        worst = brief(to_text((rows[misfits.argmax()],)))
        raise ValueError(f"points that make one flat plane; measure again, starting with {worst}")
    return rows


def to_text(ground: Ground) -> str:
    """Checked points as the text that gives them back."""
    return "|".join(",".join(repr(n).removesuffix(".0") for n in row) for row in ground)


def homography(ground: Ground) -> Matrix:
    """The projection from metres to fractions of the frame. Its third row gives the depth.

    This is the normalised direct linear transform, which is a least-squares fit past four points.
    """
    frame, metres = np.hsplit(np.array(ground, float), 2)
    to_frame, to_metres = _normaliser(frame), _normaliser(metres)
    seen, places = _lifted(frame) @ to_frame.T, _lifted(metres) @ to_metres.T
    zeros = np.zeros_like(places)
    equations = np.block(
        [[places, zeros, -seen[:, :1] * places], [zeros, places, -seen[:, 1:2] * places]]
    )
    fitted = np.linalg.svd(equations)[2][-1].reshape(3, 3)
    fitted *= np.copysign(1, fitted[2, 2])  # so that the points' middle is in front of the camera
    matrix: Matrix = np.linalg.inv(to_frame) @ fitted @ to_metres
    return matrix


def _lifted(spots: Matrix) -> Matrix:
    return np.column_stack([spots, np.ones(len(spots))])


def _normaliser(spots: Matrix) -> Matrix:
    (x, y), (wide, tall) = spots.mean(0), spots.std(0)
    return np.array([[1 / wide, 0, -x / wide], [0, 1 / tall, -y / tall], [0, 0, 1]])


def _lie_in_a_line(spots: Matrix) -> bool:
    distinct = np.unique(spots, axis=0)
    if len(distinct) < 4:
        return True
    rests = (np.delete(distinct, one, 0) for one in range(len(distinct)))
    spreads = (np.linalg.svd(rest - rest.mean(0), compute_uv=False) for rest in rests)
    return any(across < _THIN * along for along, across in spreads)
