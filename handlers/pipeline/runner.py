"""Gathering inputs into chunks, running the model on them, and handing each its output."""

from __future__ import annotations

import logging
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..model.classes import only_classes
from ..model.hooks import Model, overrides
from ..runtimes import Outputs, named
from ..runtimes.cuda import Download, end_if_broken, stack_on
from .inputs.feeder import Input
from .job import Job
from .metrics import Usage

log = logging.getLogger(__name__)

# Values in a chunk, as so many 224x224 frames. A CPU gains nothing from more than fit its cache.
_CHUNK_VALUES = {"cpu": 4 * 3 * 224 * 224, "cuda": 128 * 3 * 224 * 224}
_MOST_ROWS = 256

Item = tuple[Job, Input]


@dataclass(frozen=True, slots=True)
class _Launched:
    items: list[Item]
    outputs: Download
    bare: bool  # whether the model gave one tensor and no dict


class Runner:
    """Holds inputs of any requests until they fill a chunk, which is one run of the model."""

    def __init__(self, model: Model, usage: Usage) -> None:
        self._model, self._usage = model, usage
        self._most_rows = model.config.chunk or _MOST_ROWS
        self._groups: dict[tuple[torch.Size, torch.dtype], list[Item]] = {}
        self._launched: deque[_Launched] = deque()
        if model.device.type == "cuda":
            self.warm_up()

    def warm_up(self) -> None:
        """Run each size of chunk once, so that no caller waits for the GPU's first-time work.

        That is choosing kernels, checking fp16 and capturing graphs. A model whose input varies
        with the frame, or whose handler shapes it, has no sizes that are known beforehand.
        """
        model, config = self._model, self._model.config
        if not config.size or overrides(model, "preprocess") or overrides(model, "inference"):
            return
        count = config.clip_frames or 1
        coarse = torch.rand(2 * count, 3, 9, 12, generator=torch.Generator().manual_seed(0))
        frames = (
            torch.nn.functional.interpolate(coarse, config.size, mode="bilinear") * 255
        ).byte()
        rows = list(frames.unflatten(0, (2, count)) if config.clip_frames else frames)
        try:
            # The largest goes first, so that the graphs of the others fit in its memory.
            for power in range((self.chunk_rows(rows[0]) - 1).bit_length(), -1, -1):
                with torch.no_grad():
                    model.inference(stack_on(model.device, (rows * 2**power)[: 2**power]))
        except RuntimeError as error:
            log.warning("The model could not be warmed up: %s", error)

    def add(self, job: Job, item: Input) -> bool:
        """Take one input. Return whether it filled a chunk, which has then been run."""
        self._groups.setdefault((item.views[0].shape, item.views[0].dtype), []).append((job, item))
        is_full = sum(map(self._fill, self._groups.values())) >= 1
        if is_full:
            # A GPU works on one chunk while the next is decoded, so its results are read late.
            self._run(unread=int(self._model.device.type == "cuda"))
        return is_full

    def flush(self) -> None:
        """Run what is held, however little, and read every result."""
        self._run(unread=0)

    def _run(self, unread: int) -> None:
        began = time.perf_counter()
        groups, self._groups = self._groups, {}
        try:
            for items in groups.values():
                self._launched += self._launch(items)
            while len(self._launched) > unread:
                self._collect(self._launched.popleft())
        except RuntimeError:  # a fault on the GPU shows only when its work is waited for
            end_if_broken(self._model.device)
            raise
        self._usage.model_seconds += time.perf_counter() - began

    def _fill(self, items: list[Item]) -> float:
        views = items[0][1].views
        return len(items) * len(views) / self.chunk_rows(views[0])

    def chunk_rows(self, row: Tensor) -> int:
        """How many inputs like `row` fill a chunk."""
        if self._model.config.chunk:
            return self._most_rows
        values = _CHUNK_VALUES.get(self._model.device.type, _CHUNK_VALUES["cpu"])
        return min(self._most_rows, max(1, values // max(1, row.numel())))

    def _launch(self, items: list[Item]) -> list[_Launched]:
        """Run the model. If it raises, halve the chunk until the input at fault stands alone."""
        items = [(job, item) for job, item in items if job.reply is None]
        if not items:
            return []
        rows = [view for _, item in items for view in item.views]
        try:
            with torch.no_grad():
                output = self._model.inference(stack_on(self._model.device, rows))
            outputs = named(output)
            if any(tensor.shape[:1] != (len(rows),) for tensor in outputs.values()):
                raise ValueError("the model must give one row of each output for each input")
        except Exception as error:
            end_if_broken(self._model.device)
            if len(items) == 1:
                items[0][0].fail(error)
                return []
            if isinstance(error, torch.OutOfMemoryError):
                self._most_rows = max(1, len(rows) // 2)
        else:
            self._usage.chunks += 1
            self._usage.fills += min(1, self._fill(items))
            return [_Launched(items, Download(outputs), isinstance(output, Tensor))]
        # Out here the exception is gone, and with it the tensors that its traceback held.
        return self._launch(items[: len(items) // 2]) + self._launch(items[len(items) // 2 :])

    def _collect(self, launched: _Launched) -> None:
        outputs = launched.outputs.result()
        row = 0
        for job, item in launched.items:
            rows = range(row, row := row + len(item.views))
            views = [{name: tensor[i] for name, tensor in outputs.items()} for i in rows]
            try:
                if job.reply is None:
                    item.deliver(self._postprocess(views, item, launched.bare))
            except Exception as error:
                job.fail(error)
        for job in dict.fromkeys(job for job, _ in launched.items):
            job.send_ready()

    def _postprocess(self, views: list[Outputs], item: Input, bare: bool) -> dict[str, Any]:
        outputs = views[0] if len(views) == 1 else self._model.framelane_task.average(views)
        fields = self._model.postprocess(outputs["output"] if bare else outputs, item.sample)
        if not isinstance(fields, dict):
            raise TypeError(f"postprocess must return a dict, not {type(fields).__name__}")
        wanted = item.sample.options.classes
        return only_classes(fields, wanted) if wanted else fields
