"""From units to the body of one request, and from its reply back to an answer for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ...media.geometry import Size, map_box
from ...wire import FrameBatch, Notice, Options, Prediction, Result
from ..flow.lane import Lane
from ..flow.records import Answer, Mark, Unit
from .model_facts import ModelFacts


def go_together(units: list[Unit], model: ModelFacts) -> bool:
    """Whether one request can hold them: none has failed, and windows follow one another."""
    if len(units) > model.results or any(unit.error for unit in units):
        return False
    hop = model.hop
    overlap = max(0, (model.window or 0) - hop)
    return all(a.frames[hop:] == b.frames[:overlap] for a, b in pairwise(units) if overlap)


def request_for(units: list[Unit], model: ModelFacts, options: Options) -> tuple[bytes, Options]:
    """The body and the options of the request that answers these units."""
    window = model.window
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
        regions=[frame.region for frame in frames],
    )
    return batch.to_bytes(), options


def answers_from(prediction: Prediction, lane: Lane, units: list[Unit]) -> list[Answer]:
    """An answer for each frame or window that was sent, with its own source, index and time."""
    results = {result.index: result for result in prediction.results}

    def result_for(index: int, mark: Mark) -> Result:
        missing = Notice("internal", f"the reply has no result for frame {mark.index}")
        result = results.get(index) or Result(index=index, error=missing)
        return replace(result, source=lane.name, index=mark.index, time=mark.time)

    if gop := units[0].gop:
        pictures = {picture.mark: [picture] for picture in units[0].pictures}
        own = (prediction.source.height or 1, prediction.source.width or 1)
        if gop.size and gop.size != own:
            results = {at: _rescaled(result, own, gop.size) for at, result in results.items()}
        pairs = zip(gop.positions, gop.marks, strict=True)
        return [Answer(result_for(at, m), [m], pictures.get(m, ())) for at, m in pairs]
    firsts = ((unit, unit.frames[0].mark) for unit in units)
    return [Answer(result_for(m.index, m), unit.marks, unit.pictures) for unit, m in firsts]


def _rescaled(result: Result, size: Size, wanted: Size) -> Result:
    region = (0, 0, wanted[1], wanted[0])
    boxes = result.boxes and [replace(b, box=map_box(b.box, size, region)) for b in result.boxes]
    return replace(result, boxes=boxes)


def failed(lane: Lane, units: list[Unit], error: Notice) -> list[Answer]:
    """Answers that give `error` for each of these units."""

    def answer(unit: Unit, first: Mark, marks: Sequence[Mark]) -> Answer:
        result = Result(source=lane.name, index=first.index, time=first.time, error=error)
        return Answer(result, marks, [p for p in unit.pictures if p.mark in marks])

    lane.missed = True
    answers = []
    for unit in units:
        if unit.frames:
            answers.append(answer(unit, unit.frames[0].mark, unit.marks))
        else:
            answers += [answer(unit, mark, [mark]) for mark in unit.marks]
    return answers
