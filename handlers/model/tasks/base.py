"""What every task must say and do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from ....wire import Options
from ....wire.errors import ConfigError
from ...config import ModelConfig
from ...runtimes import Outputs
from ...runtimes.comparison import agree
from ..sample import Sample

Fields = dict[str, Any]


class Task(ABC):
    """The meaning of a model's output, such as class scores or boxes.

    Attributes:
        takes: Whether its models may take single "frames", "clips", or either.
        reads: The request options that change its answers, besides those that choose frames.
        gives: The fields that it puts in a result.
        gives_arrays: Whether those are arrays, which go out as safetensors and not as JSON.
    """

    takes: ClassVar[tuple[str, ...]] = ("frames", "clips")
    reads: ClassVar[tuple[str, ...]] = ()
    gives: ClassVar[tuple[str, ...]] = ()
    gives_arrays: ClassVar[bool] = False

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        if ("clips" if config.clip_frames else "frames") not in self.takes:
            raise ConfigError(
                f"layout is {config.layout}, but the task {config.task} takes {self.takes[0]}; "
                f"use {'BCHW or BHWC' if config.clip_frames else 'BCTHW or BTCHW'}"
            )

    def load(self, folder: Path, device: torch.device, threads: int) -> None:  # noqa: B027
        """Read any files of its own from the unpacked archive in `folder`."""

    def check_options(self, options: Options) -> None:  # noqa: B027
        """Raise InputError for options that it cannot honour. This runs before any decoding."""

    @abstractmethod
    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        """The fields of one result, from its row of each of the model's outputs."""

    def threshold(self, options: Options) -> float:
        """The least score that is given with these options."""
        return options.threshold or 0

    def average(self, views: Sequence[Outputs]) -> Outputs:
        """One output that stands for the mean of several views, for a task that reads `views`."""
        return {"output": stack_views(views).mean(0)}

    def same_answers(
        self, batch: Tensor, expected: Outputs, found: Outputs, tolerance: float
    ) -> bool:
        """Whether two runs of the model on `batch` agree, such as an export and its original."""
        return agree(expected, found, tolerance)

    def embed_texts(self, texts: Sequence[str]) -> list[list[float]]:
        """The embedding of each text, for a task that reads `prompts`."""
        raise NotImplementedError

    def activate(self, logits: Tensor) -> Tensor:
        """The scores that the config's `activation` makes of `logits`."""
        if self.config.activation == "none":
            return logits
        return logits.softmax(-1) if self.config.activation == "softmax" else logits.sigmoid()

    def name_of(self, number: int) -> str:
        """The label of a class, or its number where the config has none."""
        labels = self.config.labels
        return labels[number] if labels and 0 <= number < len(labels) else str(number)


def main_output(outputs: Outputs) -> Tensor:
    """The output named `logits`, or else the first."""
    return outputs.get("logits", next(iter(outputs.values()))).float()


def class_rows(outputs: Outputs, count: int) -> Tensor | None:
    """The main output for `count` inputs as [inputs, classes], or None if it has another shape."""
    output = main_output(outputs)
    is_row_each = output.shape[:1] == (count,) and sum(side != 1 for side in output.shape[1:]) <= 1
    return output.detach().reshape(count, -1) if is_row_each and output.numel() else None


def stack_views(views: Sequence[Outputs]) -> Tensor:
    return torch.stack([main_output(view).flatten() for view in views])


def short_score(score: float) -> float:
    return float(f"{score:.6g}")
