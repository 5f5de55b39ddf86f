"""Making a torch model fast on a GPU: fp16, channels-last and CUDA graphs.

Each step is checked against the plain model on its first batch, and dropped if it does not hold.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass

import torch
from torch import Tensor

from .base import Outputs, Runtime, pad
from .comparison import Comparison, same_tensors
from .cuda import end_if_broken, survives_failed_capture
from .torch_runtime import TorchRuntime

log = logging.getLogger(__name__)

_MOST_GRAPHS = 16


@dataclass(frozen=True, slots=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    batch: Tensor
    outputs: Outputs


def bucket(count: int) -> int:
    """The batch size to pad to. A graph has a fixed shape, and there must be few of them."""
    return 1 << (count - 1).bit_length()


class Accelerated(Runtime):
    """A torch runtime, with each speed-up for the GPU that leaves its answers as they are."""

    def __init__(
        self, plain: TorchRuntime, device: torch.device, same_answers: Comparison = same_tensors
    ) -> None:
        self._plain, self._device, self._same_answers = plain, device, same_answers
        self.shape, self.dtype = plain.shape, plain.dtype
        self.half: bool | None = None
        self._graphs: dict[torch.Size, _Graph] = {}
        self._captures = device.type == "cuda" and survives_failed_capture()
        if device.type == "cuda" and not self._captures:
            log.warning("This model runs without CUDA graphs, which need torch 2.14 or later")
        self.channels_last = False
        # Graphs never run at once, and their outputs are copied out, so they can share memory.
        self._pool = torch.cuda.graph_pool_handle() if self._captures else None

    def run(self, batch: Tensor) -> Outputs:
        if self.half is None:
            self._choose(batch[: self.shape[0] or 2] if self.shape else batch[:2])
        count = len(batch)
        fixed = self.shape[0] if self.shape else None
        graph = self._graph(pad(batch[:1], fixed or bucket(count)))
        if graph is None:
            return self._forward(batch, bool(self.half))
        graph.batch[:count].copy_(batch)
        graph.graph.replay()  # type: ignore[no-untyped-call,unused-ignore]
        # Copied, because the next chunk is started before this one's results are read.
        return {name: output[:count].clone() for name, output in graph.outputs.items()}

    def _forward(self, batch: Tensor, half: bool) -> Outputs:
        is_picture = self.channels_last and batch.ndim == 4 and batch.shape[1] == 3
        layout = torch.channels_last if is_picture else torch.contiguous_format
        # Cached casts would be freed while a graph still points at them.
        with torch.autocast(self._device.type, torch.float16, half, cache_enabled=False):
            return self._plain.run_as_given(batch.contiguous(memory_format=layout))

    def _choose(self, batch: Tensor) -> None:
        """Take the fastest form that gives the plain model's output."""
        self._lay_out(channels_last=False)
        expected = self._forward(batch, False)
        reason = "it changes the output"
        # Channels-last breaks a model that calls `.view`, which may still do well in fp16.
        for channels_last in (True, False):
            self._lay_out(channels_last)
            try:
                if self._same_answers(batch, expected, self._forward(batch, True), 0.03):
                    self.half = True
                    return
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                reason = str(error)
        log.warning("This model runs in fp32, because fp16 does not suit it: %s", reason)
        self.half = False

    def _lay_out(self, channels_last: bool) -> None:
        self.channels_last = channels_last
        layout = torch.channels_last if channels_last else torch.contiguous_format
        if isinstance(self._plain.module, torch.nn.Module):
            for weight in self._plain.module.parameters():
                if weight.ndim == 4:
                    weight.data = weight.data.clone(memory_format=layout)

    def _graph(self, example: Tensor) -> _Graph | None:
        if example.shape in self._graphs:
            return self._graphs[example.shape]
        if not self._captures or len(self._graphs) == _MOST_GRAPHS:
            return None
        half = bool(self.half)
        try:
            warm_up = torch.cuda.Stream()
            warm_up.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(warm_up):
                for _ in range(3):
                    expected = self._forward(example, half)
            torch.cuda.current_stream().wait_stream(warm_up)
            graph = torch.cuda.CUDAGraph()
            with (
                # If the capture fails, torch leaves the capture's stream as the current one.
                torch.cuda.stream(torch.cuda.current_stream()),
                torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"),
            ):
                outputs = self._forward(example, half)
            graph.replay()
            self._captures = self._same_answers(example, expected, outputs, 0.01)
        except torch.OutOfMemoryError:
            self._graphs.clear()
            self._pool = torch.cuda.graph_pool_handle()  # a pool ends with its last graph
            raise
        except RuntimeError:
            end_if_broken(self._device)
            self._captures = False
        if not self._captures:
            log.warning("This model runs without CUDA graphs, which it does not allow")
            return None
        return self._graphs.setdefault(example.shape, _Graph(graph, example, outputs))
