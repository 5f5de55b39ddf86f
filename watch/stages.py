"""The stages that `watch` adds to a camera's own."""

from __future__ import annotations

from dataclasses import replace

from ..analysis import Stage
from ..analysis.segments import LabelSmoother, Stretch, Top
from ..analysis.stage import moment
from ..client.flow.stages import BREAK
from ..wire import Result
from ..wire.results import Event

WHOLE_FRAME = "frame"


class Breaks(Stage):
    """Says where the frames break off, since the `leave` events there are no real departures."""

    def finish(self) -> list[Event]:
        return [{"type": BREAK}]


class LabelVisits(Stage):
    """Treats each segment, a stretch in which one top label holds, as a visit to the frame."""

    def __init__(self, first_id: int) -> None:
        self._smoother: LabelSmoother | None = None
        self._holder: Stretch | None = None
        self._visits = first_id - 1

    def update(self, result: Result) -> Result:
        if result.labels is None or result.error:
            return result
        best = max(result.labels, key=lambda label: label.score, default=None)
        top = Top(best.label if best else None, 0.0, moment(result), moment(result))
        if self._smoother is None:
            self._smoother = LabelSmoother(top)
        else:
            self._smoother.add(top)
        return replace(result, events=[*result.events, *self._hand_over(self._smoother.holder)])

    def finish(self) -> list[Event]:
        self._smoother = None
        return self._hand_over(None)

    def _hand_over(self, holder: Stretch | None) -> list[Event]:
        earlier, self._holder = self._holder, holder
        events = []
        if earlier and earlier is not holder and earlier.label is not None:
            events.append(self._event("leave", earlier.label, earlier.end))
        if holder and holder is not earlier and holder.label is not None:
            self._visits += 1
            events.append(self._event("enter", holder.label, holder.start))
        return events

    def _event(self, kind: str, label: str, time: float) -> Event:
        return {"type": kind, "zone": WHOLE_FRAME, "id": self._visits, "label": label, "time": time}
