"""Requests in, replies out. Every engine calls this, and it knows of none."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...media.reader import Budget
from ...wire.limits import Deadline
from ..model.hooks import Model
from ..runtimes import Outputs, named
from .failures import log_failure
from .job import Item, Job
from .messages import Reply, Request

# Values in a chunk, as so many 224x224 frames. A CPU gains nothing from more than fit its cache.
_CHUNK_VALUES = {"cpu": 4 * 3 * 224 * 224, "cuda": 128 * 3 * 224 * 224}
_MOST_ROWS = 256


@dataclass(slots=True)
class Usage:
    """What the last batch cost. `fills` sums how full each chunk was, from 0 to 1."""

    frames: int = 0
    decode_seconds: float = 0
    model_seconds: float = 0
    chunks: int = 0
    fills: float = 0


@dataclass(frozen=True, slots=True)
class _Launched:
    items: list[Item]
    outputs: Outputs
    bare: bool  # whether the model gave one tensor and no dict


class Pipeline:
    """`reply_bytes` is the largest reply that the engine can carry."""

    def __init__(self, name: str, model: Model, *, threads: int, reply_bytes: int) -> None:
        self.name, self.model = name, model
        self.usage = Usage()
        self._threads, self._reply_bytes = threads, reply_bytes
        self._most_rows = model.config.chunk or _MOST_ROWS

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """One reply for each request. No request's failure touches another."""
        self.usage = Usage()
        limits = self.model.config.limits
        budget = Budget(limits, self._threads, Deadline(limits.seconds))
        jobs = [Job(self.name, r, self.model, budget, self._reply_bytes) for r in requests]
        # A GPU works on one chunk while the next is decoded, so its results are read a turn late.
        lag = int(self.model.device.type == "cuda")
        launched: deque[_Launched] = deque()
        for chunk in self._chunks(jobs):
            began = time.perf_counter()
            launched += self._launch(chunk)
            while len(launched) > lag:
                self._collect(launched.popleft())
            self.usage.model_seconds += time.perf_counter() - began
        for waiting in launched:
            self._collect(waiting)
        replies = [job.finish() for job in jobs]
        self.usage.frames = sum(job.frames for job in jobs)
        for request, reply in zip(requests, replies, strict=True):
            if reply.error:
                log_failure(self.name, request, reply.error)
        return replies

    def _chunks(self, jobs: list[Job]) -> Iterator[list[Item]]:
        """Inputs of one shape. Jobs take turns, so a long one cannot use up a short one's time."""
        turns = deque(jobs)
        groups: dict[tuple[torch.Size, torch.dtype], list[Item]] = {}
        while turns:
            job = turns.popleft()
            began = time.perf_counter()
            item = job.next_item()
            self.usage.decode_seconds += time.perf_counter() - began
            if item is None:
                continue
            turns.append(job)
            key = (item.views[0].shape, item.views[0].dtype)
            groups.setdefault(key, []).append(item)
            if sum(map(self._fill, groups.values())) >= 1:
                yield from groups.values()
                groups = {}
        yield from groups.values()

    def _fill(self, items: list[Item]) -> float:
        rows = self._most_rows
        if not self.model.config.chunk:
            values = _CHUNK_VALUES.get(self.model.device.type, _CHUNK_VALUES["cpu"])
            rows = min(rows, max(1, values // max(1, items[0].views[0].numel())))
        return len(items) * len(items[0].views) / rows

    def _launch(self, items: list[Item]) -> list[_Launched]:
        """Run the model. If it raises, halve the chunk until the input at fault stands alone."""
        items = [item for item in items if item.job.reply is None]
        if not items:
            return []
        rows = [view for item in items for view in item.views]
        try:
            with torch.no_grad():
                output = self.model.inference(self._stack(rows))
            outputs = named(output)
            if any(tensor.shape[:1] != (len(rows),) for tensor in outputs.values()):
                raise ValueError("the model must give one row of each output for each input")
        except Exception as error:
            if len(items) == 1:
                items[0].job.fail(error)
                return []
            if isinstance(error, torch.OutOfMemoryError):
                self._most_rows = max(1, len(rows) // 2)
        else:
            self.usage.chunks += 1
            self.usage.fills += min(1, self._fill(items))
            return [_Launched(items, outputs, isinstance(output, Tensor))]
        # Out here the exception is gone, and with it the tensors that its traceback held.
        return self._launch(items[: len(items) // 2]) + self._launch(items[len(items) // 2 :])

    def _stack(self, rows: list[Tensor]) -> Tensor:
        device = self.model.device
        if device.type == "cpu" or not all(row.is_cpu for row in rows):
            return torch.stack([row.to(device) for row in rows])
        pinned = torch.empty((len(rows), *rows[0].shape), dtype=rows[0].dtype, pin_memory=True)
        return torch.stack(rows, out=pinned).to(device, non_blocking=True)

    def _collect(self, launched: _Launched) -> None:
        outputs = {name: tensor.cpu() for name, tensor in launched.outputs.items()}
        row = 0
        for item in launched.items:
            rows = range(row, row := row + len(item.views))
            views = [{name: tensor[i] for name, tensor in outputs.items()} for i in rows]
            try:
                if item.job.reply is None and item.job.answers:
                    fields = item.head | self._postprocess(views, item, launched.bare)
                    item.job.answers.add(item.slot, fields, item.sample.bounds)
            except Exception as error:
                item.job.fail(error)
        for job in dict.fromkeys(item.job for item in launched.items):
            if job.reply is None and job.answers:
                job.answers.flush()

    def _postprocess(self, views: list[Outputs], item: Item, bare: bool) -> dict[str, Any]:
        outputs = views[0] if len(views) == 1 else self.model.framelane_task.average(views)
        fields = self.model.postprocess(outputs["output"] if bare else outputs, item.sample)
        if not isinstance(fields, dict):
            raise TypeError(f"postprocess must return a dict, not {type(fields).__name__}")
        return fields
