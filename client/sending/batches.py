"""From units to the body of one request, and from its reply back to an answer for each."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...media.geometry import Size, map_box
from ...wire import Box, FrameBatch, Notice, Prediction, Result
from ...wire.batch import Pixels
from ..flow.lane import Lane
from ..flow.records import Answered, Gop, Mark, Shot, Unit
from .encoding import shots_of
from .model_facts import ModelFacts


class Parcel(NamedTuple):
    """A unit, with the lane that it came from."""

    lane: Lane
    unit: Unit


def go_together(parcels: Sequence[Parcel], model: ModelFacts) -> bool:
    """Whether one request can hold them: they are few enough, and windows follow one another."""
    hop, units = model.hop, (parcel.unit for parcel in parcels)
    overlap = max(0, (model.window or 0) - hop)
    follow = all(a.frames[hop:] == b.frames[:overlap] for a, b in pairwise(units) if overlap)
    return follow and len(parcels) <= model.results


class Batch:
    """Units that go together, as the `body` and the `options` of one request.

    They are one GOP, or one source's windows, or single frames from any number of sources.
    """

    def __init__(self, parcels: Sequence[Parcel], model: ModelFacts) -> None:
        self.parcels, self.model, self.options = parcels, model, model.sent
        units, window = [parcel.unit for parcel in parcels], model.window
        if gop := units[0].gop:
            self.body, is_whole = gop.data, len(gop.positions) == gop.count
            chosen: Any = {"every": 1} if is_whole else {"indices": tuple(gop.positions)}
            self.options = replace(self.options, **chosen)
            return
        frames, hop = list(units[0].frames), min(model.hop, window or 1)
        for unit in units[1:]:
            frames += unit.frames[-hop:]
        if window:
            self.options = replace(self.options, window=min(window, len(frames)), hop=hop)
        indices = [frame.mark.index for frame in frames]
        if model.is_workflow:
            indices = _distinct(indices)
        # The index that each unit's result will come back with.
        self._indices = indices[::hop][: len(units)]
        self.body = FrameBatch(
            frames=[frame.data for frame in frames],
            indices=indices,
            times=[frame.mark.time for frame in frames],
            regions=[(0, 0, frame.size[1], frame.size[0]) for frame in frames],
        ).to_bytes()

    def answers(self, prediction: Prediction) -> list[list[Answered]]:
        """The answers for each unit, with their own sources, indices and times."""
        lane, unit = self.parcels[0]
        if unit.gop:
            return [_gop_answers(prediction, lane, unit, unit.gop)]
        # Results that have the same index come in the order of their frames.
        results: dict[int, list[Result]] = {}
        for result in reversed(prediction.results):
            results.setdefault(result.index, []).append(result)
        return [
            [_answer(unit, results[index].pop() if results.get(index) else None, lane)]
            for (lane, unit), index in zip(self.parcels, self._indices, strict=True)
        ]

    def lanes_of(self, index: int) -> list[Lane]:
        """The lanes that have a frame which was sent as `index`."""
        pairs = zip(self.parcels, self._indices, strict=True)
        return [parcel.lane for parcel, sent in pairs if sent == index]


def _distinct(indices: list[int]) -> list[int]:
    """The indices, with each repeat replaced by a number above them all."""
    spare, seen, distinct = count(max(indices) + 1), set(), []
    for index in indices:
        distinct.append(next(spare) if index in seen else index)
        seen.add(index)
    return distinct


def _gop_answers(prediction: Prediction, lane: Lane, unit: Unit, gop: Gop) -> list[Answered]:
    results = {result.index: result for result in prediction.results}
    own = (prediction.source.height or 1, prediction.source.width or 1)
    size, pictures = gop.size or own, {picture.mark: [picture] for picture in unit.pictures}
    # A whole GOP's pixels would be too many to hold, so each is decoded as it is delivered.
    pixels = partial(_next_pixels, shots_of(gop)) if lane.shared.settings.keeps_pixels else None
    answers = []
    for at, mark in zip(gop.positions, gop.marks, strict=True):
        result = _rescaled(placed(results.get(at), lane, mark), own, size)
        answers.append(Answered(result, [mark], pictures.get(mark, ()), size, pixels))
    return answers


def failed(parcel: Parcel, error: Notice) -> list[Answered]:
    """The answers that give `error` for one unit."""
    lane, unit = parcel
    lane.missed, failure = True, Result(index=0, error=error)
    if unit.frames:
        return [_answer(unit, failure, lane)]
    return [
        Answered(placed(failure, lane, mark), [mark], [p for p in unit.pictures if p.mark == mark])
        for mark in unit.marks
    ]


def _answer(unit: Unit, result: Result | None, lane: Lane) -> Answered:
    first = unit.frames[0]
    own = placed(result, lane, first.mark)
    return Answered(own, unit.marks, unit.pictures, first.size, first.pixels)


def placed(result: Result | None, lane: Lane, mark: Mark) -> Result:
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
