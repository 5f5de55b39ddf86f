"""From units to the body of one request, and from its reply back to an answer for each."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise

import numpy as np

from ...media.geometry import Size, map_box
from ...wire import Box, FrameBatch, Notice, Options, Prediction, Result
from ...wire.batch import Pixels
from ..flow.lane import Lane
from ..flow.records import Answer, Mark, Shot, Unit
from .encoding import shots_of
from .model_facts import ModelFacts


def go_together(units: list[Unit], model: ModelFacts) -> bool:
    """Whether one request can hold them: none has failed, and windows follow one another."""
    if len(units) > model.results or any(unit.error for unit in units):
        return False
    hop = model.hop
    overlap = max(0, (model.window or 0) - hop)
    return all(a.frames[hop:] == b.frames[:overlap] for a, b in pairwise(units) if overlap)


def request_for(units: list[Unit], model: ModelFacts) -> tuple[bytes, Options]:
    """The body and the options of the request that answers these units."""
    options, window = model.sent, model.window
    if gop := units[0].gop:
        if len(gop.positions) == gop.count:
            return gop.data, replace(options, every=1)
        return gop.data, replace(options, indices=tuple(gop.positions))
    frames, hop = list(units[0].frames), min(model.hop, window or 1)
    for unit in units[1:]:
        frames += unit.frames[-hop:]
    if window:
        options = replace(options, window=min(window, len(frames)), hop=hop)
    batch = FrameBatch(
        frames=[frame.data for frame in frames],
        indices=[frame.mark.index for frame in frames],
        times=[frame.mark.time for frame in frames],
        regions=[(0, 0, frame.size[1], frame.size[0]) for frame in frames],
    )
    return batch.to_bytes(), options


def answers_from(prediction: Prediction, lane: Lane, units: list[Unit]) -> list[Answer]:
    """An answer for each frame or window that was sent, with its own source, index and time."""
    results = {result.index: result for result in prediction.results}
    if gop := units[0].gop:
        own = (prediction.source.height or 1, prediction.source.width or 1)
        size, pictures = gop.size or own, {picture.mark: [picture] for picture in units[0].pictures}
        # A whole GOP's pixels would be too many to hold, so each is decoded as it is delivered.
        pixels = partial(_next_pixels, shots_of(gop)) if lane.shared.settings.keeps_pixels else None
        pairs = zip(gop.positions, gop.marks, strict=True)
        found = (_rescaled(_placed(results.get(at), lane, mark), own, size) for at, mark in pairs)
        return [
            Answer(result, [mark], pictures.get(mark, ()), size, pixels)
            for result, mark in zip(found, gop.marks, strict=True)
        ]
    return [_answer(unit, results.get(unit.frames[0].mark.index), lane) for unit in units]


def failed(lane: Lane, units: list[Unit], error: Notice) -> list[Answer]:
    """Answers that give `error` for each of these units."""
    lane.missed, failure = True, Result(index=0, error=error)
    answers = []
    for unit in units:
        if unit.frames:
            answers.append(_answer(unit, failure, lane))
            continue
        for mark in unit.marks:
            pictures = [picture for picture in unit.pictures if picture.mark == mark]
            answers.append(Answer(_placed(failure, lane, mark), [mark], pictures))
    return answers


def _answer(unit: Unit, result: Result | None, lane: Lane) -> Answer:
    first = unit.frames[0]
    placed = _placed(result, lane, first.mark)
    return Answer(placed, unit.marks, unit.pictures, first.size, first.pixels)


def _placed(result: Result | None, lane: Lane, mark: Mark) -> Result:
    """The server's result, with the source, the index and the times of its frame."""
    if result is None:
        missing = Notice("internal", f"the reply has no result for frame {mark.index}")
        result = Result(index=mark.index, error=missing)
    at = _time_of_day(mark.captured) if lane.live else None
    return replace(result, source=lane.name, index=mark.index, time=mark.time, at=at)


def _time_of_day(captured: float) -> str:
    # The offset is taken anew each time, since the wall clock may be set while a camera runs.
    moment = datetime.fromtimestamp(time.time() - time.monotonic() + captured, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _next_pixels(shots: Iterator[Shot]) -> Pixels | None:
    content = next(shots).content
    return content if isinstance(content, np.ndarray) else None


def _rescaled(result: Result, size: Size, wanted: Size) -> Result:
    """A result for a frame of `size`, with all its places in pixels of the size `wanted`."""
    if size == wanted or not result.boxes:
        return result
    down, across = wanted[0] / size[0], wanted[1] / size[1]

    def moved(points: Sequence[Sequence[float]]) -> list[list[float]]:
        return [[round(x * across, 2), round(y * down, 2), *rest] for x, y, *rest in points]

    def scaled(box: Box) -> Box:
        return replace(
            box,
            box=map_box(box.box, size, (0, 0, wanted[1], wanted[0])),
            keypoints=box.keypoints and moved(box.keypoints),
            polygons=box.polygons and [moved(outline) for outline in box.polygons],
        )

    return replace(result, boxes=[scaled(box) for box in result.boxes])
