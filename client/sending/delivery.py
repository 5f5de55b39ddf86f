"""Getting an outcome for each frame of a batch, whatever the server does."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import suppress

from ...wire import InputError, Notice, Prediction
from ..flow.lane import Lane
from ..flow.model_facts import ModelFacts
from ..flow.records import Answered, age
from ..flow.served_model import ServedModel
from ..http.errors import ServerError
from ..http.retries import Attempts, policy_for
from .batches import Batch, BatchEntry, failed, go_together
from .encoder import Encoder, captured_frames_of
from .link import Link

_BATCH_BYTES = 4 * 2**20
_REPLACED = Notice(
    "model_replaced", "the frame was scaled for a model that has just been replaced; send it again"
)
# A source whose frames keep killing the worker is held back, since other callers need that too.
# One bad frame costs up to four workers, and that must not hold back the frames after it.
_MOST_CRASHES, _HOLD_SECONDS = 6, 60
_HELD_BACK = Notice(
    "internal",
    f"its frames keep killing the worker, so none is sent for {_HOLD_SECONDS} s; "
    "see the server's log",
)


class Delivery:
    """The rules for sending a batch: when to try again, to split it, and to give up.

    `most_bytes` is the size that a batch may have. It shrinks if the server refuses one as large.
    """

    def __init__(self, link: Link, served: ServedModel) -> None:
        self._link, self._served = link, served
        # The rest is room for the batch's own header.
        self.most_bytes = min(_BATCH_BYTES, int(served.facts.limits.request_bytes * 0.9))

    def settle(self, entries: Sequence[BatchEntry]) -> list[list[Answered]]:
        """The answers for each work item. One that has none has been counted as dropped."""
        sent = iter(self._send([entry for entry in entries if not entry.work_item.error]))
        return [failed(p, p.work_item.error) if p.work_item.error else next(sent) for p in entries]

    def _send(self, entries: Sequence[BatchEntry]) -> list[list[Answered]]:
        if not entries:
            return []
        model = self._served.facts
        if any(work_item.frames and work_item.shape != model.shape for _, work_item in entries):
            return self._in_halves(entries) if len(entries) > 1 else [self._again(entries[0])]
        if not go_together(entries, model):
            return self._in_halves(entries)
        batch, first, attempts = Batch(entries, model), entries[0], Attempts()
        lanes = {entry.lane for entry in entries}
        while True:
            if any(map(_is_held_back, lanes)):
                return self._failed(entries, _HELD_BACK)
            began = time.monotonic()
            try:
                prediction = self._link.post(batch)
            except InputError as error:
                if error.code == "bad_option" and self._is_replaced(model):
                    return self._send(entries)
                return self._refused(batch, error)
            except ServerError as error:
                policy, has_tries = policy_for(error), attempts.allow_another(error)
                is_lost = error.code == "worker_lost"
                if is_lost and len(lanes) == 1:
                    _note_crash(first.lane, began)
                if not (has_tries or policy.patience or policy.fatal):
                    return self._failed(entries, Notice("internal", error.message, error.node))
                self._link.pause(error, attempts.failures)
                # Halving would kill the worker once for each half that holds the frame at fault.
                if is_lost and len(entries) > 1:
                    return [self._send([entry])[0] for entry in entries]
            else:
                for lane in lanes:
                    lane.crashes = 0
                now = self._served.facts
                is_foreign = prediction.identity != model.identity or not prediction.identity
                if is_foreign and (now.shape, now.sent) != (model.shape, model.sent):
                    return self._send(entries)
                return self._answers(batch, prediction)
            youngest = min(age(work_item) for _, work_item in entries)
            if first.lane.live and youngest > first.lane.shared.settings.max_latency:
                for lane, work_item in entries:
                    lane.drop("server_unavailable", len(work_item.infos))
                    lane.missed = True
                return [[] for _ in entries]

    def _is_replaced(self, model: ModelFacts) -> bool:
        with suppress(ServerError):
            self._served.ask_again()
        return self._served.facts is not model

    def _again(self, entry: BatchEntry) -> list[Answered]:
        """The answers for a work item that was encoded for a model which is now replaced."""
        lane, work_item = entry
        if lane.live:
            lane.drop("model_replaced", len(work_item.infos))
            lane.missed = True
            return []
        if lane.read_again is None or len(work_item.frames) > 1 or self._served.facts.window:
            return failed(entry, _REPLACED)
        made = Encoder(lane).encode(lane.read_again(work_item.infos[0]))
        assert made
        return self.settle([BatchEntry(lane, made)])[0]

    def _in_halves(self, entries: Sequence[BatchEntry]) -> list[list[Answered]]:
        half = len(entries) // 2
        return self._send(entries[:half]) + self._send(entries[half:])

    def _failed(self, entries: Sequence[BatchEntry], error: Notice) -> list[list[Answered]]:
        """Give up. One camera's frames may be the cause, and must cost no other's."""
        if any(lane is not entries[0].lane for lane, _ in entries):
            return self._in_halves(entries)
        return [failed(entry, error) for entry in entries]

    def _refused(self, batch: Batch, error: InputError) -> list[list[Answered]]:
        first = batch.entries[0]
        if first.work_item.gop:
            return [self._as_frames(first, error.message.partition("; ")[0])]
        if error.code == "bad_option":
            raise error
        if len(batch.entries) == 1:
            return [failed(first, error.notice)]
        if policy_for(error).split:
            self.most_bytes = min(self.most_bytes, len(batch.body) * 3 // 4)
        return self._in_halves(batch.entries)

    def _as_frames(self, entry: BatchEntry, reason: str) -> list[Answered]:
        lane, gop = entry.lane, entry.work_item.gop
        assert gop
        lane.warn(f"a GOP is sent as images, because {reason}")
        work_items = map(Encoder(lane).encode, captured_frames_of(gop))
        entries = [BatchEntry(lane, work_item) for work_item in work_items if work_item]
        return [answer for answers in self.settle(entries) for answer in answers]

    def _answers(self, batch: Batch, prediction: Prediction) -> list[list[Answered]]:
        for warning in prediction.warnings:
            _pass_on(warning, batch)
        first = batch.entries[0]
        if first.work_item.gop and prediction.source.frames != first.work_item.gop.count:
            return [self._as_frames(first, "it does not decode by itself")]
        # With passthrough it is the server that skips frames.
        if first.lane.checks and (counts := (prediction.summary or {}).get("adaptive")):
            with first.lane.shared.lock:
                first.lane.checks.add_part(counts)
        return batch.answers(prediction)


def _note_crash(lane: Lane, sent_at: float) -> None:
    """Count a lost worker. Requests that were in flight together have met the same death."""
    with lane.shared.lock:
        if sent_at >= lane.crashed_at:
            lane.crashes, lane.crashed_at = lane.crashes + 1, time.monotonic()
    if _is_held_back(lane):
        lane.warn(_HELD_BACK.message)


def _is_held_back(lane: Lane) -> bool:
    return lane.crashes >= _MOST_CRASHES and time.monotonic() - lane.crashed_at < _HOLD_SECONDS


def _pass_on(warning: Notice, batch: Batch) -> None:
    """Show a server's warning under the source that it is about, as far as that can be told."""
    lanes = list(dict.fromkeys(lane for lane, _ in batch.entries))
    named = re.match(r"frame (\d+) ", warning.message) if len(lanes) > 1 else None
    lanes = (named and batch.lanes_of(int(named[1]))) or lanes
    for lane in lanes:
        doubt = ", in a request that it shared with other sources" if len(lanes) > 1 else ""
        cause, info, advice = warning.message.partition("; ")
        lane.warn(f"{cause}{doubt if named else ''}{info}{advice}")
