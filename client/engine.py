"""A stream's threads: a reader for each source, and the encoders and senders that they share."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from typing import Any

from ..analysis.attributes import Attribute
from ..media.geometry import Size
from ..media.threads import default_threads
from ..wire import InputError
from .attributes.models import SecondModel
from .attributes.stage import Attributes
from .flow.lane import Lane
from .flow.model_facts import ModelFacts
from .flow.records import Answered
from .flow.settings import CHANGE_RESULTS, split_settings
from .flow.shared import POLL, Shared, Stopped
from .flow.stages import SourceStages
from .flow.stats import total
from .http.errors import ServerError
from .sending.encoders import Encoders
from .sending.senders import Senders
from .sources.discovery import Streamable, find_sources

# After a stop, how long to wait for a server that has gone silent.
_DRAIN_SECONDS = 5.0


class StreamEngine:
    """The threads and lanes behind a `Stream`. `answers` starts them, and `close` ends them.

    Attributes:
        on_lane_end: If it is set, each lane is passed to it after its last answer, and forgotten.
    """

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.lanes: list[Lane] = []  # other threads go through it, so it is never changed in place
        self.on_lane_end: Callable[[Lane], None] | None = None
        self._encoders, self._senders = Encoders(shared), Senders(shared)
        self._second_models: dict[tuple[str, Attribute], SecondModel] = {}
        self._stages: dict[Lane, SourceStages] = {}
        self._threads: list[threading.Thread] = []
        self._started: Counter[str] = Counter()
        self._cores, self._turn = max(2, default_threads()), 0
        self._is_running = self._is_over = False
        self._ended: float | None = None

    def add(self, lane: Lane) -> bool:
        """Take another lane, from any thread. Say False if it is too late for that."""
        shared, attributes = self.shared, lane.settings.attributes or {}
        models = [self._second_model(lane, *named) for named in attributes.items()]
        stages = lane.has_stages and SourceStages(lane, Attributes(models, lane))
        with shared.lock:
            if self._is_over or shared.stopping:
                return False
            self.lanes = [*self.lanes, lane]
            shared.sources, concurrency = len(self.lanes), shared.concurrency
            concurrency.most_work_items = max(concurrency.most_work_items, shared.sources)
            if stages:
                self._stages[lane] = stages
            self._encoders.add(lane)
            self._senders.add(lane)
            if self._is_running:
                self._start(lane, time.monotonic())
        return True

    def add_source(self, name: str, source: Streamable, keywords: Mapping[str, Any]) -> Lane | None:
        """`add`, for a source whose `keywords` differ from the stream's only in `PER_SOURCE`."""
        served, (settings, asked) = self.shared.served, split_settings(keywords)
        options = ModelFacts(served.described, settings, asked, served.target.workflow).options
        found = find_sources({name: source}, options)[name]
        lane = Lane(name, found, self.shared, settings, options)
        return lane if self.add(lane) else None

    def stop(self, lane: Lane | None = None) -> None:
        """Read no more of one source, or of any. This takes no lock."""
        now = time.monotonic()
        if lane:
            lane.reads_until = min(lane.reads_until, now)
        if lane is None or all(each.stopping for each in self.lanes):
            self.shared.reads_until = min(self.shared.reads_until, now)

    def answers(self) -> Generator[Answered, None, None]:
        """Start the threads, and give each answer. A source that failed is raised at the end."""
        shared = self.shared
        try:
            self._begin()
            while turn := self._next_turn():
                yield from self._staged(*turn)
                if self.on_lane_end and self._has_ended(turn[0]):
                    self._hand_over(turn[0], self.on_lane_end)
            fault = shared.fault
            # The server has failed or gone silent if any source is still open here.
            yield from self.close_stages(is_patient=not (fault or shared.closed))
        finally:
            self.close()
        if fault:
            raise fault
        for lane in () if self.on_lane_end else self.lanes:
            # A camera that never came up is an error only if there is nothing else to show.
            if lane.error and (lane.state == "failed" or not shared.any_captured):
                raise lane.error

    def close(self) -> None:
        shared = self.shared
        with shared.lock:
            if shared.closed:
                return
            for lane in self.lanes:
                lane.close()
            self._ended = time.monotonic()
            shared.close()
        # A thread that waits on a frozen peer cannot be woken. It ends at its own timeout.
        until = time.monotonic() + 1
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, until - time.monotonic()))

    def close_stages(self, is_patient: bool = False) -> list[Answered]:
        """Finish the stages of every source, and give the answers that carry their events."""
        return [
            answer for stages in list(self._stages.values()) for answer in stages.end(is_patient)
        ]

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
            if lane in self._stages or lane.checks:
                sources[lane.name]["summary"] = self.found(lane)
            if lane.warnings:
                sources[lane.name]["warnings"] = [warning.to_dict() for warning in lane.warnings]
        return {"version": 1, **whole, "seconds": round(seconds, 3), "sources": sources}

    def recipe(self) -> dict[str, Any]:
        """The model, and each option and setting that changes a result."""
        settings, target = self.shared.settings, self.shared.served.target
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
        found = stages.summary() if (stages := self._stages.get(lane)) else {}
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
                self._add_threads()
                for _ in self.lanes:
                    self._turn += 1
                    lane = self.lanes[self._turn % len(self.lanes)]
                    answer, stages = lane.next_answer(), self._stages.get(lane)
                    if answer or (stages and stages.is_open and lane.is_between_runs):
                        return lane, answer, lane.is_between_runs
                    if self.on_lane_end and self._has_ended(lane):
                        return lane, None, True
                if shared.fault:
                    break
                waited = time.monotonic() - max(asked, shared.reads_until)
                if waited > max(_DRAIN_SECONDS, 3 * shared.concurrency.round_trip):
                    break
                if all(lane.finished for lane in self.lanes):
                    break
                shared.answered.wait(POLL)
            self._is_over = True
        return None

    def _has_ended(self, lane: Lane) -> bool:
        with self.shared.lock:
            stages = self._stages.get(lane)
            return lane.finished and not (stages and not stages.is_settled)

    def _hand_over(self, lane: Lane, take: Callable[[Lane], None]) -> None:
        with self.shared.lock:
            self.lanes = [each for each in self.lanes if each is not lane]
            self._senders.remove(lane)
        take(lane)
        self._stages.pop(lane, None)

    def _second_model(self, lane: Lane, name: str, attribute: Attribute) -> SecondModel:
        """Sources that ask the same question share one model, and its thread."""

        def check_aside() -> None:
            try:
                model.check()
            except (InputError, ServerError) as error:
                lane.warn(f"{error.message}; events go without the attribute {name}")

        if (name, attribute) not in self._second_models:
            model = SecondModel(self.shared.served.connection, name, attribute)
            model.check() if lane.settings.needs_attributes else self._spawn("check", check_aside)
            self._second_models[name, attribute] = model
        return self._second_models[name, attribute]

    def _begin(self) -> None:
        shared, settings = self.shared, self.shared.settings
        with shared.lock:
            shared.began, self._is_running = time.monotonic(), True
            if settings.duration and not self.on_lane_end:
                shared.reads_until = min(shared.reads_until, shared.began + settings.duration)
            if shared.served.facts.adapts or settings.only_changes:
                self._spawn("ask", shared.served.keep_asking, shared.sleep)
            for lane in self.lanes:
                self._start(lane, shared.began)

    def _start(self, lane: Lane, now: float) -> None:
        lane.began = now
        if lane.settings.duration:
            lane.reads_until = min(lane.reads_until, now + lane.settings.duration)
        self._spawn("read", self._read, lane)

    def _add_threads(self) -> None:
        encoders = self._cores
        if self.shared.served.facts.adapts:  # each of these lanes may keep its thread waiting
            encoders += sum(lane.stats.captured > 0 and not lane.live for lane in self.lanes)
        while self._started["encode"] < min(encoders, len(self.lanes)):
            self._spawn("encode", _repeat, self._encoders.encode_next)
        while self._started["send"] < self.shared.concurrency.requests:
            self._spawn("send", _repeat, self._senders.send_next)

    def _spawn(self, role: str, work: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            try:
                work(*arguments)
            except Stopped:
                pass
            except BaseException as error:  # raised again in the caller's thread
                self.shared.fault = self.shared.fault or error

        thread = threading.Thread(target=run, name=f"framelane-{role}", daemon=True)
        with self.shared.lock:
            thread.start()
            self._threads = [*(each for each in self._threads if each.is_alive()), thread]
            self._started[role] += 1

    def _read(self, lane: Lane) -> None:
        try:
            lane.source.read(lane)
        except Stopped:
            pass
        except Exception as error:  # the other sources carry on
            if isinstance(error, InputError):
                error = InputError(error.code, f"{lane.name}: {error.message}")
            lane.error, lane.state = error, "failed"
            if len(self.lanes) > 1 and not self.on_lane_end:
                lane.warn(str(error).removeprefix(f"{lane.name}: "))
        finally:
            lane.end_reading()


def _repeat(step: Callable[[], None]) -> None:
    """Until the step raises `Stopped`. Between steps, a thread holds no frames."""
    while True:
        step()
