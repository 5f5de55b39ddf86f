"""Sending batches, and getting an outcome for each frame whatever the server does."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ...media.body import Body
from ...media.geometry import Size, map_box
from ...wire import FrameBatch, InputError, Notice, Options, Prediction, Result
from ...wire.options import SAMPLING
from ..flow.lane import POLL, TRIP_SHARE, Dispatch, Lane, Shared, Stopped, age, log
from ..flow.pace import backoff
from ..flow.records import Answer, Mark, Unit
from ..http.connection import Connection, Target
from ..http.errors import ServerError
from .encoding import Encoder, shots_of
from .model_facts import ModelFacts

_BATCH_BYTES = 4 * 2**20
_FILE_TRIP = 1.0
_LIVE_TIMEOUT = 6.0
# A server that restarts listens before it has loaded its models and workflows.
_LOADING_SECONDS = 120
# A batch that keeps killing the worker is halved, until the frame at fault fails alone.
_TRIES_TOGETHER, _TRIES_ALONE = 3, 4


class Senders:
    """`run` is the loop of each sending thread. The lanes take turns."""

    def __init__(
        self, connection: Connection, target: Target, model: ModelFacts, lanes: Sequence[Lane]
    ) -> None:
        self._connection, self._target, self._model = connection, target, model
        self._lanes = deque(lanes)
        self._shared: Shared = lanes[0].shared
        self._options = self._shared.options.without(*SAMPLING, "window", "hop")
        # The rest is room for the batch's own header.
        self._most_bytes = min(_BATCH_BYTES, int(model.request_bytes * 0.9))
        self._in_flight = 0
        self._failures = 0
        self._live_timeout = _LIVE_TIMEOUT
        self._missing_since: float | None = None

    def run(self) -> None:
        shared = self._shared
        while taken := self._next_job():
            lane, job = taken
            answers = self._settle(lane, job.units)
            with shared.lock:
                job.answers = deque(answers)
                self._in_flight -= 1
                shared.answered.notify()
                shared.sendable.notify()

    def _next_job(self) -> tuple[Lane, Dispatch] | None:
        shared = self._shared
        with shared.sendable:
            while not shared.closed:
                wait = 5 * POLL
                for lane in self._lanes if self._in_flight < shared.pace.requests else ():
                    due = lane.seconds_until_due(self._most_bytes, idle=not self._in_flight)
                    if due <= 0:
                        self._lanes.remove(lane)
                        self._lanes.append(lane)
                        self._in_flight += 1
                        shared.sendable.notify()
                        return lane, lane.take(self._most_bytes)
                    wait = min(wait, due)
                shared.sendable.wait(wait)
        return None

    def _settle(self, lane: Lane, units: list[Unit]) -> list[Answer]:
        """The answers for these units, in order. What has none has been counted as dropped."""
        if units[0].error and len(units) == 1:
            return _failed(lane, units, units[0].error)
        if len(units) > self._model.results or not self._go_together(units):
            return self._in_halves(lane, units)
        body, options = self._request(units)
        lost = 0
        while True:
            try:
                prediction = self._post(lane, body, options, len(units))
                return self._match(lane, units, prediction)
            except InputError as error:
                return self._refused(lane, units, error, len(body))
            except ServerError as error:
                if error.code == "internal":
                    return _failed(lane, units, Notice(error.code, error.message, error.node))
                lost += error.code == "worker_lost"
                if lost >= _TRIES_TOGETHER and len(units) > 1:
                    return self._in_halves(lane, units)
                if lost >= _TRIES_ALONE:
                    return _failed(lane, units, Notice("internal", error.message))
                self._pause(error, lost)
            if lane.live and age(units[-1]) > self._shared.settings.max_latency:
                lane.drop("server_unavailable", sum(len(unit.marks) for unit in units))
                lane.missed = True
                return []

    def _in_halves(self, lane: Lane, units: list[Unit]) -> list[Answer]:
        half = len(units) // 2
        return self._settle(lane, units[:half]) + self._settle(lane, units[half:])

    def _go_together(self, units: list[Unit]) -> bool:
        """Whether one request can hold them: none has failed, and windows follow one another."""
        if any(unit.error for unit in units):
            return False
        hop = self._model.hop
        overlap = max(0, (self._model.window or 0) - hop)
        return all(a.frames[hop:] == b.frames[:overlap] for a, b in pairwise(units) if overlap)

    def _request(self, units: list[Unit]) -> tuple[bytes, Options]:
        options, window = self._options, self._model.window
        if gop := units[0].gop:
            if len(gop.positions) == gop.count:
                return gop.data, replace(options, every=1)
            return gop.data, replace(options, indices=tuple(gop.positions))
        frames, hop = list(units[0].frames), min(self._model.hop, window or 1)
        for unit in units[1:]:
            frames += unit.frames[-hop:]
        if window:
            options = replace(options, window=min(window, len(frames)), hop=hop)
        batch = FrameBatch(
            frames=[frame.data for frame in frames],
            indices=[frame.mark.index for frame in frames],
            times=[frame.mark.time for frame in frames],
            regions=[frame.region for frame in frames],
        )
        return batch.to_bytes(), options

    def _post(self, lane: Lane, body: bytes, options: Options, count: int) -> Prediction:
        shared, began = self._shared, time.monotonic()
        # A broken link gives no sign, and a live frame is not worth waiting minutes for.
        timeout = min(self._live_timeout if lane.live else math.inf, self._connection.timeout)
        reached, alone = True, count == self._in_flight == 1
        try:
            prediction = self._connection.predict(self._target, Body(body), options, timeout)
        except ServerError as error:
            reached = error.code != "unreachable"
            if error.code == "timeout":
                self._live_timeout = max(self._live_timeout, timeout * 1.5)
            raise
        finally:
            with shared.lock:
                lane.tally.bytes_sent += len(body) * reached
        seconds = time.monotonic() - began
        with shared.lock:
            if self._failures:
                log.warning("%s answers again", self._connection.shown)
            self._failures, self._missing_since = 0, None
            # Soon enough to get past a long upload that happens to share a server batch.
            self._live_timeout = 4 * max(seconds, shared.settings.max_latency, 0.5)
            hurried = any(other.live and not other.finished for other in self._lanes)
            budget = TRIP_SHARE * shared.settings.max_latency if hurried else _FILE_TRIP
            backlog = count >= shared.pace.batch or self._in_flight >= shared.pace.requests
            shared.pace.note(seconds, budget, backlog=backlog, alone=alone)
        return prediction

    def _pause(self, error: ServerError, lost: int) -> None:
        """Wait before another try, or raise what no try can mend."""
        shared, now = self._shared, time.monotonic()
        with shared.lock:
            if error.code in ("no_model", "bad_url"):
                self._missing_since = self._missing_since or now
                if now - self._missing_since > _LOADING_SECONDS:
                    raise error
            elif error.code == "bad_token":
                raise error
            if not self._failures:
                log.warning("%s; trying again", error.message.partition("; ")[0])
            self._failures += 1
            until = now + backoff(max(self._failures, 2 * lost))
        while not shared.closed and time.monotonic() < until:
            time.sleep(POLL / 2)
        if shared.closed:
            raise Stopped

    def _refused(self, lane: Lane, units: list[Unit], error: InputError, size: int) -> list[Answer]:
        if error.code == "bad_option" and not units[0].gop:
            raise error
        if len(units) > 1:
            if error.code == "too_large":
                self._most_bytes = min(self._most_bytes, size * 3 // 4)
            return self._in_halves(lane, units)
        if units[0].gop:
            return self._as_frames(lane, units[0], error.message.partition("; ")[0])
        return _failed(lane, units, error.notice)

    def _as_frames(self, lane: Lane, unit: Unit, reason: str) -> list[Answer]:
        assert unit.gop
        lane.warn(f"a GOP is sent as images, because {reason}")
        encoder = Encoder(lane, self._model)
        units = [made for shot in shots_of(unit.gop) if (made := encoder.encode(shot))]
        return self._settle(lane, units)

    def _match(self, lane: Lane, units: list[Unit], prediction: Prediction) -> list[Answer]:
        for warning in prediction.warnings:
            lane.warn(warning.message)
        results = {result.index: result for result in prediction.results}

        def result_for(index: int, mark: Mark) -> Result:
            missing = Notice("internal", f"the reply has no result for frame {mark.index}")
            result = results.get(index) or Result(index=index, error=missing)
            return replace(result, source=lane.name, index=mark.index, time=mark.time)

        if gop := units[0].gop:
            if prediction.source.frames != gop.count:
                return self._as_frames(lane, units[0], "it does not decode by itself")
            pictures = {picture.mark: [picture] for picture in units[0].pictures}
            own = (prediction.source.height or 1, prediction.source.width or 1)
            if gop.size and gop.size != own:
                results = {at: _rescaled(result, own, gop.size) for at, result in results.items()}
            pairs = zip(gop.positions, gop.marks, strict=True)
            return [Answer(result_for(at, m), [m], pictures.get(m, ())) for at, m in pairs]
        firsts = ((unit, unit.frames[0].mark) for unit in units)
        return [Answer(result_for(m.index, m), unit.marks, unit.pictures) for unit, m in firsts]


def _rescaled(result: Result, size: Size, wanted: Size) -> Result:
    region = (0, 0, wanted[1], wanted[0])
    boxes = result.boxes and [replace(b, box=map_box(b.box, size, region)) for b in result.boxes]
    return replace(result, boxes=boxes)


def _failed(lane: Lane, units: list[Unit], error: Notice) -> list[Answer]:
    def answer(unit: Unit, first: Mark, marks: Sequence[Mark]) -> Answer:
        result = Result(source=lane.name, index=first.index, time=first.time, error=error)
        return Answer(result, marks, [p for p in unit.pictures if p.mark in marks])

    lane.missed = True
    answers = []
    for unit in units:
        if unit.frames:
            answers.append(answer(unit, unit.frames[0].mark, unit.marks))
        else:
            answers += [answer(unit, mark, [mark]) for mark in unit.marks]
    return answers
