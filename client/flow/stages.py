"""Running one source's results through its stages: tracks, lines, zones and the caller's own."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

from ...analysis import Chain, Stage, stages_for
from ...analysis.tracking.undersampling import UNDERSAMPLED
from ...media.geometry import Size
from ...wire import InputError, Notice, Result
from ...wire.options import STAGES
from .lane import Lane
from .records import Answered

# The field that marks a result which answers no frame, and only carries closing events.
CLOSING = "closing"


class SourceStages:
    """The stages of one source. They run in the thread that takes the stream's results.

    A run is a stretch of frames with no reconnect in it. The stages are finished at the end of
    each run, and `is_open` says that they have seen results since.
    """

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._own = _own_stages(lane)
        self._chain = self._new_chain()
        self._lock = threading.RLock()  # any thread may ask for the summary
        self._size: Size | None = None
        self._last: Result | None = None
        self._run = 0
        self._warnings: list[Notice] = []
        self._gives_boxes = False
        self.is_open = False

    def take(self, answer: Answered, ends_run: bool) -> list[Answered]:
        """The answer as the stages leave it, after a closing one if it starts a new run."""
        with self._lock:
            if self._last is None:
                self._chain = self._new_chain()  # it is now known whether the source has an end
                self._replay(answer.size)
            closing = self.close() if answer.infos[0].run != self._run else []
            self._run = answer.infos[0].run
            result = self._update(answer.result, answer.size)
            if ends_run:
                self.is_open = False
                result = replace(result, events=[*result.events, *self._chain.finish()])
            self._pass_on_warnings()
            return [*closing, replace(answer, result=result)]

    def close(self) -> list[Answered]:
        """End a run whose last result has gone. Any events get a result that counts as no frame."""
        with self._lock:
            was_open, self.is_open, last = self.is_open, False, self._last
            events = self._chain.finish() if was_open else []
            self._pass_on_warnings()
        if not events or last is None:
            return []
        result = Result(
            source=last.source,
            index=last.index,
            time=last.time,
            at=last.at,
            boxes=[] if self._gives_boxes else None,
            events=events,
            extra={CLOSING: True},
            pixels=last.pixels,
        )
        return [Answered(result, (), (), self._size)]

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
        for stored in resumed.results():
            again = self._update(replace(stored, events=[]), lane.size_of(stored.index) or size)
            if [box.id for box in again.boxes or ()] != [box.id for box in stored.boxes or ()]:
                raise resumed.refusal(f"its ids for {lane.name} are not those that this run gives")

    def _update(self, result: Result, size: Size | None) -> Result:
        # A frame that failed may have no size.
        size = size or self._size or (1, 1)
        if not self.is_open or size != self._size:
            self._chain.start(size)
        self._size, self._last, self.is_open = size, result, True
        self._gives_boxes |= result.boxes is not None
        return self._chain.update(result)

    def _new_chain(self) -> Chain:
        asked = {name: getattr(self._lane.shared.options, name) for name in STAGES}
        return Chain([*stages_for(**asked, endless=self._lane.total is None), *self._own])


def _own_stages(lane: Lane) -> list[Stage]:
    make = lane.shared.settings.stages
    made = make() if make else []
    stages = [made] if isinstance(made, Stage) else made
    if not isinstance(stages, list | tuple) or not all(isinstance(s, Stage) for s in stages):
        message = "stages must return a list of framelane.analysis.Stage objects"
        raise InputError("bad_option", f"{message}, as in stages=lambda: [MyStage()]")
    return list(stages)
