"""Checks for the `lines` and `zones` options, which name shapes on the frame.

As text, an entry is `name:x,y,x,y` and `|` separates entries. In Python they are a dict of names to
numbers. Like the checks in `values`, these raise ValueError with what they expected.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from . import values
from .errors import InputError, brief

Points = tuple[float, ...]
Shapes = Mapping[str, Points]
Point = tuple[float, float]

# Each shape is held against each track in each frame, so a request's work must have a limit.
MOST_SHAPES = 64
MOST_CORNERS = 100

_coordinate = values.number("a number", lambda value: True)


def lines(value: Any) -> dict[str, Points]:
    """Named lines, each as x1, y1, x2, y2."""
    named = _named(value, "lines", "gate:0,0.5,1,0.5")
    for name, points in named.items():
        if len(points) != 4:
            raise ValueError(f"lines of 4 numbers, x1,y1,x2,y2; {brief(name)} has {len(points)}")
        if points[:2] == points[2:]:
            raise ValueError(f"lines with two different ends; {brief(name)} is a single point")
    return named


def zones(value: Any) -> dict[str, Points]:
    """Named polygons, each as the x and y of its corners in order around it."""
    named = _named(value, "zones", "table:0.4,0.1,0.8,0.1,0.8,0.9,0.4,0.9")
    for name, points in named.items():
        _check_polygon(brief(name), points)
    return named


def to_text(shapes: Shapes) -> str:
    """Checked lines or zones as the text that gives them back."""
    return "|".join(
        f"{name}:{','.join(repr(number).removesuffix('.0') for number in points)}"
        for name, points in shapes.items()
    )


def refuse_pixels(option: str, shapes: Shapes, size: tuple[int, int]) -> None:
    """Raise InputError if a shape is not in fractions. The message gives it in fractions.

    Args:
        option: "lines" or "zones", for the message.
        shapes: The checked shapes.
        size: The upright frame's height and width.
    """
    height, width = size
    wrong = {name: points for name, points in shapes.items() if max(points) > 1}
    if not wrong:
        return
    name, points = next(iter(wrong.items()))
    message = (
        f"{option} must be in fractions of the frame's width and height, from 0 to 1, "
        f"but {brief(name)} has {max(points):g}"
    )
    if max(points) >= 2:  # anything less is a fraction that overshoots
        fractions = {name: _as_fractions(points, size) for name, points in wrong.items()}
        fixed = to_text({**shapes, **fractions})
        if all(max(p[::2]) <= width and max(p[1::2]) <= height for p in wrong.values()):
            message += f"; for pixels of this {width}x{height} frame, write {option}={fixed}"
        else:
            message += f"; as pixels that is outside this {width}x{height} frame, and the nearest "
            message += f"inside it is {option}={fixed}"
    raise InputError("bad_option", message)


def _as_fractions(points: Points, size: tuple[int, int]) -> Points:
    sides = itertools.cycle(reversed(size))
    return tuple(min(round(number / next(sides), 4), 1.0) for number in points)


def _named(value: Any, kind: str, example: str) -> dict[str, Points]:
    expected = f"{kind} that each have a name and points, such as {example}"
    if isinstance(value, str):
        value = [value]
    entries: list[tuple[Any, Any]]
    if isinstance(value, Mapping):
        entries = list(value.items())
    elif isinstance(value, list | tuple) and all(isinstance(text, str) for text in value):
        parts = (entry.rpartition(":") for entry in "|".join(value).split("|") if entry.strip())
        entries = [(name, points) for name, _, points in parts]
    else:
        raise ValueError(expected)
    if value and not entries:
        raise ValueError(expected)
    if len(entries) > MOST_SHAPES:
        raise ValueError(f"at most {MOST_SHAPES} {kind}; there are {len(entries)}")

    named: dict[str, Points] = {}
    for given, points in entries:
        if not isinstance(given, str):
            raise ValueError(f"{kind} whose names are text; put {brief(given)} in quotes")
        name = given.strip()
        if not name:
            raise ValueError(expected)
        if "|" in name:
            raise ValueError(f"{kind} with no | in their names; rename {brief(name)}")
        if name in named:
            raise ValueError(f"{kind} with different names; {brief(name)} is there twice")
        try:
            named[name] = tuple(_coordinate(number) for number in _flat(points))
        except ValueError:
            message = f"{kind} whose points are numbers, such as {example}"
            raise ValueError(f"{message}; {brief(name)} has {brief(points)}") from None
        if (least := min(named[name], default=0)) < 0:
            raise ValueError(f"{kind} in fractions from 0 to 1; {brief(name)} has {least:g}")
    return named


def _flat(points: Any) -> list[Any]:
    """The numbers of `x,y,x,y`, of `[x, y, x, y]` or of `[(x, y), (x, y)]`."""
    if isinstance(points, str):
        return list(points.split(","))
    if not _is_listed(points):
        raise ValueError
    items = list(points)
    if all(_is_listed(item) for item in items):
        return [number for x, y in items for number in (x, y)]
    return items


def _is_listed(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | set)


def _check_polygon(name: str, points: Points) -> None:
    if len(points) % 2 or not 3 <= len(points) // 2 <= MOST_CORNERS:
        expected = f"zones with an x and a y for each of 3 to {MOST_CORNERS} corners"
        hint = " (a rectangle needs all four corners)" if len(points) == 4 else ""
        raise ValueError(f"{expected}; {name} has {len(points)} numbers{hint}")
    given = list(zip(points[::2], points[1::2], strict=True))
    # Drawing tools often repeat a corner, or end on the first one.
    corners = [corner for place, corner in enumerate(given) if corner != given[place - 1]]
    if not any(_turn(corners[0], corners[1], corner) for corner in corners[2:]):
        raise ValueError(f"zones that enclose an area; the corners of {name} are in a line")
    edges = list(itertools.pairwise([*corners, corners[0]]))
    for (first, edge), (second, other) in itertools.combinations(enumerate(edges), 2):
        if 1 < second - first < len(edges) - 1 and _meet(*edge, *other):
            raise ValueError(
                f"zones whose edges do not cross; list the corners of {name} in order around it"
            )


def _turn(a: Point, b: Point, c: Point) -> int:
    """1 or -1 for the side of the line through `a` and `b` that `c` is on, and 0 if it is on it."""
    area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
    return (area > 1e-12) - (area < -1e-12)


def _meet(a: Point, b: Point, c: Point, d: Point) -> bool:
    """Whether the edge from `a` to `b` crosses or touches the edge from `c` to `d`."""
    if _turn(a, b, c) == _turn(a, b, d) == 0:
        return max(min(a, b), min(c, d)) <= min(max(a, b), max(c, d))
    return _turn(a, b, c) != _turn(a, b, d) and _turn(c, d, a) != _turn(c, d, b)
