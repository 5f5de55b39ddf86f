"""Asking the server about one sample."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import IO, cast

from ..client.jobs.runner import JobModel
from ..common.errors import UserError
from ..media.datasets.sample import DatasetSample
from ..media.sampling import Timeline, choose, evenly
from ..wire import FrameBatch, InputError, Options, Prediction
from ..wire.options import CHOICES

_EVERY_CLASS = 100_000


class Scorer:
    """Several threads may call `scores` at once."""

    def __init__(self, model: JobModel, options: Options) -> None:
        self._model, self._name, task = model, model.name, model.description.task
        # A workflow describes one of its models, and another branch may classify.
        if task in ("embed", "raw") and not model.workflow:
            message = f"{model.name} has the task {task}, so it gives no class scores"
            raise UserError(f"{message}; eval takes a classifier or a detector")
        for name in (name for name in ("top_k", "threshold", "tile") if name in options.given()):
            raise UserError(f"--{name.replace('_', '-')} is for a detector's eval; leave it out")
        # A class that is always sixth can have the highest mean, so none may be left out.
        count = len(model.description.labels or ()) or _EVERY_CLASS
        self._options = replace(options, top_k=count, threshold=0.0)

    def scores(self, sample: DatasetSample) -> dict[str, float]:
        """Each class's mean score over the sample's frames or clips, the highest first."""
        prediction = self._predict(sample)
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

    def _predict(self, sample: DatasetSample) -> Prediction:
        model, options = self._model, self._options
        if sample.video is None:
            # Frames are chosen here, so that those which the model will not see are not sent.
            parts = sample.frame_parts()
            inside = sample.span(sample.open())
            timeline = Timeline(indices=inside, keyframes=range(len(inside)))
            chosen = [inside[position] for position in choose(timeline, options)]
            length = model.description.clip_frames
            if length and not (model.workflow or options.window or options.hop):
                chosen = [chosen[step] for step in evenly(len(chosen), length)]
            batch = FrameBatch(frames=[parts[index].read() for index in chosen], indices=chosen)
            return model.predict(batch, options.without(*CHOICES, "keyframes"))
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
        return model.predict(cast(IO[bytes], sample.video_body().cursor()), options)
