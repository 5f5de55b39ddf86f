"""Asking the server about one sample."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..client import Client
from ..client.jobs.identity import check_identity
from ..common.errors import UserError
from ..media.datasets.sample import DatasetSample
from ..media.sampling import Timeline, choose, evenly
from ..wire import FrameBatch, InputError, Options, Prediction
from ..wire.options import CHOICES

_EVERY_CLASS = 100_000


class Scorer:
    """Several threads may call `scores` at once."""

    def __init__(
        self, url: str, token: str | None, name: str, workflow: bool, options: Options
    ) -> None:
        self._url, self._token, self._name, self._workflow = url, token, name, workflow
        self._local, self._clients = threading.local(), list[Client]()
        self.about: Mapping[str, Any] = self._client().describe(name, workflow=workflow)
        # A workflow describes one of its models, and another branch may classify.
        refused = ("detect",) if workflow else ("detect", "embed", "raw")
        if self.about.get("task") in refused:
            message = f"{name} has the task {self.about['task']}, so it gives no class scores"
            raise UserError(f"{message}; eval takes a classifier of frames or of clips")
        # A class that is always sixth can have the highest mean, so none may be left out.
        count = len(self.about.get("labels") or ()) or _EVERY_CLASS
        self._options = replace(options, top_k=count, threshold=0.0)

    def scores(self, sample: DatasetSample) -> dict[str, float]:
        """Each class's mean score over the sample's frames or clips, the highest first."""
        prediction = self._predict(sample)
        check_identity(self._name, prediction.identity, self.about)
        errors = [result.error for result in prediction.results if result.error]
        if faults := errors + [w for w in prediction.warnings if w.code == "damaged"]:
            raise InputError.from_notice(faults[0])
        sums = defaultdict[str, float](float)
        for result in prediction.results:
            for label in result.labels or ():
                sums[label.label] += label.score / len(prediction.results)
        if not sums:
            raise InputError("unsupported", f"{self._name} gave no labels; eval takes a classifier")
        return dict(sorted(sums.items(), key=lambda pair: -pair[1]))

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def _predict(self, sample: DatasetSample) -> Prediction:
        def ask(body: Any, options: Options) -> Prediction:
            given = options.given()
            return self._client().predict(self._name, body, workflow=self._workflow, **given)

        options = self._options
        if sample.video is None:
            # Frames are chosen here, so that those which the model will not see are not sent.
            parts = sample.frame_parts()
            inside = sample.span(sample.open())
            timeline = Timeline(indices=inside, keyframes=range(len(inside)))
            chosen = [inside[position] for position in choose(timeline, options)]
            length = self.about.get("clip_frames")
            if length and not (self._workflow or options.window or options.hop):
                chosen = [chosen[step] for step in evenly(len(chosen), length)]
            batch = FrameBatch(frames=[parts[index].read() for index in chosen], indices=chosen)
            return ask(batch, options.without(*CHOICES, "keyframes"))
        if sample.start or sample.end:
            reader = sample.open()
            inside, times = sample.span(reader), reader.timeline.times
            if times is None:
                options = options.over(Options(indices=tuple(inside)))
            elif sample.in_frames:
                end = times[inside.stop] if inside.stop < len(times) else None
                options = replace(options, start=times[inside.start], end=end)
            else:
                options = replace(options, start=sample.start, end=sample.end)
        return ask(sample.video_body().cursor(), options)

    def _client(self) -> Client:
        if not hasattr(self._local, "client"):
            self._local.client = Client(self._url, token=self._token)
            self._clients.append(self._local.client)
        client: Client = self._local.client
        return client
