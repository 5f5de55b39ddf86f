"""Hugging Face models, with their own preprocessing and labels."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...wire.batch import Pixels
from ..common import UserError
from .original import Original

_HEADS = {
    "classify": "ForImageClassification",
    "clip": "ForVideoClassification",
    "detect": "ForObjectDetection",
}
_RESAMPLING = {0: "nearest", 2: "bilinear", 3: "bicubic"}  # Pillow's numbers


class _Plain(torch.nn.Module):
    """Takes pixels and gives plain tensors, which is what exports."""

    def __init__(self, model: Any, task: str) -> None:
        super().__init__()
        self.model, self.task = model, task
        self.classes = model.config.num_labels

    def forward(self, pixels: Tensor) -> Tensor | dict[str, Tensor]:
        if self.task == "embed" and hasattr(self.model, "get_image_features"):
            features = self.model.get_image_features(pixel_values=pixels)
            return torch.as_tensor(getattr(features, "pooler_output", features))
        output = self.model(pixels)
        if self.task == "raw":
            return {name: value for name, value in output.items() if isinstance(value, Tensor)}
        if self.task == "detect":
            logits = output.logits
            # DETR and YOLOS have one more class, for "no object". The others score each alone.
            has_none = logits.shape[-1] > self.classes
            scores = logits.softmax(-1)[..., :-1] if has_none else logits.sigmoid()
            return {"boxes": output.pred_boxes, "scores": scores}
        if self.task != "embed":
            return torch.as_tensor(output.logits)
        hidden: Tensor = output.last_hidden_state
        if hidden.ndim == 4:
            return torch.as_tensor(output.pooler_output).flatten(1)
        has_class_token = any("cls_token" in name for name, _ in self.model.named_parameters())
        return hidden[:, 0] if has_class_token else hidden.mean(1)


def from_huggingface(source: str, task: str | None) -> Original:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(source)
        architecture = "".join(config.architectures or [])
        own = next((name for name, head in _HEADS.items() if head in architecture), "embed")
        task = task or own
        head = _HEADS.get(own if task == "raw" or (own, task) == ("clip", "classify") else task, "")
        model, report = getattr(transformers, f"AutoModel{head}").from_pretrained(
            source, dtype=torch.float32, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(source)
    except Exception as error:
        raise UserError(
            f"cannot load {source} as a Hugging Face image or video model ({str(error)[:300]}); "
            "give a hub name, a model folder, timm/NAME, a model file, or module:factory"
        ) from None
    untrained = [name for name in report["missing_keys"] if "pooler" not in name or task != "embed"]
    if untrained:
        raise UserError(
            f"{source} has no trained {sorted(untrained)[0]}, which the task {task} needs"
        )
    settings = _preprocessing(processor) | {"task": task}
    frames = getattr(config, "num_frames", None) or getattr(config, "frames_per_clip", None)
    if frames:
        settings |= {"layout": "BTCHW", "clip_frames": frames}
    if task in _HEADS:
        settings["labels"] = [
            config.id2label.get(i, str(i)) for i in range(max(config.id2label) + 1)
        ]
    if task == "detect":
        settings["box_format"] = "cxcywh_fraction"
    elif config.problem_type == "multi_label_classification":
        settings["activation"] = "sigmoid"

    def preprocess(pixels: Pixels) -> Tensor:
        batch = torch.as_tensor(processor(list(pixels), return_tensors="pt")["pixel_values"])
        return batch[None] if frames and batch.ndim == 4 else batch

    return Original(module=_Plain(model, task), settings=settings, preprocess=preprocess)


def _preprocessing(processor: Any) -> dict[str, Any]:
    def stated(name: str, default: Any = None) -> Any:
        value = getattr(processor, name, None)
        return default if value is None else value

    size, crop = dict(stated("size", {})), dict(stated("crop_size", {}))
    short = size.get("shortest_edge")
    settings: dict[str, Any] = {"resize": short or [size.get("height"), size.get("width")]}
    if short and stated("crop_pct"):  # ConvNeXt's rule, which ResNet uses too
        settings = {
            "size": short,
            "resize": int(short / stated("crop_pct")) if short < 384 else None,
        }
    elif stated("do_center_crop"):
        settings["size"] = [crop["height"], crop["width"]]
    elif short:
        settings["max_side"] = size.get("longest_edge")
    else:
        settings = {"size": settings["resize"]}
    # Theirs is (pixel * factor - offset - mean) / std. Ours takes pixels from 0 to 1.
    gain = 255 * (stated("rescale_factor", 1 / 255) if stated("do_rescale", True) else 1)
    offset = float(stated("offset", False))
    normalises = stated("do_normalize", False)
    mean, std = (stated("image_mean"), stated("image_std")) if normalises else ([0], [1])
    return settings | {
        "crop_rounding": "down",
        "interpolation": _RESAMPLING.get(int(stated("resample", 2)), "bicubic"),
        "mean": [round((value + offset) / gain, 8) for value in mean],
        "std": [round(value / gain, 8) for value in std],
    }
