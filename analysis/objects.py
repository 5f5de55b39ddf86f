"""The stage that keeps one record for each object, and says in its events what is known of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from ..wire.results import Event, Result, utc_stamp
from .stage import Chain, Stage, moment
from .tracking.track import Record, TrackState
from .tracking.tracker import Tracker
from .views import View, keep_if_better, views_in

OBJECT_EVENTS = ("cross", "enter", "leave")
# An event waits for this many seconds of video for a speed, or for better views of its object.
PATIENCE = 1.0
# The fields that an event shares with its object's record.
_SHARED = ("label", "speed_kmh", "attributes")


class Describer(Stage):
    """A stage that learns something of each object, which its events and its record wait for."""

    def see(self, result: Result, views: Mapping[int, View]) -> None:
        """Take the view of each object in a result, by its id."""

    def is_ready(self, track: TrackState, is_due: bool) -> bool:
        """Whether they can go now. `is_due` says that no more frames are to be waited for."""
        raise NotImplementedError


@dataclass(slots=True)
class _Held:
    since: float
    events: list[Event] = field(default_factory=list)


class Objects(Chain):
    """The tracker and the stages that build on it, run as one.

    Args:
        tracker: The stage that runs first.
        stages: Those that read its tracks, such as lines and zones.
        on_record: Is given each object's record once that is final.
    """

    def __init__(
        self,
        tracker: Tracker,
        stages: Iterable[Stage],
        on_record: Callable[[Record], object] | None = None,
    ) -> None:
        super().__init__([tracker, *stages])
        self._tracker, self._on_record = tracker, on_record
        self._describers = [stage for stage in self.stages if isinstance(stage, Describer)]
        self._held: dict[TrackState, _Held] = {}
        self._crossed: Counter[tuple[str, str, str]] = Counter()
        self._size: tuple[int, int] | None = None
        self._now = 0.0

    def start(self, size: tuple[int, int]) -> None:
        self._size = size
        super().start(size)

    def update(self, result: Result) -> Result:
        earlier = result.events
        result = super().update(replace(result, events=[]) if earlier else result)
        self._now, views = moment(result), views_in(result, self._size)
        for describer in self._describers:
            describer.see(result, views)
        for track in self._tracker.seen:
            if track.id in views:
                keep_if_better(track.views, views[track.id])
            if result.at and not track.at:
                track.at = _earlier(result.at, self._now - track.start)
        self._hold(result.events)
        events = earlier + self.late_events()
        if not (events or result.events):
            return result
        waiting = {track.id for track in self._held}
        held = [event for event in result.events if event["id"] in waiting]
        return replace(result, events=events, held_events=held)

    def finish(self) -> list[Event]:
        self._hold(super().finish())
        return self.late_events()

    def late_events(self) -> list[Event]:
        events: list[Event] = []
        for track, held in list(self._held.items()):
            is_due = track.has_ended or self._now - held.since >= PATIENCE
            readiness = [describer.is_ready(track, is_due) for describer in self._describers]
            if all(readiness):
                del self._held[track]
                record = track.entry()
                events += [described(event, record) for event in held.events]
                if track.has_ended and self._on_record:
                    self._on_record(record)
        return sorted(events, key=lambda event: event["time"])

    def summary(self) -> dict[str, Any]:
        """The stages' own keys, and `counts`, which are the records' crossings by final label."""
        summary = super().summary()
        if "lines" in summary:
            crossed = self._crossed + _crossings(self._tracker.tracks)
            summary["counts"] = [
                {"line": line, "direction": direction, "label": label, "count": count}
                for line, directions in summary["lines"].items()
                for direction in directions
                for (*where, label), count in sorted(crossed.items())
                if where == [line, direction]
            ]
        return summary

    def _hold(self, events: list[Event]) -> None:
        ended = [track for track in self._tracker.ended if track.id is not None]
        if not (events or ended):
            return
        self._crossed += _crossings(ended)
        tracks = {track.id: track for track in (*self._tracker.seen, *ended)}
        for event in events:
            self._held.setdefault(tracks[event["id"]], _Held(self._now)).events.append(event)
        for track in ended:
            self._held.setdefault(track, _Held(self._now))


def described(event: Event, record: Mapping[str, Any]) -> Event:
    """An object's event with the label, speed and attributes of its record."""
    own = {name: value for name, value in event.items() if name == "label" or name not in _SHARED}
    return own | {name: record[name] for name in _SHARED if name in record}


def _crossings(tracks: Iterable[TrackState]) -> Counter[tuple[str, str, str]]:
    return Counter(
        (crossing["line"], crossing["direction"], track.label)
        for track in tracks
        for crossing in track.crossings
    )


def _earlier(at: str, seconds: float) -> str:
    return utc_stamp(datetime.fromisoformat(at) - timedelta(seconds=seconds))
