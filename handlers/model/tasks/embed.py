"""The task that gives an embedding."""

from __future__ import annotations

from typing import ClassVar

from torch import Tensor

from ...runtimes import Outputs
from ..sample import Sample
from .base import Fields, Task, main_output


class Embed(Task):
    """A model that gives a list of numbers, which lie close together for frames that are alike."""

    reads: ClassVar[tuple[str, ...]] = ("views",)
    gives: ClassVar[tuple[str, ...]] = ("embedding",)

    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        return {"embedding": short_numbers(main_output(outputs))}


def short_numbers(embedding: Tensor) -> list[float]:
    # float32 has seven digits. The other ten would double the reply.
    return [float(f"{value:.7g}") for value in embedding.flatten().tolist()]
