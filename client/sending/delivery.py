"""Getting an outcome for each frame of a batch, whatever the server does."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import suppress

from ...wire import InputError, Notice, Prediction
from ..flow.records import Answered, age
from ..http.errors import ServerError
from ..http.retrying import Attempts, policy_for
from .batches import Batch, Parcel, failed, go_together
from .crashes import HELD_BACK, CrashGuard
from .encoding import Encoder, shots_of
from .link import Link
from .model_facts import ModelFacts
from .served_model import ServedModel

_BATCH_BYTES = 4 * 2**20
_REPLACED = Notice(
    "model_replaced", "the frame was scaled for a model that has just been replaced; send it again"
)


class Delivery:
    """The rules for sending a batch: when to try again, to split it, and to give up.

    `most_bytes` is the size that a batch may have. It shrinks if the server refuses one as large.
    """

    def __init__(self, link: Link, served: ServedModel) -> None:
        self._link, self._served = link, served
        self._crashes = CrashGuard()
        # The rest is room for the batch's own header.
        self.most_bytes = min(_BATCH_BYTES, int(served.facts.request_bytes * 0.9))

    def settle(self, parcels: Sequence[Parcel]) -> list[list[Answered]]:
        """The answers for each unit. One that has none has been counted as dropped."""
        sent = iter(self._send([parcel for parcel in parcels if not parcel.unit.error]))
        return [failed(p, p.unit.error) if p.unit.error else next(sent) for p in parcels]

    def _send(self, parcels: Sequence[Parcel]) -> list[list[Answered]]:
        if not parcels:
            return []
        model = self._served.facts
        if any(unit.frames and unit.shape != model.shape for _, unit in parcels):
            return self._in_halves(parcels) if len(parcels) > 1 else [self._again(parcels[0])]
        if not go_together(parcels, model):
            return self._in_halves(parcels)
        batch, first, attempts = Batch(parcels, model), parcels[0], Attempts()
        lanes = {parcel.lane for parcel in parcels}
        while True:
            if any(map(self._crashes.is_held_back, lanes)):
                return self._failed(parcels, HELD_BACK)
            began = time.monotonic()
            try:
                prediction = self._link.post(batch)
            except InputError as error:
                if error.code == "bad_option" and self._is_replaced(model):
                    return self._send(parcels)
                return self._refused(batch, error)
            except ServerError as error:
                policy, has_tries = policy_for(error), attempts.allow_another(error)
                is_lost = error.code == "worker_lost"
                if is_lost and len(lanes) == 1:
                    self._crashes.note_crash(first.lane, began)
                if not (has_tries or policy.patience or policy.fatal):
                    return self._failed(parcels, Notice("internal", error.message, error.node))
                self._link.pause(error, attempts.failures)
                # Halving would kill the worker once for each half that holds the frame at fault.
                if is_lost and len(parcels) > 1:
                    return [self._send([parcel])[0] for parcel in parcels]
            else:
                self._crashes.note_answer(lanes)
                now = self._served.facts
                is_foreign = prediction.identity != model.identity or not prediction.identity
                if is_foreign and (now.shape, now.sent) != (model.shape, model.sent):
                    return self._send(parcels)
                return self._answers(batch, prediction)
            youngest = min(age(unit) for _, unit in parcels)
            if first.lane.live and youngest > first.lane.shared.settings.max_latency:
                for lane, unit in parcels:
                    lane.drop("server_unavailable", len(unit.marks))
                    lane.missed = True
                return [[] for _ in parcels]

    def _is_replaced(self, model: ModelFacts) -> bool:
        with suppress(ServerError):
            self._served.ask_again()
        return self._served.facts is not model

    def _again(self, parcel: Parcel) -> list[Answered]:
        """The answers for a unit that was encoded for a model which has since been replaced."""
        lane, unit = parcel
        if lane.live:
            lane.drop("model_replaced", len(unit.marks))
            lane.missed = True
            return []
        if lane.read_again is None or len(unit.frames) > 1 or self._served.facts.window:
            return failed(parcel, _REPLACED)
        made = Encoder(lane, self._served).encode(lane.read_again(unit.marks[0]))
        assert made
        return self.settle([Parcel(lane, made)])[0]

    def _in_halves(self, parcels: Sequence[Parcel]) -> list[list[Answered]]:
        half = len(parcels) // 2
        return self._send(parcels[:half]) + self._send(parcels[half:])

    def _failed(self, parcels: Sequence[Parcel], error: Notice) -> list[list[Answered]]:
        """Give up. One camera's frames may be the cause, and must cost no other's."""
        if any(lane is not parcels[0].lane for lane, _ in parcels):
            return self._in_halves(parcels)
        return [failed(parcel, error) for parcel in parcels]

    def _refused(self, batch: Batch, error: InputError) -> list[list[Answered]]:
        first = batch.parcels[0]
        if first.unit.gop:
            return [self._as_frames(first, error.message.partition("; ")[0])]
        if error.code == "bad_option":
            raise error
        if len(batch.parcels) == 1:
            return [failed(first, error.notice)]
        if policy_for(error).split:
            self.most_bytes = min(self.most_bytes, len(batch.body) * 3 // 4)
        return self._in_halves(batch.parcels)

    def _as_frames(self, parcel: Parcel, reason: str) -> list[Answered]:
        lane, gop = parcel.lane, parcel.unit.gop
        assert gop
        lane.warn(f"a GOP is sent as images, because {reason}")
        encoder = Encoder(lane, self._served)
        parcels = [Parcel(lane, made) for shot in shots_of(gop) if (made := encoder.encode(shot))]
        return [answer for answers in self.settle(parcels) for answer in answers]

    def _answers(self, batch: Batch, prediction: Prediction) -> list[list[Answered]]:
        for warning in prediction.warnings:
            _pass_on(warning, batch)
        first = batch.parcels[0]
        if first.unit.gop and prediction.source.frames != first.unit.gop.count:
            return [self._as_frames(first, "it does not decode by itself")]
        # With passthrough it is the server that skips frames.
        if first.lane.checks and (counts := (prediction.summary or {}).get("adaptive")):
            with first.lane.shared.lock:
                first.lane.checks.add_part(counts)
        return batch.answers(prediction)


def _pass_on(warning: Notice, batch: Batch) -> None:
    """Show a server's warning under the source that it is about, as far as that can be told."""
    lanes = list(dict.fromkeys(lane for lane, _ in batch.parcels))
    named = re.match(r"frame (\d+) ", warning.message) if len(lanes) > 1 else None
    lanes = (named and batch.lanes_of(int(named[1]))) or lanes
    for lane in lanes:
        doubt = ", in a request that it shared with other sources" if len(lanes) > 1 else ""
        cause, mark, advice = warning.message.partition("; ")
        lane.warn(f"{cause}{doubt if named else ''}{mark}{advice}")
