"""One request on its way through a model: its inputs going out, and its results coming back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...analysis import Stage, stages_for
from ...media.images.reader import StillReader
from ...media.reader import Budget, Reader
from ...wire import Notice, Options, Result
from ...wire.options import STAGES
from ..model.hooks import Model, overrides
from ..model.sample import Sample
from .describing import describe
from .failures import as_notice
from .inputs.nvjpeg import prepare_on_device
from .inputs.preparing import Prepared, PreparedFrames, prepare_frames
from .inputs.windows import plan_inputs, with_defaults
from .messages import Reply, Request, split_name
from .option_use import check_views, pass_over_unusable, refuse_unusable
from .replies import Answers
from .upload import Upload, batch_of


@dataclass(frozen=True, slots=True)
class Item:
    """The input for one result, as one tensor for each view. `head` starts the result."""

    job: Job
    slot: int
    views: list[Tensor]
    sample: Sample
    head: dict[str, Any]


class Job:
    """`reply` is set once the outcome is known."""

    def __init__(
        self, name: str, request: Request, model: Model, budget: Budget, reply_bytes: int
    ) -> None:
        self.request = request
        self.reply: Reply | None = None
        self.frames = 0
        self.answers: Answers | None = None
        self._name, self._model, self._budget, self._reply_bytes = name, model, budget, reply_bytes
        self._items = self._produce()

    def next_item(self) -> Item | None:
        try:
            return None if self.reply else next(self._items, None)
        except Exception as error:
            self.fail(error)
            return None

    def fail(self, error: Exception) -> None:
        if self.reply is None:
            notice = as_notice(error, self.request, split_name(self._name)[1])
            self.reply = self.answers.failure(notice) if self.answers else Reply.failure(notice)
        self._items.close()

    def finish(self) -> Reply:
        try:
            if self.reply is None and self.answers:
                self.reply = self.answers.finish()
        except Exception as error:
            self.fail(error)
        assert self.reply
        return self.reply

    def _produce(self) -> Generator[Item, None, None]:
        config = self._model.config
        upload = Upload.of(self.request, config.limits)
        if upload.options.describe:
            self.reply = describe(self._name, self._model, upload.earlier_facts)
            return
        reader, options = upload.open(self._budget)
        options = self._usable(with_defaults(options, reader, config.defaults), reader)
        inputs = plan_inputs(reader, options, config)
        self.answers = answers = Answers(
            self._name,
            reader,
            [positions[0] for positions in inputs],
            self._reply_bytes,
            stages=self._stages(options),
            raw=self._model.framelane_task.gives_arrays,
            streams=options.stream,
            send=self.request.send,
        )
        # Frames are read once, in rising order, and each is kept only until its last use.
        uses = Counter(position for positions in inputs for position in set(positions))
        due = sorted(range(len(inputs)), key=lambda slot: max(inputs[slot]), reverse=True)
        held: dict[int, Prepared | Result] = {}
        with closing(self._prepare(reader, sorted(uses), options.views or 1)) as frames:
            for position, frame in zip(sorted(uses), frames, strict=True):
                self._budget.deadline.check()
                self.frames += 1
                held[position] = frame
                while due and max(inputs[due[-1]]) == position:
                    slot = due.pop()
                    made = self._item(slot, [held[p] for p in inputs[slot]], options)
                    for used in set(inputs[slot]):
                        uses[used] -= 1
                        if not uses[used]:
                            del held[used]
                    if isinstance(made, Item):
                        yield made
                    else:
                        answers.add(slot, made)

    def _usable(self, options: Options, reader: Reader) -> Options:
        """The options that the model acts on. Those that it must not ignore are refused."""
        model = self._model
        if split_name(self._name)[1]:
            is_first = not batch_of(reader).results
            options, reader.warnings = pass_over_unusable(model, options, reader.warnings, is_first)
        refuse_unusable(model, options)
        check_views(model, options)
        model.framelane_task.check_options(options)
        return options

    def _stages(self, options: Options) -> list[Stage]:
        asked = stages_for(**{name: getattr(options, name) for name in STAGES})
        # Through the class, since an older handler may keep something else as `self.stages`.
        return [*asked, *type(self._model).stages(self._model, options)]

    def _prepare(self, reader: Reader, positions: list[int], views: int) -> PreparedFrames:
        model = self._model
        on_device = model.device.type == "cuda" and not overrides(model, "preprocess")
        if on_device and isinstance(reader, StillReader):
            return prepare_on_device(model, reader, positions, views)
        return prepare_frames(model, reader, positions, views)

    def _item(
        self, slot: int, frames: list[Prepared | Result], options: Options
    ) -> Item | dict[str, Any]:
        """The model's input, or the result if a frame failed."""
        first = frames[0]
        head: dict[str, Any] = {"index": first.index, "time": first.time}
        is_clip = self._model.config.clip_frames is not None
        if is_clip:
            indices = [frame.index for frame in frames]
            head |= {"start": first.time, "end": frames[-1].time, "indices": indices}
        good = [frame for frame in frames if isinstance(frame, Prepared)]
        if len(good) < len(frames):
            error = next(frame.error for frame in frames if isinstance(frame, Result))
            assert isinstance(error, Notice)
            return head | {"error": error.to_dict()}
        views = good[0].views
        if is_clip:
            device = self._model.device
            each_view = zip(*(frame.views for frame in good), strict=True)
            views = [torch.stack([tensor.to(device) for tensor in view]) for view in each_view]
        size = (views[0].shape[-2], views[0].shape[-1])
        sample = Sample(
            index=first.index,
            time=first.time,
            size=size,
            region=good[0].seen,
            bounds=good[0].shows,
            options=options,
        )
        return Item(self, slot, views, sample, head)
