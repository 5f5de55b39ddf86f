"""Feeding a model only the frames that it must see, and filling in the answers for the rest."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from ....analysis.adaptive.change import Look, side_for
from ....analysis.adaptive.planner import BLOCK, BLOCK_BYTES, REACH, Planner
from ....media.reader import HeldFrame, HeldFrames, Reader
from ....wire import Options, Result
from ....wire.results import Rectangle, to_json
from ...model.families import family_of
from ...model.hooks import Model, overrides
from ..joining import Fields
from ..slices import Slicer
from .feeding import Feeder, Input, Store

# Frames that follow one another, and the one that ended them by failing to decode, if any did.
_Block = tuple[list[HeldFrame], Result | None]


class AdaptiveFeeder(Feeder):
    """Makes the inputs of a request with `adaptive=true`.

    It holds a block of decoded frames, and converts only those that the planner asks for. The
    planner needs each round's results before it can ask again, so this feeder has to wait for them.
    """

    def __init__(
        self, model: Model, reader: Reader, options: Options, slicer: Slicer, store: Store
    ) -> None:
        self._is_custom = overrides(model, "postprocess")
        threshold = least_score(model, options)
        # Weaker boxes change no stronger one, unless tiles are merged or a handler has its say.
        is_plain = "boxes" in model.framelane_task.gives and not (self._is_custom or options.tile)
        reach = min(REACH, threshold / 2) if is_plain else 0
        asked = replace(options, threshold=threshold - reach) if reach else options
        super().__init__(model, reader, asked, slicer, self._take)
        self._reply, self._reach = store, reach
        self._planner = Planner(threshold, reach)
        self._answered: dict[int, Fields] = {}
        self._awaited: list[int] = []

    @property
    def awaits_results(self) -> bool:
        return not all(place in self._answered for place in self._awaited)

    def summary(self) -> dict[str, Any]:
        return self._planner.checks.summary()

    def inputs(self, plan: Sequence[Sequence[int]]) -> Generator[Input | None, None, None]:
        slots: dict[int, list[int]] = {}  # a frame may have been asked for twice
        for slot, [position] in enumerate(plan):
            slots.setdefault(position, []).append(slot)
        rising, source = sorted(slots), self._reader.source
        side = side_for((source.height or 0, source.width or 0), self._options.tile)
        due = (slots[position] for position in rising)
        with closing(self._blocks(self._reader.hold(rising, self._sizing, side))) as blocks:
            for block in blocks:
                if block is None:
                    yield None
                    continue
                frames, failed = block
                self.frames += len(frames) + bool(failed)
                yield from self._answer(frames, due)
                if failed:
                    self._planner.skip(failed)
                    self._pass_on(next(due), failed.to_dict(), None)
        assert self.frames == len(rising), "the reader gave too few frames"

    def _blocks(self, frames: HeldFrames) -> Generator[_Block | None, None, None]:
        """Each block is decoded while the model works on the one before it."""
        ahead = ThreadPoolExecutor(1, "framelane-ahead")
        try:
            # The first block has no frame before it to start from, so it takes one more.
            coming = ahead.submit(_take_block, frames, BLOCK + 1)
            while any(block := (yield from self._slicer.run(coming.result))):
                coming = ahead.submit(_take_block, frames, BLOCK)
                yield block
        except BaseException:
            self._slicer.cancelled = True
            raise
        finally:
            del coming  # or its exception would keep this frame, and the upload, in a cycle
            ahead.submit(frames.close)
            ahead.shutdown(wait=False)

    def _answer(
        self, block: list[HeldFrame], due: Iterator[list[int]]
    ) -> Generator[Input | None, None, None]:
        """Give a result to each frame of the block, and empty it."""
        if not block:
            return
        rounds = self._planner.answer([Look(f.index, f.time, f.region, f.thumbnail) for f in block])
        wanted = next(rounds)
        while True:
            for place in wanted:
                self._slicer.check()
                yield from self.inputs_for(place, [block[place].frame()])
            self._awaited = wanted
            while self.awaits_results:
                yield None
            try:
                wanted = rounds.send([self._as_result(self._answered[place]) for place in wanted])
            except StopIteration as end:
                results: list[Result] = end.value
                break
        for place, (frame, result) in enumerate(zip(block, results, strict=True)):
            fields = self._answered.get(place) or result.to_dict()
            if self._reach and "boxes" in fields:  # they are best first, so the weak ones are last
                fields = fields | {"boxes": fields["boxes"][: len(result.boxes or ())]}
            self._pass_on(next(due), fields, frame.region)
        block.clear()
        self._answered, self._awaited = {}, []

    def _take(self, place: int, fields: Fields, region: Rectangle | None) -> None:
        self._answered[place] = fields

    def _as_result(self, fields: Fields) -> Result:
        if self._is_custom:  # its numbers may still be tensors
            with suppress(ValueError):  # a NaN is reported with its frame, in the reply
                fields = json.loads(to_json(fields))
        return Result.from_dict(fields)

    def _pass_on(self, slots: list[int], fields: Fields, region: Rectangle | None) -> None:
        for slot in slots:
            self._reply(slot, fields, region)


def _take_block(frames: HeldFrames, most: int) -> _Block:
    block: list[HeldFrame] = []
    size = 0
    for frame in frames:
        if isinstance(frame, Result):
            return block, frame
        block.append(frame)
        size += frame.nbytes + frame.thumbnail.nbytes
        if len(block) == most or size >= BLOCK_BYTES:
            break
    return block, None


def least_score(model: Model, options: Options) -> float:
    """The score below which boxes are left out."""
    if options.threshold is not None:
        return options.threshold
    return family_of(model.config).threshold if "boxes" in model.framelane_task.gives else 0
