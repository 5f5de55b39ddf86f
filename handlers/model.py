"""A loaded model, and the three hooks that a custom handler may override."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor

from ..media import Frame
from . import tasks
from .accelerate import Accelerated
from .config import ModelConfig
from .runtimes import Outputs, Runtime, TorchRuntime, load_runtime, named
from .tasks import Sample
from .transform import Transform, as_tensor


class Model:
    config: ModelConfig
    device: torch.device

    def load(self, folder: Path, *, threads: int, device: torch.device) -> None:
        """Load an unpacked archive. Override it to read files of your own, and call it first."""
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
        self.config, self.device = ModelConfig.read(folder), device
        self.transform = Transform(self.config)
        self.runtime: Runtime = load_runtime(folder, threads, device)
        if device.type == "cuda" and isinstance(self.runtime, TorchRuntime):
            self.runtime = Accelerated(self.runtime, device)

    def preprocess(self, frame: Frame) -> Tensor:
        """One frame as [3, H, W]. If it is uint8, `inference` normalises it."""
        return self.transform.fit(as_tensor(frame.pixels)[None])[0][0]

    def inference(self, batch: Tensor) -> Tensor | Outputs:
        """Run preprocessed frames [B, 3, H, W], or clips [B, T, 3, H, W], through the model.

        A model with several outputs gives a dict of them. Each has one row for each input.
        """
        raw = self.runtime.dtype == torch.uint8
        outputs = self.runtime(
            self.transform.arrange(batch) if raw else self.transform.finish(batch)
        )
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def postprocess(self, output: Tensor | Outputs, sample: Sample) -> dict[str, Any]:
        """The fields of one result, from its row of the output. Index and time are added."""
        return tasks.answer(self.config, named(output), sample)


def overrides(model: Model, hook: str) -> bool:
    return getattr(type(model), hook) is not getattr(Model, hook)
