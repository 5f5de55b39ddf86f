"""Running one source's results through its stages: tracks, lines, zones and the caller's own."""

from __future__ import annotations

import threading
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...analysis import Chain, Stage, stages_for
from ...analysis.objects import OBJECT_EVENTS
from ...analysis.tracking.undersampling import UNDERSAMPLED
from ...media.geometry import Size
from ...wire import InputError, Notice, Result
from ...wire.results import Event
from .lane import Lane
from .records import Answered

if TYPE_CHECKING:
    from ..attributes.stage import Attributes

# The field that marks a result which answers no frame, and only carries closing events.
CLOSING = "closing"
# The type of an event that only marks the end of a run. `watch` adds it, and no receiver gets it.
BREAK = "break"


class SourceStages:
    """The stages of one source. They run in the thread that takes the stream's results.

    A run is a stretch of frames with no reconnect in it. The stages are finished at the end of
    each run.
    """

    def __init__(self, lane: Lane, attributes: Attributes) -> None:
        self._lane, self._attributes = lane, attributes
        self._own = _own_stages(lane)
        self._chain = self._new_chain()
        self._lock = threading.RLock()  # any thread may ask for the summary
        self._size: Size | None = None
        self._last: Result | None = None
        self._run = 0
        self._warnings: list[Notice] = []
        self._gives_boxes = False
        self._is_running = False
        self._untold: list[Event] = []

    @property
    def is_open(self) -> bool:
        """Whether `close` has work to do: a run to finish, or answers that came after it."""
        return self._is_running or self._attributes.has_answers

    @property
    def is_settled(self) -> bool:
        """Whether no more events can come without more results."""
        return not (self._is_running or self._attributes.has_objects)

    def take(self, answer: Answered, ends_run: bool) -> list[Answered]:
        """The answer as the stages leave it, after a closing one if it starts a new run."""
        with self._lock:
            if self._last is None:
                self._chain = self._new_chain()  # it is now known whether the source has an end
                self._replay(answer.size)
            closing = self.close() if answer.infos[0].run != self._run else []
            self._run = answer.infos[0].run
            result, self._is_running = self._update(answer.result, answer.size), not ends_run
            events = [*self._untold, *result.events, *(self._chain.finish() if ends_run else ())]
            extra, self._untold = result.extra | self._attributes.take_final(), []
            result = replace(result, events=events, extra=extra)
            self._pass_on_warnings()
            return [*closing, replace(answer, result=result)]

    def close(self) -> list[Answered]:
        """End a run whose last result has gone. Any events get a result that counts as no frame."""
        with self._lock:
            was_running, self._is_running, last = self._is_running, False, self._last
            events = (self._chain.finish() if was_running else []) + self._chain.late_events()
            final = self._attributes.take_final()
            self._pass_on_warnings()
        if not (events or final) or last is None:
            return []
        result = Result(
            source=last.source,
            index=last.index,
            time=last.time,
            at=last.at,
            boxes=[] if self._gives_boxes else None,
            events=events,
            extra={CLOSING: True} | final,
            pixels=last.pixels,
        )
        return [Answered(result, (), (), self._size)]

    def end(self, is_patient: bool) -> list[Answered]:
        """Close for good. Attributes that are on their way are waited for, or else given up."""
        answers = self.close()
        self._attributes.settle(is_patient)
        return answers + self.close()

    def summary(self) -> dict[str, Any]:
        with self._lock:
            return self._chain.summary()

    def _pass_on_warnings(self) -> None:
        lane, warnings = self._lane, self._chain.warnings()
        if warnings == self._warnings:
            return
        self._warnings = warnings
        if dropped := lane.stats.dropped["stale"]:
            cause = f". {dropped} frames were dropped, so lighten the load on the model first"
            warnings = [
                replace(w, message=w.message + cause) if w.code == UNDERSAMPLED else w
                for w in warnings
            ]
        lane.warnings = warnings
        for warning in warnings:
            lane.warn(f"{warning.code}: {warning.message}")

    def _replay(self, size: Size | None) -> None:
        """Show the stages an earlier run's results, so that ids and counts go on from them."""
        lane, resumed = self._lane, self._lane.resumed
        if resumed is None:
            return
        told = set()
        for stored in resumed.results() if self._attributes.models else ():
            self._attributes.remember(stored)
            told |= set(map(event_key, stored.events))
        for stored in resumed.results():
            again = self._update(replace(stored, events=[]), lane.size_of(stored.index) or size)
            if self._attributes.models:  # an event may have been waiting for its answer
                ours = (event for event in again.events if event["type"] in OBJECT_EVENTS)
                self._untold += [event for event in ours if event_key(event) not in told]
            if [box.id for box in again.boxes or ()] != [box.id for box in stored.boxes or ()]:
                raise resumed.refusal(f"its ids for {lane.name} are not those that this run gives")

    def _update(self, result: Result, size: Size | None) -> Result:
        # A frame that failed may have no size.
        size = size or self._size or (1, 1)
        if not self._is_running or size != self._size:
            self._chain.start(size)
        self._size, self._last, self._is_running = size, result, True
        self._gives_boxes |= result.boxes is not None
        return self._chain.update(result)

    def _new_chain(self) -> Chain:
        lane, on_record = self._lane, self._lane.settings.on_record
        asked = stages_for(
            lane.options,
            endless=lane.total is None,
            first_id=lane.settings.first_id,
            describers=[self._attributes] if self._attributes.models else [],
            on_record=on_record and partial(on_record, lane.name),
        )
        return Chain([*asked, *self._own])


def event_key(event: Event) -> tuple[str, ...]:
    """What tells an event from others. Its time comes last. A custom field may be a list."""
    track = event.get("track", event.get("id"))
    return tuple(map(repr, (track, *map(event.get, ("type", "line", "zone", "time")))))


def _own_stages(lane: Lane) -> list[Stage]:
    make = lane.settings.stages
    made = make() if make else []
    stages = [made] if isinstance(made, Stage) else made
    if not isinstance(stages, list | tuple) or not all(isinstance(s, Stage) for s in stages):
        message = "stages must return a list of framelane.analysis.Stage objects"
        raise InputError("bad_option", f"{message}, as in stages=lambda: [MyStage()]")
    return list(stages)
