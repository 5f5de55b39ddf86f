"""The task that gives boxes."""

from __future__ import annotations

import torch

from ....wire.errors import ConfigError
from ...runtimes import Outputs
from ..sample import Sample
from .base import Fields, Task, short_score

_THRESHOLD = 0.5


class Detect(Task):
    """A model that finds objects, and gives a box, a score and a class for each."""

    takes = ("frames",)
    reads = ("top_k", "threshold")
    gives = ("boxes",)

    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        by_name = {"boxes", "scores"} <= outputs.keys()
        parts = (
            [outputs[n] for n in ("boxes", "scores", "labels") if n in outputs]
            if by_name
            else list(outputs.values())
        )
        if len(parts) not in (2, 3) or parts[0].ndim != 2 or parts[0].shape[1] != 4:
            shapes = {name: list(tensor.shape) for name, tensor in outputs.items()}
            raise ConfigError(
                "a detector must give boxes [B, N, 4], scores [B, N] and labels [B, N], or boxes "
                f"and scores [B, N, classes], but each frame gets {shapes}; wrap it or override "
                "postprocess"
            )
        boxes, scores = parts[0].float(), parts[1].float()
        if scores.isnan().any():
            raise ValueError("the model gave NaN")
        if len(parts) == 3:
            classes = parts[2]
        else:
            scores, classes = scores.reshape(len(boxes), -1).max(-1)
        if self.config.box_format.startswith("cxcywh"):
            boxes = torch.cat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)
        if self.config.box_format.endswith("fraction"):
            boxes = boxes * torch.tensor(sample.size[::-1] * 2)
        options = sample.options
        threshold = _THRESHOLD if options.threshold is None else options.threshold
        best = scores.argsort(descending=True, stable=True)[: int((scores >= threshold).sum())]
        return {
            "boxes": [
                {
                    "label": self.name_of(int(classes[i])),
                    "score": short_score(float(scores[i])),
                    "box": sample.to_source(boxes[i].tolist()),
                }
                for i in best[: options.top_k].tolist()
            ]
        }
