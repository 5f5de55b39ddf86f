"""Moving tensors to and from a GPU without stopping it, and noticing when it has failed for good.

A plain copy waits for all the work that is queued on the GPU, so decoding could never overlap the
model. Each function here also works on the CPU, where it has nothing to do.
"""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.torch_version import TorchVersion

from .base import Outputs

log = logging.getLogger(__name__)


def stack_on(device: torch.device, rows: Sequence[Tensor]) -> Tensor:
    """One tensor on `device`. Rows that are in the CPU's memory go through pinned memory."""
    if device.type == "cpu" and all(row.is_cpu and row.dtype == torch.uint8 for row in rows):
        # torch would wake its threads for this, and they spin long afterwards.
        stacked = np.empty((len(rows), *rows[0].shape), np.uint8)
        return torch.from_numpy(np.stack([row.numpy() for row in rows], out=stacked))
    if device.type == "cpu":
        return torch.stack([row.cpu() for row in rows])
    if all(row.is_cpu for row in rows):
        pinned = torch.empty((len(rows), *rows[0].shape), dtype=rows[0].dtype, pin_memory=True)
        return torch.stack(list(rows), out=pinned).to(device, non_blocking=True)
    return torch.stack(
        [row.pin_memory().to(device, non_blocking=True) if row.is_cpu else row for row in rows]
    )


class Download:
    """Outputs on their way to the CPU. The copy is queued now, right behind the model's work."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = {name: _start_copy(tensor) for name, tensor in outputs.items()}
        on_gpu = any(tensor.is_cuda for tensor in outputs.values())
        self._copied = torch.cuda.current_stream().record_event() if on_gpu else None

    def result(self) -> Outputs:
        """Wait for this copy alone, and not for work that was queued after it."""
        if self._copied is None:
            return self._outputs
        self._copied.synchronize()
        # A result may keep its output for long, and pinned memory is scarce.
        return {name: torch.empty_like(t).copy_(t) for name, t in self._outputs.items()}


def _start_copy(tensor: Tensor) -> Tensor:
    if not tensor.is_cuda:
        return tensor
    pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
    return pinned.copy_(tensor, non_blocking=True)


@contextmanager
def on_side_stream(device: torch.device) -> Iterator[list[Tensor]]:
    """Work on a stream of its own. Put each tensor that the model will read in the list.

    That stream has its own pool of memory. So before nvJPEG writes, only that stream must be waited
    for, and not the model.
    """
    made: list[Tensor] = []
    if device.type != "cuda":
        yield made
        return
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    with torch.cuda.stream(side):
        yield made
    main.wait_stream(side)
    for tensor in made:
        tensor.record_stream(main)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def survives_failed_capture() -> bool:
    """Whether this torch can go on after the capture of a CUDA graph has failed.

    Before pytorch/pytorch#180395, its allocators take that capture to be still under way, and an
    assertion may end the process at any later time. Before #190348, its memory is never freed. 2.14
    has both fixes. Only trying shows whether a model can be captured.
    """
    return bool(TorchVersion(torch.__version__) >= "2.14")


def end_if_broken(device: torch.device) -> None:
    """End this process if its CUDA context has failed, so that the engine starts a new worker.

    After an illegal access or a failed assertion on the GPU, every later call fails as well.
    """
    if device.type != "cuda":
        return
    try:
        torch.cuda.synchronize(device)
    except RuntimeError as error:
        log.critical("The GPU has failed for good, so this worker ends: %s", error)
        os._exit(70)
