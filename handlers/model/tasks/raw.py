"""The task that gives a model's outputs as they are."""

from __future__ import annotations

import torch

from ...runtimes import Outputs
from ..sample import Sample
from .base import Fields, Task

# An output by one of these names would take the place of the result's own field.
_TAKEN = ("index", "time", "error")
_TAKEN_BY_CLIPS = (*_TAKEN, "start", "end", "indices")


class Raw(Task):
    """Any model. Each of its outputs comes back as an array, under its own name."""

    gives_arrays = True

    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        taken = _TAKEN_BY_CLIPS if self.config.clip_frames else _TAKEN
        fields = {}
        for name, tensor in outputs.items():
            array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
            fields[f"output_{name}" if name in taken else name] = array
        return fields
