"""Getting an outcome for each frame of a batch, whatever the server does."""

from __future__ import annotations

from ...wire import InputError, Notice, Prediction
from ..flow.lane import Lane
from ..flow.records import Answer, Unit, age
from ..http.errors import ServerError
from .batches import answers_from, failed, go_together, request_for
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

    def settle(self, lane: Lane, units: list[Unit]) -> list[Answer]:
        """The answers for these units, in order. What has none has been counted as dropped."""
        if units[0].error and len(units) == 1:
            return failed(lane, units, units[0].error)
        if not go_together(units, self._model):
            return self._in_halves(lane, units)
        body, options = request_for(units, self._model)
        lost = 0
        while True:
            try:
                prediction = self._link.post(lane, body, options, len(units))
                return self._match(lane, units, prediction)
            except InputError as error:
                return self._refused(lane, units, error, len(body))
            except ServerError as error:
                if error.code == "internal":
                    return failed(lane, units, Notice(error.code, error.message, error.node))
                lost += error.code == "worker_lost"
                if lost >= _TRIES_TOGETHER and len(units) > 1:
                    return self._in_halves(lane, units)
                if lost >= _TRIES_ALONE:
                    return failed(lane, units, Notice("internal", error.message))
                self._link.pause(error, lost)
            if lane.live and age(units[-1]) > lane.shared.settings.max_latency:
                lane.drop("server_unavailable", sum(len(unit.marks) for unit in units))
                lane.missed = True
                return []

    def _in_halves(self, lane: Lane, units: list[Unit]) -> list[Answer]:
        half = len(units) // 2
        return self.settle(lane, units[:half]) + self.settle(lane, units[half:])

    def _refused(self, lane: Lane, units: list[Unit], error: InputError, size: int) -> list[Answer]:
        if error.code == "bad_option" and not units[0].gop:
            raise error
        if len(units) > 1:
            if error.code == "too_large":
                self.most_bytes = min(self.most_bytes, size * 3 // 4)
            return self._in_halves(lane, units)
        if units[0].gop:
            return self._as_frames(lane, units[0], error.message.partition("; ")[0])
        return failed(lane, units, error.notice)

    def _as_frames(self, lane: Lane, unit: Unit, reason: str) -> list[Answer]:
        assert unit.gop
        lane.warn(f"a GOP is sent as images, because {reason}")
        encoder = Encoder(lane, self._model)
        units = [made for shot in shots_of(unit.gop) if (made := encoder.encode(shot))]
        return self.settle(lane, units)

    def _match(self, lane: Lane, units: list[Unit], prediction: Prediction) -> list[Answer]:
        for warning in prediction.warnings:
            lane.warn(warning.message)
        if units[0].gop and prediction.source.frames != units[0].gop.count:
            return self._as_frames(lane, units[0], "it does not decode by itself")
        return answers_from(prediction, lane, units)
