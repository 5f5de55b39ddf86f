"""Reading a request's frames, and making from them the input for each of its results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ....media import Frame
from ....media.images.reader import StillReader
from ....media.reader import Reader, Sizing
from ....wire import InputError, Options, Result
from ....wire.results import Rectangle
from ...model.hooks import Model, overrides
from ...model.sample import Sample
from ...runtimes.cuda import stack_on
from ..slices import Slicer
from ..workflow_results import Fields
from .nvjpeg import prepare_on_device
from .preprocessing import Prepared, prepare, sizing_for
from .tiles import cut_tiles, merge_tiles

# Takes a slot of the reply, its result or None if it is left out, and its frame's region.
Store = Callable[[int, Fields | None, Rectangle | None], None]


@dataclass(frozen=True, slots=True)
class Input:
    """What the model gets for one result or one tile, as a tensor for each view.

    `deliver` takes the fields that `postprocess` makes of the output.
    """

    views: list[Tensor]
    sample: Sample
    deliver: Callable[[Fields], None]
    is_last: bool = False


class Feeder:
    """Makes one request's inputs. Its generators give None when a slice has passed without one."""

    def __init__(
        self, model: Model, reader: Reader, options: Options, slicer: Slicer, store: Store
    ) -> None:
        self._model, self._reader, self._options = model, reader, options
        self._slicer, self._store = slicer, store
        # Tiles are cut from the frame at its full size.
        self._sizing = Sizing() if options.tile else sizing_for(model)
        self.frames = 0

    @property
    def awaits_results(self) -> bool:
        """Whether it cannot go on until the model has run on the inputs that it gave."""
        return False

    def summary(self) -> dict[str, Any]:
        """Its keys of the reply's summary."""
        return {}

    def inputs(self, plan: Sequence[Sequence[int]]) -> Generator[Input | None, None, None]:
        """The inputs for `plan`, which has the positions of the frames of each result.

        Frames are read once, in rising order, and each is kept only until its last use.
        """
        uses = Counter(position for positions in plan for position in set(positions))
        due = sorted(range(len(plan)), key=lambda slot: max(plan[slot]), reverse=True)
        rising = iter(sorted(uses))
        held: dict[int, Frame | Prepared | Result] = {}
        with closing(self.read(sorted(uses))) as frames:
            for frame in frames:
                if frame is None:
                    yield None
                    continue
                position = next(rising)
                held[position] = frame if self._options.tile else self._prepared(frame)
                while due and max(plan[due[-1]]) == position:
                    slot = due.pop()
                    yield from self.inputs_for(slot, [held[p] for p in plan[slot]], not due)
                    for used in set(plan[slot]):
                        uses[used] -= 1
                        if not uses[used]:
                            del held[used]
        assert not due, "the reader gave too few frames"

    def read(self, positions: list[int]) -> Generator[Frame | Prepared | Result | None, None, None]:
        """One item for each position. A frame that fails comes as a Result with its error."""
        model, reader, tiled = self._model, self._reader, self._options.tile
        on_device = model.device.type == "cuda" and not tiled and not overrides(model, "preprocess")
        items: Generator[Any, None, None]
        if not isinstance(reader, StillReader):
            items = self._slicer.iterate(reader.read(positions, self._sizing))
        elif on_device:
            items = prepare_on_device(model, reader, positions, self._options.views or 1)
        else:  # one image is a short step, so it needs no thread
            items = reader.read(positions, self._sizing)
        with closing(items):
            for item in items:
                if item is not None:
                    self._slicer.check()
                    self.frames += 1
                yield item

    def inputs_for(
        self, slot: int, frames: Sequence[Frame | Prepared | Result], is_last: bool = False
    ) -> Iterator[Input]:
        """The inputs for one result. If a frame has failed, the result is stored at once."""
        first = frames[0]
        head: Fields = {"index": first.index, "time": first.time}
        if self._model.config.clip_frames:
            indices = [frame.index for frame in frames]
            head |= {"start": first.time, "end": frames[-1].time, "indices": indices}
        ready = [self._prepared(frame) for frame in frames]
        good = [frame for frame in ready if isinstance(frame, Prepared)]
        if len(good) < len(ready):
            error = next(frame.error for frame in ready if isinstance(frame, Result))
            assert error
            self._store(slot, head | {"error": error.to_dict()}, None)
            return

        def deliver(fields: Fields) -> None:
            self._store(slot, head | fields, shows)

        shows = good[0].shows
        tiles = cut_tiles(first, self._options.tile) if isinstance(first, Frame) else []
        if tiles:
            yield from self._tiled(good[0], tiles, deliver)
        else:
            yield self._input(good, deliver, is_last)

    def _tiled(
        self, whole: Prepared, tiles: list[Frame], deliver: Callable[[Fields], None]
    ) -> Iterator[Input]:
        regions = [whole.shows, *(tile.region for tile in tiles)]
        found: dict[int, Fields] = {}

        def gather(part: int, fields: Fields) -> None:
            found[part] = fields
            if len(found) == len(regions):
                boxes = merge_tiles([found[n].get("boxes", []) for n in sorted(found)], regions)
                deliver(found[0] | {"boxes": boxes[: self._options.top_k]})

        yield self._input([whole], partial(gather, 0))
        for part, tile in enumerate(tiles, 1):
            self._slicer.check()
            ready = self._prepared(tile)
            if isinstance(ready, Result):
                assert ready.error
                raise InputError.from_notice(ready.error)
            yield self._input([ready], partial(gather, part))

    def _prepared(self, frame: Frame | Prepared | Result) -> Prepared | Result:
        if isinstance(frame, Frame):
            return prepare(self._model, frame, self._options.views or 1)
        return frame

    def _input(
        self, frames: list[Prepared], deliver: Callable[[Fields], None], is_last: bool = False
    ) -> Input:
        first = frames[0]
        views = first.views
        if self._model.config.clip_frames:
            device = self._model.device
            each_view = zip(*(frame.views for frame in frames), strict=True)
            views = [
                torch.stack(view) if all(t.is_cpu for t in view) else stack_on(device, view)
                for view in each_view
            ]
        sample = Sample(
            index=first.index,
            time=first.time,
            size=(views[0].shape[-2], views[0].shape[-1]),
            region=first.seen,
            bounds=first.shows,
            options=self._options,
        )
        return Input(views, sample, deliver, is_last)
