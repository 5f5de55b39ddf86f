"""Making a whole reply agree with its records.

An event is made while its object is still in view, with the label and the speed as they stood then.
Once all results are in hand, they get the final ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..wire.results import Event, Prediction, Result
from .objects import OBJECT_EVENTS, described
from .speeds import with_speed
from .tracking.track import Record


class Hindsight:
    """The final records of a source, by which its results are put right.

    Args:
        summary: The summary of the whole source.
    """

    def __init__(self, summary: Mapping[str, Any] | None) -> None:
        self._records = records_in(summary)
        self.has_speeds = any("speed_kmh" in record for record in self._records.values())

    def apply(self, result: Result) -> Result:
        """The result with its objects' final labels in its events, and their final speeds."""
        boxes = result.boxes and [
            with_speed(box, self._records[box.id].get("speed_kmh"))
            if self.has_speeds and box.id in self._records
            else box
            for box in result.boxes
        ]
        return replace(result, boxes=boxes, events=list(map(self._event, result.events)))

    def _event(self, event: Event) -> Event:
        record = self._records.get(event.get("id")) if event["type"] in OBJECT_EVENTS else None
        return described(event, record) if record else event


def in_hindsight(prediction: Prediction) -> Prediction:
    """A whole prediction whose events and boxes agree with the records in its summary."""
    hindsight = Hindsight(prediction.summary)
    return replace(prediction, results=list(map(hindsight.apply, prediction.results)))


def records_in(summary: Mapping[str, Any] | None) -> dict[Any, Record]:
    """A summary's records by id. A custom stage may have a `tracks` of another form."""
    tracks = (summary or {}).get("tracks")
    listed = tracks if isinstance(tracks, list) else ()
    return {each["id"]: each for each in listed if isinstance(each, dict) and "id" in each}
