"""The stage that counts tracks across lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..wire.results import Event
from ..wire.shapes import Shapes
from .counting import MARGIN, Counting, Sighting
from .history import stamp
from .track import TrackState
from .tracker import Tracker


@dataclass(slots=True)
class Approach:
    """Where one track stands against one line.

    `side` is the side that it is counted as being on, and `was_clear` says whether it has ever been
    well away on that side. `crossed` is when its centre last passed the line, or None if that was
    beyond one of the line's ends.
    """

    line: str
    last: Sighting
    side: bool
    was_clear: bool
    crossed: float | None = None


class Lines(Counting[Approach]):
    """A stage that adds a `cross` event when a track's centre passes between a line's two ends.

    A crossing counts once the box is clear of the line, so a box that jitters on it crosses once.
    """

    option = "lines"

    def __init__(self, shapes: Shapes, tracker: Tracker) -> None:
        super().__init__(shapes, tracker)
        # For each line, the direction of a move to its False side and to its True side.
        self._directions: dict[str, tuple[str, str]] = {}
        self._counts: dict[str, dict[str, int]] = {}
        self._name_directions((9, 16))  # for a summary that is asked for before the first frame

    def start(self, size: tuple[int, int]) -> None:
        if self.size is None:  # the counts keep their names if the frame changes shape later
            self._name_directions(size)
        super().start(size)

    def _name_directions(self, size: tuple[int, int]) -> None:
        for name, (x1, y1, x2, y2) in self.shapes.items():
            if abs(x2 - x1) * size[1] > abs(y2 - y1) * size[0]:
                pair, forward = ("up", "down"), x2 > x1
            else:
                pair, forward = ("left", "right"), y2 < y1
            self._directions[name] = pair if forward else (pair[1], pair[0])
            self._counts[name] = dict.fromkeys(pair, 0)

    def summary(self) -> dict[str, Any]:
        return {"lines": {name: dict(counts) for name, counts in self._counts.items()}}

    def begin(self, name: str, at: Sighting) -> Approach:
        offset, is_clear = self._offset(name, at)
        return Approach(name, at, offset > 0, is_clear)

    def move(self, state: Approach, track: TrackState, at: Sighting) -> Iterator[Event]:
        last, state.last = state.last, at
        before, _ = self._offset(state.line, last)
        offset, is_clear = self._offset(state.line, at)
        if (offset > 0) != (before > 0):
            state.crossed = self._crossing(state.line, last, at, before / (before - offset))
        if is_clear:
            state.was_clear = True
            yield from self._count(state, track, offset > 0)

    def close(self, state: Approach, track: TrackState) -> Iterator[Event]:
        if state.was_clear:  # it came from afar, and was last seen just over the line
            yield from self._count(state, track, self._offset(state.line, state.last)[0] > 0)

    def _offset(self, line: str, at: Sighting) -> tuple[float, bool]:
        """How far a centre is to one side of a line, and whether its box is clear of the line."""
        x1, y1, x2, y2 = self.shapes[line]
        across, down = x2 - x1, y2 - y1
        offset = across * (at.y - y1) - down * (at.x - x1)
        return offset, abs(offset) > MARGIN * max(abs(across) * at.height, abs(down) * at.width)

    def _crossing(self, line: str, last: Sighting, at: Sighting, share: float) -> float | None:
        """The time at this share of a step, or None if the step misses the line's length."""
        x1, y1, x2, y2 = self.shapes[line]
        x, y = last.x + share * (at.x - last.x), last.y + share * (at.y - last.y)
        between_ends = (x - x1) * (x - x2) + (y - y1) * (y - y2) <= 1e-12
        return last.time + share * (at.time - last.time) if between_ends else None

    def _count(self, state: Approach, track: TrackState, side: bool) -> Iterator[Event]:
        if side == state.side or track.id is None:
            return
        state.side = side
        if state.crossed is not None:
            direction = self._directions[state.line][side]
            self._counts[state.line][direction] += 1
            where = {"type": "cross", "line": state.line, "direction": direction}
            yield {**where, "id": track.id, "label": track.label, "time": stamp(state.crossed)}
