"""Feeding a model only the frames that it must see. The rest are filled in, or left out."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from ....analysis.adaptive.change import Look, side_for, stillness_test
from ....analysis.adaptive.planner import BLOCK, BLOCK_BYTES, REACH, Planner
from ....analysis.adaptive.rate import LONGEST_STEP, RatePlanner
from ....media.reader import HeldFrame, HeldFrames, Reader
from ....wire import Options, Result
from ....wire.limits import thinned
from ....wire.results import Rectangle, to_json
from ...model.hooks import Model, overrides
from ..slices import Slicer
from ..workflow_results import Fields
from .feeder import Feeder, Input, Store
from .quota import FrameQuota

# Frames that follow one another, and the one that ended them by failing to decode, if any did.
_Block = tuple[list[HeldFrame], Result | None]


class AdaptiveFeeder(Feeder):
    """Makes the inputs of a request with `adaptive` or `auto_rate`.

    It holds a block of decoded frames, and converts only those that the planner asks for. The
    planner needs each round's results before it can ask again, so this feeder has to wait for them.
    """

    def __init__(
        self, model: Model, reader: Reader, options: Options, slicer: Slicer, store: Store
    ) -> None:
        self._is_custom = overrides(model, "postprocess")
        threshold = model.framelane_task.threshold(options)
        # Weaker boxes change no stronger one, unless tiles are merged or a handler has its say.
        is_plain = "boxes" in model.framelane_task.gives and not (self._is_custom or options.tile)
        reach = min(REACH, threshold / 2) if is_plain and options.adaptive else 0
        asked = replace(options, threshold=threshold - reach) if reach else options
        super().__init__(model, reader, asked, slicer, self._take)
        self._reply, self._reach = store, reach
        self._planner = Planner(threshold, reach, options) if options.adaptive else RatePlanner()
        self._answered: dict[int, Fields] = {}
        self._quota: FrameQuota | None = None
        self._awaited: list[int] = []

    @property
    def awaits_results(self) -> bool:
        return not all(place in self._answered for place in self._awaited)

    def summary(self) -> dict[str, Any]:
        return self._planner.checks.summary() if isinstance(self._planner, Planner) else {}

    def inputs(self, plan: Sequence[Sequence[int]]) -> Generator[Input | None, None, None]:
        slots: dict[int, list[int]] = {}  # a frame may have been asked for twice
        for slot, [position] in enumerate(plan):
            slots.setdefault(position, []).append(slot)
        rising, source = sorted(slots), self._reader.source
        side = side_for((source.height or 0, source.width or 0), self._options.tile)
        due = (slots[position] for position in rising)
        if self._options.auto_rate:
            self._quota = FrameQuota(self._reader.budget.limits, len(rising), self._slicer.began)
        held = self._reader.hold(rising, self._sizing, side, stillness_test(self._options.tile))
        seconds = math.inf if self._options.adaptive else LONGEST_STEP
        with closing(self._slicer.prefetch(_blocks(held, seconds))) as blocks:
            for block in blocks:
                if block is None:
                    yield None
                    continue
                frames, failed = block
                self.frames += len(frames) + bool(failed)
                yield from self._answer(frames, due)
                if failed:
                    if self._quota:
                        self._quota.pass_failed()
                    self._planner.skip(failed)
                    self._pass_on(next(due), failed.to_dict(), None)
        assert self.frames == len(rising), "the reader gave too few frames"

    def _answer(
        self, block: list[HeldFrame], due: Iterator[list[int]]
    ) -> Generator[Input | None, None, None]:
        """Pass on a result or None for each frame of the block, and empty it."""
        began, quota = time.monotonic(), self._quota
        offered = quota.offer(len(block)) if quota else range(len(block))
        results = yield from self._plan([block[place] for place in offered])
        found = dict(zip(offered, results, strict=True))
        for place, frame in enumerate(block):
            self._pass_on(next(due), found.get(place), frame.region)
        if quota:
            given = [fields for fields in results if fields]
            quota.spend(len(offered), len(given), time.monotonic() - began)
            was_used_up = len(given) == len(offered) < len(block)
            if was_used_up and not _look(block[0]).shows_all(map(_look, block[1:])):
                warning = thinned("the limits results and seconds")
                self._reader.warn(warning.code, warning.message)
        block.clear()

    def _plan(self, frames: list[HeldFrame]) -> Generator[Input | None, None, list[Fields | None]]:
        """Run the model on the frames that the planner asks for, and return its results."""
        if not frames:
            return []
        rounds = self._planner.answer([_look(frame) for frame in frames])
        given: Any = None
        while True:
            try:
                wanted = rounds.send(given)
            except StopIteration as end:
                results: Sequence[Result | None] = end.value
                break
            for place in wanted:
                self._slicer.check()
                yield from self.inputs_for(place, [frames[place].frame()])
            self._awaited = wanted
            while self.awaits_results:
                yield None
            given = [self._as_result(self._answered[place]) for place in wanted]
        answered, self._answered, self._awaited = self._answered, {}, []
        return [
            self._cut(answered.get(place) or result.to_dict(), result) if result else None
            for place, result in enumerate(results)
        ]

    def _cut(self, fields: Fields, result: Result) -> Fields:
        if self._reach and "boxes" in fields:  # they are best first, so the weak ones are last
            return fields | {"boxes": fields["boxes"][: len(result.boxes or ())]}
        return fields

    def _take(self, place: int, fields: Fields | None, region: Rectangle | None) -> None:
        assert fields
        self._answered[place] = fields

    def _as_result(self, fields: Fields) -> Result:
        if self._is_custom:  # its numbers may still be tensors
            with suppress(ValueError):  # a NaN is reported with its frame, in the reply
                fields = json.loads(to_json(fields))
        return Result.from_dict(fields)

    def _pass_on(self, slots: list[int], fields: Fields | None, region: Rectangle | None) -> None:
        for slot in slots:
            self._reply(slot, fields, region)


def _look(frame: HeldFrame) -> Look:
    return Look(frame.index, frame.time, frame.region, frame.thumbnail)


def _blocks(frames: HeldFrames, seconds: float) -> Generator[_Block, None, None]:
    with closing(frames):
        # The first block has no frame before it to start from, so it takes one more.
        most = BLOCK + 1
        while any(block := _take_block(frames, most, seconds)):
            yield block
            most = BLOCK


def _take_block(frames: HeldFrames, most: int, seconds: float) -> _Block:
    block: list[HeldFrame] = []
    size = 0
    for frame in frames:
        if isinstance(frame, Result):
            return block, frame
        block.append(frame)
        size += frame.nbytes + frame.thumbnail.nbytes
        # A block also covers the step up to its first frame, which is about as long as the others.
        lasts = (_look(frame).moment - _look(block[0]).moment) * len(block) / max(len(block) - 1, 1)
        if len(block) == most or size >= BLOCK_BYTES or lasts > 0.98 * seconds:
            break
    return block, None
