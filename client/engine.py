"""A stream's threads: a reader and an encoder for each source, and the senders."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..media.geometry import Size
from ..wire import InputError
from .attributes.models import second_models
from .attributes.stage import Attributes
from .flow.concurrency import MOST_REQUESTS
from .flow.lane import Lane
from .flow.records import Answered
from .flow.settings import CHANGE_RESULTS
from .flow.shared import POLL, Shared, Stopped
from .flow.stages import SourceStages
from .flow.stats import total
from .http.connection import Connection, Target
from .sending.adaptive import adapt
from .sending.encoder import Encoder, Windows
from .sending.senders import Senders
from .sending.served_model import ServedModel
from .sources.discovery import FoundSource, Read

# After a stop, how long to wait for a server that has gone silent.
_DRAIN_SECONDS = 5.0


class StreamEngine:
    """The threads and lanes behind a `Stream`. `answers` starts them, and `close` ends them."""

    def __init__(
        self,
        connection: Connection,
        target: Target,
        served: ServedModel,
        sources: Mapping[str, FoundSource],
        shared: Shared,
    ) -> None:
        self.shared, self.served, self._target = shared, served, target
        self.lanes = [Lane(name, shared) for name in sources]
        self.sources = sources
        self._senders = Senders(connection, target, served, self.lanes)
        self.second_models = models = second_models(connection, shared.settings.attributes or {})
        self._stages = {
            lane: SourceStages(lane, Attributes(models, lane) if models else None)
            for lane in self.lanes
            if shared.has_stages
        }
        self._turns = deque(self.lanes)
        self._threads: list[threading.Thread] = []
        self._ended: float | None = None

    def answers(self) -> Generator[Answered, None, None]:
        """Start the threads, and give each answer. A source that failed is raised at the end."""
        shared = self.shared
        shared.began = time.monotonic()
        if shared.settings.duration:
            shared.reads_until = min(shared.reads_until, shared.began + shared.settings.duration)
        try:
            adapts = self.served.facts.adapts
            if adapts or shared.settings.only_changes:
                self._spawn("ask", self.served.keep_asking, shared)
            for lane in self.lanes:
                self._spawn("read", self._read, lane, self.sources[lane.name].read)
                self._spawn("encode", self._adapt if adapts else self._encode, lane)
            for _ in range(MOST_REQUESTS):
                self._spawn("send", self._senders.run)
            while turn := self._next_turn():
                yield from self._staged(*turn)
            fault = shared.fault
            # The server has failed or gone silent if any source is still open here.
            yield from self.close_stages(is_patient=not (fault or shared.closed))
        finally:
            self.close()
        if fault:
            raise fault
        for lane in self.lanes:
            # A camera that never came up is an error only if there is nothing else to show.
            if lane.error and (lane.state == "failed" or not shared.any_captured):
                raise lane.error

    def close(self) -> None:
        shared = self.shared
        with shared.lock:
            if shared.closed:
                return
            for lane in self.lanes:
                if not lane.finished:
                    lane.drop("stopped", lane.stats.pending)
            shared.closed, self._ended = True, time.monotonic()
            shared.sendable.notify_all()
            for lane in self.lanes:
                lane.wake()
        # A thread that waits on a frozen peer cannot be woken. It ends at its own timeout.
        until = time.monotonic() + 1
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, until - time.monotonic()))

    def close_stages(self, is_patient: bool = False) -> list[Answered]:
        """Finish the stages of every source, and give the answers that carry their events."""
        return [answer for stages in self._stages.values() for answer in stages.end(is_patient)]

    def summary(self) -> dict[str, Any]:
        with self.shared.lock:
            seconds = (self._ended or time.monotonic()) - self.shared.began
            sources = {
                lane.name: lane.stats.to_dict() | ({"error": str(lane.error)} if lane.error else {})
                for lane in self.lanes
            }
            whole = total(lane.stats for lane in self.lanes).to_dict()
        for lane in self.lanes:
            if lane.resumed:
                sources[lane.name]["resumed"] = len(lane.resumed.done)
        for lane in self.lanes:
            if lane in self._stages or lane.checks:
                sources[lane.name]["summary"] = self.found(lane)
            if lane.warnings:
                sources[lane.name]["warnings"] = [warning.to_dict() for warning in lane.warnings]
        return {"version": 1, **whole, "seconds": round(seconds, 3), "sources": sources}

    def recipe(self) -> dict[str, Any]:
        """The model, and each option and setting that changes a result."""
        settings, target = self.shared.settings, self._target
        chosen = {name: getattr(settings, name) for name in CHANGE_RESULTS}
        if settings.attributes:
            chosen["attributes"] = {name: a.to_dict() for name, a in settings.attributes.items()}
        options = self.shared.options.given()
        return {"model": target.name, "workflow": target.workflow, **options, **chosen}

    def sizes(self) -> dict[str, Size]:
        """The height and width of the first frame of each source that has had one."""
        return {lane.name: lane.size for lane in self.lanes if lane.size}

    def found(self, lane: Lane) -> dict[str, Any]:
        """The summary of one source's stages and of `adaptive`. It is empty with neither."""
        found = self._stages[lane].summary() if lane in self._stages else {}
        return found | (lane.checks.summary() if lane.checks else {})

    def _staged(self, lane: Lane, answer: Answered | None, ends_run: bool) -> list[Answered]:
        stages = self._stages.get(lane)
        if answer is None:
            return stages.close() if stages else []
        if answer.pixels is not None:
            pixels = answer.pixels() if callable(answer.pixels) else answer.pixels
            answer = replace(answer, result=replace(answer.result, pixels=pixels))
        return stages.take(answer, ends_run) if stages else [answer]

    def _next_turn(self) -> tuple[Lane, Answered | None, bool] | None:
        """The next lane with an answer or with stages to finish, and whether its run ends there."""
        shared, asked = self.shared, time.monotonic()
        with shared.answered:
            while not shared.closed:
                for _ in range(len(self._turns)):
                    self._turns.rotate(-1)
                    lane = self._turns[0]
                    answer, stages = lane.next_answer(), self._stages.get(lane)
                    if answer or (stages and stages.is_open and lane.is_between_runs):
                        return lane, answer, lane.is_between_runs
                if shared.fault:
                    break
                waited = time.monotonic() - max(asked, shared.reads_until)
                if waited > max(_DRAIN_SECONDS, 3 * shared.concurrency.round_trip):
                    break
                if all(lane.finished for lane in self.lanes):
                    break
                shared.answered.wait(POLL)
        return None

    def _spawn(self, role: str, work: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            try:
                with suppress(Stopped):
                    work(*arguments)
            except BaseException as error:  # raised again in the caller's thread
                self.shared.fault = self.shared.fault or error

        self._threads.append(threading.Thread(target=run, name=f"framelane-{role}", daemon=True))
        self._threads[-1].start()

    def _read(self, lane: Lane, read: Read) -> None:
        try:
            read(lane)
        except Stopped:
            pass
        except Exception as error:  # the other sources carry on
            if isinstance(error, InputError):
                error = InputError(error.code, f"{lane.name}: {error.message}")
            lane.error, lane.state = error, "failed"
            if len(self.lanes) > 1:
                lane.warn(str(error).removeprefix(f"{lane.name}: "))
        finally:
            lane.end_reading()

    def _adapt(self, lane: Lane) -> None:
        adapt(lane, self.served)
        lane.end_encoding()

    def _encode(self, lane: Lane) -> None:
        encoder, shape = Encoder(lane, self.served), None
        windows: Windows | None = None
        while item := lane.next_captured_frame():
            work_item, model = encoder.encode(item), encoder.model
            if model.shape != shape:
                if windows:
                    windows.give_up()
                windows = Windows(lane, model.window, model.hop) if model.window else None
                shape, self.shared.clips = model.shape, windows is not None
            if not item.infos:
                continue
            if work_item is None:
                lane.drop("unchanged", 1)
                continue
            for made in windows.add(work_item) if windows else [work_item]:
                lane.add(made)
        for made in windows.end() if windows else []:
            lane.add(made)
        lane.end_encoding()
