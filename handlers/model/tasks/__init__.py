"""From a model's output for one frame or clip to the fields of its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ....media.geometry import Size, map_box
from ....wire import Options
from ....wire.errors import ConfigError
from ....wire.results import Rectangle
from ...config import ModelConfig
from ...runtimes import Outputs

_TOP_K = 5
_BOX_THRESHOLD = 0.5
# A raw output by one of these names would take the place of the result's own field.
_TAKEN = ("index", "time", "error")
_TAKEN_BY_CLIPS = (*_TAKEN, "start", "end", "indices")


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """One frame or clip, as it went into the model. For a clip, this describes its first frame.

    `size` is the input's height and width, and `region` the part of the source that it shows.
    With padding, that reaches past `bounds`, the part of the source that the frame holds.
    """

    index: int
    time: float | None
    size: Size
    region: Rectangle
    options: Options
    bounds: Rectangle | None = None

    def to_source(self, box: Sequence[float]) -> list[float]:
        """x1, y1, x2, y2 in the model's input, as pixels of the upright source frame."""
        height, width = self.size
        x1, y1, x2, y2 = (min(max(float(v), 0), (width, height)[i % 2]) for i, v in enumerate(box))
        x1, y1, x2, y2 = map_box((x1, y1, x2, y2), self.size, self.region)
        corners = [min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)]
        if self.bounds:
            edges = [sorted(self.bounds[axis::2]) for axis in (0, 1, 0, 1)]
            corners = [
                min(max(v, low), high) for v, (low, high) in zip(corners, edges, strict=True)
            ]
        return [round(float(v), 2) for v in corners]


def answer(config: ModelConfig, outputs: Outputs, sample: Sample) -> dict[str, Any]:
    if config.task == "raw":
        taken = _TAKEN_BY_CLIPS if config.clip_frames else _TAKEN
        return {
            f"output_{name}" if name in taken else name: (
                t.float() if t.dtype == torch.bfloat16 else t
            ).numpy()
            for name, t in outputs.items()
        }
    if config.task == "detect":
        return {"boxes": _boxes(config, outputs, sample)}
    output = main_output(outputs).flatten()
    if config.task == "embed":
        # float32 has seven digits. The other ten would double the reply.
        return {"embedding": [float(f"{value:.7g}") for value in output.tolist()]}
    return {"labels": _labels(config, output, sample.options)}


def main_output(outputs: Outputs) -> Tensor:
    return outputs.get("logits", next(iter(outputs.values()))).float()


def average(config: ModelConfig, views: Sequence[Outputs]) -> Outputs:
    """One output whose scores, or whose embedding, are the mean of the views'."""
    stacked = torch.stack([main_output(view).flatten() for view in views])
    if config.task == "embed" or config.activation == "none":
        return {"output": stacked.mean(0)}
    mean = _scores(config, stacked).mean(0)
    return {"output": mean.log() if config.activation == "softmax" else mean.logit()}


def _scores(config: ModelConfig, logits: Tensor) -> Tensor:
    if config.activation == "none":
        return logits
    return logits.softmax(-1) if config.activation == "softmax" else logits.sigmoid()


def _name(config: ModelConfig, number: int) -> str:
    return (
        config.labels[number] if config.labels and 0 <= number < len(config.labels) else str(number)
    )


def _labels(config: ModelConfig, logits: Tensor, options: Options) -> list[dict[str, Any]]:
    if config.labels and len(config.labels) != len(logits):
        raise ConfigError(
            f"the model gives {len(logits)} scores, but there are {len(config.labels)} labels; "
            "give one label for each class"
        )
    count = options.top_k or (_TOP_K if options.threshold is None else len(logits))
    scores, classes = _scores(config, logits).topk(min(count, len(logits)))
    return [
        {"label": _name(config, number), "score": float(f"{score:.6g}")}
        for score, number in zip(scores.tolist(), classes.tolist(), strict=True)
        if options.threshold is None or not score < options.threshold  # NaN stays, to be reported
    ]


def _boxes(config: ModelConfig, outputs: Outputs, sample: Sample) -> list[dict[str, Any]]:
    by_name = {"boxes", "scores"} <= outputs.keys()
    parts = (
        [outputs[n] for n in ("boxes", "scores", "labels") if n in outputs]
        if by_name
        else list(outputs.values())
    )
    if len(parts) not in (2, 3) or parts[0].ndim != 2 or parts[0].shape[1] != 4:
        shapes = {name: list(tensor.shape) for name, tensor in outputs.items()}
        raise ConfigError(
            "a detector must give boxes [B, N, 4], scores [B, N] and labels [B, N], or boxes and "
            f"scores [B, N, classes], but each frame gets {shapes}; wrap it or override postprocess"
        )
    boxes, scores = parts[0].float(), parts[1].float()
    if scores.isnan().any():
        raise ValueError("the model gave NaN")
    if len(parts) == 3:
        classes = parts[2]
    else:
        scores, classes = scores.reshape(len(boxes), -1).max(-1)
    if config.box_format.startswith("cxcywh"):
        boxes = torch.cat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)
    if config.box_format.endswith("fraction"):
        boxes = boxes * torch.tensor(sample.size[::-1] * 2)
    options = sample.options
    threshold = _BOX_THRESHOLD if options.threshold is None else options.threshold
    best = scores.argsort(descending=True, stable=True)[: int((scores >= threshold).sum())]
    return [
        {
            "label": _name(config, int(classes[i])),
            "score": float(f"{float(scores[i]):.6g}"),
            "box": sample.to_source(boxes[i].tolist()),
        }
        for i in best[: options.top_k].tolist()
    ]
