"""What lines and zones share: shapes in fractions of the frame, and state for each track."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from ..wire.results import Event, Result
from ..wire.shapes import Shapes, refuse_pixels
from .stage import Stage
from .tracking.track import TrackState
from .tracking.tracker import Tracker

State = TypeVar("State")

# A box is clear of a line or an edge once its anchor is this share of the box's extent away, and
# more than the camera sways. Anything nearer may be jitter.
MARGIN = 0.2


class Sighting(NamedTuple):
    """A track's anchor at one time, and its jitter each way, in fractions of the frame."""

    time: float
    x: float
    y: float
    margin_x: float
    margin_y: float


class Counting(Stage, Generic[State]):
    """A stage that holds the tracks of an earlier stage against named shapes.

    It keeps a state for each track and shape, and drops it when the track ends. A track is watched
    before it has an id, so that nothing is missed, but its events wait until it has one.

    Args:
        shapes: The points of each shape by name, as fractions of the frame.
        tracker: The stage that runs before this one.
        anchor: The point of a box that counts: its "centre", or the middle of its "bottom" edge.
    """

    option: str

    def __init__(self, shapes: Shapes, tracker: Tracker, anchor: str | None = None) -> None:
        self.shapes = shapes
        self.by_feet = anchor == "bottom"
        self.tracker = tracker
        self.size: tuple[int, int] | None = None
        self._sway = [0.0, 0.0]
        self.states: dict[TrackState, list[State]] = {}

    def begin(self, name: str, at: Sighting) -> State:
        """The state of a new track against one shape."""
        raise NotImplementedError

    def move(self, state: State, track: TrackState, at: Sighting) -> Iterable[Event]:
        """Take a track's next sighting, and give the events that are now certain."""
        raise NotImplementedError

    def close(self, state: State, track: TrackState) -> Iterable[Event]:
        """Give the events that the end of a track makes certain."""
        raise NotImplementedError

    def start(self, size: tuple[int, int]) -> None:
        refuse_pixels(self.option, self.shapes, size)
        self.size = size

    def update(self, result: Result) -> Result:
        events = self.finish()
        self._sway = (2 * self.tracker.sway.reach).tolist()
        for track in self.tracker.seen:
            at = self.sighting(track.end, track.corners)
            if track in self.states:
                for state in self.states[track]:
                    events += self.move(state, track, at)
            else:
                self.states[track] = [self.begin(name, at) for name in self.shapes]
        if not events:
            return result
        return replace(result, events=[*result.events, *sorted(events, key=lambda e: e["time"])])

    def finish(self) -> list[Event]:
        """Close the tracks that the tracker has just ended."""
        events: list[Event] = []
        for track in self.tracker.ended:
            for state in self.states.pop(track, []):
                events += self.close(state, track)
        return events

    def sighting(self, time: float, corners: Sequence[float]) -> Sighting:
        if self.size is None:
            raise RuntimeError(f"{self.option} need the frame's size; call start(size) first")
        (height, width), sway = self.size, self._sway
        x1, y1, x2, y2 = corners
        wide, tall = abs(x2 - x1), abs(y2 - y1)
        y = (y1 + y2) / 2
        if self.by_feet:  # what it stands on is no deeper than it is wide, however tall it is
            y, tall = min(y2, height), min(wide, tall)
        margins = (MARGIN * wide + sway[0]) / width, (MARGIN * tall + sway[1]) / height
        return Sighting(time, (x1 + x2) / 2 / width, y / height, *margins)
