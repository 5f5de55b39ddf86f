"""A loaded model, and the three hooks that a custom handler may override."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor

from ...analysis import Stage
from ...media import Frame
from ...media.model_input import ModelInput
from ...wire import Options
from ...wire.results import Rectangle
from ..config import ModelConfig
from ..identity import identity_of_folder
from ..runtimes import Outputs, Runtime, named
from ..runtimes.accelerate import Accelerated
from ..runtimes.torch_runtime import TorchRuntime
from .own_softmax import ends_in_softmax
from .sample import Sample
from .tasks import find_task
from .tasks.base import Task
from .tasks.classify import Classify
from .transform import Transform, as_tensor
from .tuning import load_as_tuned

# The frame that a custom `preprocess` last handed to the standard one, which tells its geometry.
passed_on: ContextVar[Frame | None] = ContextVar("passed_on", default=None)


class Model:
    """A loaded archive: its config, preprocessing, runtime and task, behind a few hooks."""

    config: ModelConfig
    device: torch.device
    runtime: Runtime
    framelane_tuning: dict[str, Any] | None = None  # what `describe` says of a tuned archive
    framelane_identity: str
    _framelane_task: Task | None = None

    @property
    def framelane_task(self) -> Task:
        """The task that the config names. Its long name leaves `task` free for subclasses."""
        # A custom handler may have replaced the config, to give labels of its own for one.
        if self._framelane_task is None or self._framelane_task.config is not self.config:
            self._framelane_task = find_task(self.config.task)(self.config)
            self._framelane_task.load(*self._loaded_from)
        return self._framelane_task

    def load(self, folder: Path, *, threads: int, device: torch.device) -> None:
        """Load an unpacked archive. An override that reads files of its own calls this first.

        Args:
            folder: Where the archive's files are.
            threads: How many threads this worker may use.
            device: Where the model is to run.
        """
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
        self.runtime, self.config, self.framelane_tuning = load_as_tuned(folder, threads, device)
        self.device, self.framelane_identity = device, identity_of_folder(folder)
        self._loaded_from = (folder, device, threads)
        self.framelane_task.check_options(self.config.defaults)
        self.transform = Transform(self.config)
        # A stored config may ask for a softmax though its model ends in one.
        if self._adds_softmax() and ends_in_softmax(self.inference, self.config, device):
            self.config = replace(self.config, activation="none")
        if device.type == "cuda" and isinstance(self.runtime, TorchRuntime):
            self.runtime = Accelerated(self.runtime, device, self.framelane_task.same_answers)

    def _adds_softmax(self) -> bool:
        """Whether a softmax is applied to what the model gives for the standard input."""
        is_standard = not overrides(self, "preprocess") and not overrides(self, "inference")
        is_classifier = isinstance(self.framelane_task, Classify)
        return is_standard and is_classifier and self.config.activation == "softmax"

    def preprocess(self, frame: Frame) -> Tensor | tuple[Tensor, Rectangle]:
        """Turn one frame into the model's input, a tensor [3, H, W].

        If the tensor is uint8, `inference` normalises it. An override that crops or pads returns
        the tensor together with the x1, y1, x2, y2 of `frame.pixels` that it covers, so that boxes
        can be mapped back. What this method does itself is known, and need not be stated.

        Args:
            frame: The frame, at full size.
        """
        passed_on.set(frame)
        return self.transform.fit(as_tensor(frame.pixels)[None])[0][0]

    def inference(self, batch: Tensor) -> Tensor | Outputs:
        """Run the model, and give a tensor or a dict of them, with one row for each input.

        Args:
            batch: What `preprocess` gave, stacked: frames [B, 3, H, W] or clips [B, T, 3, H, W].
                The frames of several requests may share a batch.
        """
        raw = self.runtime.dtype == torch.uint8
        outputs = self.runtime(
            self.transform.arrange(batch) if raw else self.transform.finish(batch)
        )
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def postprocess(self, output: Tensor | Outputs, sample: Sample) -> dict[str, Any]:
        """Turn the model's output for one input into the fields of its result.

        The result's index and time are added afterwards.

        Args:
            output: One row of what `inference` gave.
            sample: Which frame that row is for, and how to map a box back to it.
        """
        return self.framelane_task.answer(named(output), sample)

    def stages(self, options: Options) -> list[Stage]:
        """Make this handler's own stages for one request. They see its results in frame order.

        Args:
            options: The request's options.
        """
        return []


def overrides(model: Model | type[Model], hook: str) -> bool:
    kind = model if isinstance(model, type) else type(model)
    return getattr(kind, hook) is not getattr(Model, hook)


def input_of(model: Model | type[Model], config: ModelConfig) -> ModelInput:
    return config.model_input(own_preprocess=overrides(model, "preprocess"))
