"""The stage that counts tracks across lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..wire.results import Event
from ..wire.shapes import Shapes
from .counting import Counting, Sighting
from .history import stamp
from .tracking.track import TrackState
from .tracking.tracker import Tracker

# After this many sightings a track's speed is known well enough to carry it on.
SURE_OF_SPEED = 3


@dataclass(slots=True)
class Approach:
    """Where one track stands against one line.

    `side` is the side that it is counted as being on, and `was_clear` says whether it has ever been
    well away on that side. `crossed` is when its anchor last passed the line, or None if that was
    beyond one of the line's ends. `first` is where it was first seen.
    """

    line: str
    first: Sighting
    last: Sighting
    side: bool
    was_clear: bool
    crossed: float | None = None
    is_traced: bool = False


class Lines(Counting[Approach]):
    """A stage that adds a `cross` event when a track's anchor passes between a line's two ends.

    A crossing counts once the box is clear of the line, so a box that jitters on it crosses once.
    An object is taken to have been there for half a step before it was first seen, and for half a
    step after it was last seen. So it still counts if its track ends, starts or breaks at the line.
    """

    option = "lines"

    def __init__(self, shapes: Shapes, tracker: Tracker, anchor: str | None = None) -> None:
        super().__init__(shapes, tracker, anchor)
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
        return Approach(name, at, at, offset > 0, is_clear)

    def move(self, state: Approach, track: TrackState, at: Sighting) -> Iterator[Event]:
        last, state.last = state.last, at
        if track.sightings == SURE_OF_SPEED and state.crossed is None and at.time > track.start:
            self._look_back(state, track.step_before, at)
        if track.glimpse and state.crossed is None and not state.is_traced:
            self._trace_back(state, self.sighting(*track.glimpse))
        before, _ = self._offset(state.line, last)
        offset, is_clear = self._offset(state.line, at)
        if (offset > 0) != (before > 0):
            state.crossed = self._crossing(state.line, last, at, before / (before - offset))
        if is_clear:
            state.was_clear = True
            yield from self._count(state, track, offset > 0)

    def close(self, state: Approach, track: TrackState) -> Iterator[Event]:
        if track.misses and track.sightings >= SURE_OF_SPEED and self.size:
            across, down = track.stride[0] / self.size[1], track.stride[1] / self.size[0]
            if found := self._beyond(state.line, state.last, track.step_after, across, down):
                state.last, state.crossed = found
        if state.was_clear:  # it came from afar, and was last seen just over the line
            yield from self._count(state, track, self._offset(state.line, state.last)[0] > 0)

    def _look_back(self, state: Approach, step: float, at: Sighting) -> None:
        first = state.first
        share = step / (at.time - first.time)
        across, down = (first.x - at.x) * share, (first.y - at.y) * share
        if found := self._beyond(state.line, first, -step, across, down):
            state.side, state.crossed = not state.side, found[1]

    def _trace_back(self, state: Approach, glimpse: Sighting) -> None:
        state.is_traced = True
        before, was_clear = self._offset(state.line, glimpse)
        after, _ = self._offset(state.line, state.first)
        if was_clear and (before > 0) != (after > 0):
            state.side, state.was_clear = before > 0, True
            state.crossed = self._crossing(
                state.line, glimpse, state.first, before / (before - after)
            )

    def _beyond(
        self, line: str, at: Sighting, step: float, across: float, down: float
    ) -> tuple[Sighting, float | None] | None:
        """Half of a step on from `at`, and when it crosses the line, if it gets to the other side.

        A step that is within the box's jitter says nothing.
        """
        then = at._replace(time=at.time + step / 2, x=at.x + across / 2, y=at.y + down / 2)
        before, after = self._offset(line, at)[0], self._offset(line, then)[0]
        if (before > 0) == (after > 0) or 2 * abs(after - before) <= self._margin(line, at):
            return None
        return then, self._crossing(line, at, then, before / (before - after))

    def _offset(self, line: str, at: Sighting) -> tuple[float, bool]:
        """How far an anchor is to one side of a line, and whether its box is clear of the line."""
        x1, y1, x2, y2 = self.shapes[line]
        offset = (x2 - x1) * (at.y - y1) - (y2 - y1) * (at.x - x1)
        return offset, abs(offset) > self._margin(line, at)

    def _margin(self, line: str, at: Sighting) -> float:
        x1, y1, x2, y2 = self.shapes[line]
        return max(abs(x2 - x1) * at.margin_y, abs(y2 - y1) * at.margin_x)

    def _crossing(self, line: str, last: Sighting, at: Sighting, share: float) -> float | None:
        """The time at this share of a step, or None if the step misses the line's length."""
        x1, y1, x2, y2 = self.shapes[line]
        x, y = last.x + share * (at.x - last.x), last.y + share * (at.y - last.y)
        between_ends = (x - x1) * (x - x2) + (y - y1) * (y - y2) <= 1e-12
        return last.time + share * (at.time - last.time) if between_ends else None

    def _count(self, state: Approach, track: TrackState, side: bool) -> Iterator[Event]:
        if side == state.side or track.id is None or track.has_leapt:
            return
        state.side = side
        if state.crossed is not None:
            direction = self._directions[state.line][side]
            self._counts[state.line][direction] += 1
            where, time = {"line": state.line, "direction": direction}, stamp(state.crossed)
            track.crossings.append({**where, "time": time})
            yield {"type": "cross", **where, "id": track.id, "label": track.label, "time": time}
