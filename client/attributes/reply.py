"""Attributes for a whole reply, for which only the frames with the best views are decoded again."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from ...analysis.hindsight import in_hindsight, records_in
from ...analysis.views import View, keep_if_better, views_in
from ...media.reader import Frame, Reader, Sizing
from ...wire import Prediction
from .models import SecondModel
from .questions import AnswerCounts, ObjectQuestions


def with_attributes(
    prediction: Prediction, reader: Reader, models: Sequence[SecondModel]
) -> Prediction:
    """A tracked prediction with attributes in its records and events. `reader` has its frames."""
    counts, records = AnswerCounts(models), records_in(prediction.summary)
    for number, questions in _objects(prediction, reader):
        label = records[number]["label"]
        questions.ask(models, label, math.inf)
        questions.wait()
        if attributes := counts.close(questions, label, {}):
            records[number] = records[number] | {"attributes": attributes}
    summary = (prediction.summary or {}) | {"tracks": list(records.values())} | counts.summary()
    warnings = prediction.warnings + counts.warnings()
    return in_hindsight(replace(prediction, summary=summary, warnings=warnings))


def _objects(prediction: Prediction, reader: Reader) -> Iterator[tuple[int, ObjectQuestions]]:
    """Each object with its crops, as soon as the last of them is cut."""
    size = (prediction.source.height or 1, prediction.source.width or 1)
    best: dict[int, list[View]] = {number: [] for number in records_in(prediction.summary)}
    for result in sorted(prediction.results, key=lambda result: result.index):
        for number, view in views_in(result, size).items():
            keep_if_better(best.get(number, []), view)
    positions = {index: position for position, index in enumerate(reader.timeline.indices)}
    shown: dict[int, list[tuple[int, View]]] = {}
    for number, views in best.items():
        for view in (view for view in views if view.frame in positions):
            shown.setdefault(positions[view.frame], []).append((number, view))
    objects = {number: ObjectQuestions() for number in best}
    with closing(reader.read(sorted(shown), Sizing())) as frames:
        for position, frame in zip(sorted(shown), frames, strict=True):
            for number, view in shown[position]:
                if isinstance(frame, Frame):
                    objects[number].see(view, frame.pixels, frame.source_size)
                best[number].remove(view)
                if not best[number]:
                    yield number, objects.pop(number)
    yield from objects.items()
