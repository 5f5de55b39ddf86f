"""Getting an outcome for each frame of a batch, whatever the server does."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...wire import InputError, Notice, Prediction
from ..flow.records import Answered, age
from ..http.errors import ServerError
from .batches import Batch, Parcel, failed, go_together
from .encoding import Encoder, shots_of
from .link import Link
from .model_facts import ModelFacts

_BATCH_BYTES = 4 * 2**20
# A batch that keeps killing the worker is halved, until the frame at fault fails alone.
_TRIES_TOGETHER, _TRIES_ALONE = 3, 4


class Delivery:
    """The rules for sending a batch: when to try again, to halve it, and to give up.

    `most_bytes` is the size that a batch may have. It shrinks if the server refuses one as large.
    """

    def __init__(self, link: Link, model: ModelFacts) -> None:
        self._link, self._model = link, model
        # The rest is room for the batch's own header.
        self.most_bytes = min(_BATCH_BYTES, int(model.request_bytes * 0.9))

    def settle(self, parcels: Sequence[Parcel]) -> list[list[Answered]]:
        """The answers for each unit. One that has none has been counted as dropped."""
        sent = iter(self._send([parcel for parcel in parcels if not parcel.unit.error]))
        return [failed(p, p.unit.error) if p.unit.error else next(sent) for p in parcels]

    def _send(self, parcels: Sequence[Parcel]) -> list[list[Answered]]:
        if not parcels:
            return []
        if not go_together(parcels, self._model):
            return self._in_halves(parcels)
        batch, first, lost = Batch(parcels, self._model), parcels[0], 0
        while True:
            try:
                return self._answers(batch, self._link.post(batch))
            except InputError as error:
                return self._refused(batch, error)
            except ServerError as error:
                if error.code == "internal":
                    return self._broke(parcels, Notice(error.code, error.message, error.node))
                lost += error.code == "worker_lost"
                if lost >= _TRIES_TOGETHER and len(parcels) > 1:
                    return self._in_halves(parcels)
                if lost >= _TRIES_ALONE:
                    return [failed(first, Notice("internal", error.message))]
                self._link.pause(error, lost)
            youngest = min(age(unit) for _, unit in parcels)
            if first.lane.live and youngest > first.lane.shared.settings.max_latency:
                for lane, unit in parcels:
                    lane.drop("server_unavailable", len(unit.marks))
                    lane.missed = True
                return [[] for _ in parcels]

    def _in_halves(self, parcels: Sequence[Parcel]) -> list[list[Answered]]:
        half = len(parcels) // 2
        return self._send(parcels[:half]) + self._send(parcels[half:])

    def _broke(self, parcels: Sequence[Parcel], error: Notice) -> list[list[Answered]]:
        """The handler failed. One camera's frames may be the cause, and must cost no other's."""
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
        if error.code == "too_large":
            self.most_bytes = min(self.most_bytes, len(batch.body) * 3 // 4)
        return self._in_halves(batch.parcels)

    def _as_frames(self, parcel: Parcel, reason: str) -> list[Answered]:
        lane, gop = parcel.lane, parcel.unit.gop
        assert gop
        lane.warn(f"a GOP is sent as images, because {reason}")
        encoder = Encoder(lane, self._model)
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
