"""From work items to the body of one request, and from its reply back to an answer for each."""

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
from ...wire.results import utc_stamp
from ..flow.lane import Lane
from ..flow.model_facts import ModelFacts
from ..flow.records import Answered, CapturedFrame, FrameInfo, Gop, WorkItem
from .encoder import captured_frames_of


class BatchEntry(NamedTuple):
    """A work item, with the lane that it came from."""

    lane: Lane
    work_item: WorkItem


def go_together(entries: Sequence[BatchEntry], model: ModelFacts) -> bool:
    """Whether one request can hold them: they are few enough, and windows follow one another."""
    hop, work_items = model.hop, (entry.work_item for entry in entries)
    overlap = max(0, (model.window or 0) - hop)
    follow = all(a.frames[hop:] == b.frames[:overlap] for a, b in pairwise(work_items) if overlap)
    return follow and len(entries) <= model.limits.results


class Batch:
    """Work items that go together, as the `body` and the `options` of one request.

    They are one GOP, or one source's windows, or single frames from any number of sources.
    """

    def __init__(self, entries: Sequence[BatchEntry], model: ModelFacts) -> None:
        self.entries, self.model, self.options = entries, model, model.sent
        work_items, window = [entry.work_item for entry in entries], model.window
        if gop := work_items[0].gop:
            self.body, is_whole = gop.data, len(gop.positions) == gop.count
            chosen: Any = {"every": 1} if is_whole else {"indices": tuple(gop.positions)}
            self.options = replace(self.options, **chosen)
            return
        frames, hop = list(work_items[0].frames), min(model.hop, window or 1)
        for work_item in work_items[1:]:
            frames += work_item.frames[-hop:]
        if window:
            self.options = replace(self.options, window=min(window, len(frames)), hop=hop)
        indices = [frame.info.index for frame in frames]
        if model.is_workflow:
            indices = _distinct(indices)
        # The index that each work item's result will come back with.
        self._indices = indices[::hop][: len(work_items)]
        self.body = FrameBatch(
            frames=[frame.data for frame in frames],
            indices=indices,
            times=[frame.info.time for frame in frames],
            regions=[(0, 0, frame.size[1], frame.size[0]) for frame in frames],
        ).to_bytes()

    def answers(self, prediction: Prediction) -> list[list[Answered]]:
        """The answers for each work item, with their own sources, indices and times."""
        lane, work_item = self.entries[0]
        if work_item.gop:
            return [_gop_answers(prediction, lane, work_item, work_item.gop)]
        # Results that have the same index come in the order of their frames.
        results: dict[int, list[Result]] = {}
        for result in reversed(prediction.results):
            results.setdefault(result.index, []).append(result)
        return [
            [_answer(work_item, results[index].pop() if results.get(index) else None, lane)]
            for (lane, work_item), index in zip(self.entries, self._indices, strict=True)
        ]

    def lanes_of(self, index: int) -> list[Lane]:
        """The lanes that have a frame which was sent as `index`."""
        pairs = zip(self.entries, self._indices, strict=True)
        return [entry.lane for entry, sent in pairs if sent == index]


def _distinct(indices: list[int]) -> list[int]:
    """The indices, with each repeat replaced by a number above them all."""
    spare, seen, distinct = count(max(indices) + 1), set(), []
    for index in indices:
        distinct.append(next(spare) if index in seen else index)
        seen.add(index)
    return distinct


def _gop_answers(
    prediction: Prediction, lane: Lane, work_item: WorkItem, gop: Gop
) -> list[Answered]:
    results = {result.index: result for result in prediction.results}
    own = (prediction.source.height or 1, prediction.source.width or 1)
    size, pictures = gop.size or own, {picture.info: [picture] for picture in work_item.pictures}
    # A whole GOP's pixels would be too many to hold, so each is decoded as it is delivered.
    pixels = partial(_next_pixels, captured_frames_of(gop)) if lane.settings.keeps_pixels else None
    answers = []
    for at, info in zip(gop.positions, gop.infos, strict=True):
        result = _rescaled(placed(results.get(at), lane, info), own, size)
        answers.append(Answered(result, [info], pictures.get(info, ()), size, pixels))
    return answers


def failed(entry: BatchEntry, error: Notice) -> list[Answered]:
    """The answers that give `error` for one work item."""
    lane, work_item = entry
    lane.missed, failure = True, Result(index=0, error=error)
    if work_item.frames:
        return [_answer(work_item, failure, lane)]
    return [
        Answered(
            placed(failure, lane, info), [info], [p for p in work_item.pictures if p.info == info]
        )
        for info in work_item.infos
    ]


def _answer(work_item: WorkItem, result: Result | None, lane: Lane) -> Answered:
    first = work_item.frames[0]
    own = placed(result, lane, first.info)
    return Answered(own, work_item.infos, work_item.pictures, first.size, first.pixels)


def placed(result: Result | None, lane: Lane, info: FrameInfo) -> Result:
    """The server's result, with the source, the index and the times of its frame."""
    if result is None:
        missing = Notice("internal", f"the reply has no result for frame {info.index}")
        result = Result(index=info.index, error=missing)
    at = _time_of_day(info.captured) if lane.live else None
    return replace(result, source=lane.name, index=info.index, time=info.time, at=at)


def _time_of_day(captured: float) -> str:
    # The offset is taken anew each time, since the wall clock may be set while a camera runs.
    return utc_stamp(datetime.fromtimestamp(time.time() - time.monotonic() + captured, UTC))


def _next_pixels(captured_frames: Iterator[CapturedFrame]) -> Pixels | None:
    content = next(captured_frames).content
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
