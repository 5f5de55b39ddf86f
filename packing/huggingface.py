"""Hugging Face models, with their own preprocessing and labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..common.console import note
from ..common.errors import UserError
from ..wire.batch import Pixels
from .huggingface_answers import library_answer, prompt_answer
from .huggingface_text import has_text_tower, is_siglip, load_tokenizers, text_side
from .original import Original

_HEADS = {
    "classify": "ForImageClassification",
    "clip": "ForVideoClassification",
    "detect": "ForObjectDetection",
}
# Kinds of model that no task fits, by a part of their class's name.
_NEEDS_MORE = {
    "ForPoseEstimation": "is a pose model that needs each person's box beside the frame",
    "OwlViTForObjectDetection": "is a detector that needs text queries beside the frame",
    "Owlv2ForObjectDetection": "is a detector that needs text queries beside the frame",
    "GroundingDino": "is a detector that needs text queries beside the frame",
    "OmDetTurbo": "is a detector that needs text queries beside the frame",
}
_NO_TASK = {"ForDepthEstimation": "a depth model", "Segmentation": "a segmentation model"}
_PRETRAINING = ("ForPreTraining", "ForMaskedImageModeling")
_RESAMPLING = {0: "nearest", 2: "bilinear", 3: "bicubic"}  # Pillow's numbers


def _to_whole_patches(pixels: Tensor) -> Tensor:
    """Scale each side down to a multiple of 16, as YOLOS's processor does."""
    size = [side // 16 * 16 for side in pixels.shape[-2:]]
    return torch.nn.functional.interpolate(pixels, size, mode="bicubic")


class _TensorsOnly(torch.nn.Module):
    """Takes pixels and gives plain tensors, which is what exports.

    `pools` is False for a model whose pooling layer was never trained.
    """

    def __init__(self, model: Any, task: str, pools: bool) -> None:
        super().__init__()
        self.first_step: Callable[[Tensor], Tensor] = lambda pixels: pixels
        self.model, self.task, self.pools = model, task, pools

    def forward(self, pixels: Tensor) -> Any:
        pixels = self.first_step(pixels)
        if self.task in ("embed", "image_text"):
            return self._embedding(pixels)
        output = self.model(pixels)
        if self.task == "raw":
            return {name: value for name, value in output.items() if isinstance(value, Tensor)}
        if self.task == "detect":
            logits = output.logits
            # DETR and YOLOS have one more class, for "no object". The others score each alone.
            has_none = logits.shape[-1] > self.model.config.num_labels
            scores = logits.softmax(-1)[..., :-1] if has_none else logits.sigmoid()
            return {"boxes": output.pred_boxes, "scores": scores}
        return output.logits

    def _embedding(self, pixels: Tensor) -> Any:
        if hasattr(self.model, "get_image_features"):
            features = self.model.get_image_features(pixel_values=pixels)
            return getattr(features, "pooler_output", features)
        if hasattr(self.model, "get_vision_features"):  # V-JEPA 2, without its predictor
            return self.model.get_vision_features(pixels).mean(1)
        output = self.model(pixels)
        for name in ("image_embeds", *["pooler_output"] * self.pools):
            if name in output:
                return output[name].flatten(1)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        has_class_token = any("cls_token" in name for name, _ in self.model.named_parameters())
        return hidden[:, 0] if has_class_token else hidden.mean(1)


def from_huggingface(source: str, task: str | None) -> Original:
    """The model in a hub repository or a folder. With no `task`, its architecture tells it."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    asked = task
    try:
        config = transformers.AutoConfig.from_pretrained(source)
        task, kind = _task_and_class(source, (config.architectures or [""])[0], task)
        model, report = kind.from_pretrained(source, dtype=torch.float32, output_loading_info=True)
        frames = getattr(config, "num_frames", None) or getattr(config, "frames_per_clip", None)
        processor = _processor(source, is_video=bool(frames))
        wants_text = asked in (None, "image_text") and has_text_tower(model)
        tokenizers = load_tokenizers(source, model) if wants_text else None
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"cannot load {source} as a Hugging Face image or video model ({str(error)[:300]}); "
            "give a hub name, a model folder, timm/NAME, a model file, or module:factory"
        ) from None
    embeds = task in ("embed", "image_text")
    missing = sorted(report["missing_keys"])
    if untrained := [name for name in missing if "pooler" not in name or not embeds]:
        raise UserError(f"{source} has no trained {untrained[0]}, which the task {task} needs")
    if tokenizers:
        task = "image_text"
    elif wants_text or asked == "image_text":
        lack = f"{source} has no {'tokenizer' if wants_text else 'text tower'}"
        way = "; copy it from the model that this one was trained from" if wants_text else ""
        if asked:
            raise UserError(
                f"{lack}, which the task image_text needs{way or '; use `task: embed`'}"
            )
        note(f"note: {lack}, so it gives embeddings and takes no prompts{way}")
    settings = _preprocessing(processor) | _meaning(model, task)
    if frames:
        settings |= {"layout": "BTCHW", "clip_frames": frames}

    def inputs(pixels: Pixels) -> dict[str, Tensor]:
        made = dict(processor(list(pixels), return_tensors="pt"))
        return {n: t[None] if frames and t.ndim == 4 else t for n, t in made.items()}

    def preprocess(pixels: Pixels) -> Tensor:
        made = inputs(pixels)
        return made["pixel_values_videos" if "pixel_values_videos" in made else "pixel_values"]

    module = _TensorsOnly(model, task, pools=not missing)
    if config.model_type == "yolos" and "size" not in settings:
        module.first_step = _to_whole_patches
    text = text_side(model, *tokenizers) if tokenizers else None
    return Original(
        module=module,
        first_step=module.first_step,
        settings=settings,
        preprocess=preprocess,
        answer=prompt_answer(model, processor, tokenizers[0], text)
        if tokenizers and text
        else library_answer(model, processor, task, inputs, pools=not missing),
        text=text,
    )


def _task_and_class(source: str, architecture: str, task: str | None) -> tuple[str, Any]:
    """The task, and the class of transformers that loads the weights which it needs."""
    import transformers

    for part, what in _NEEDS_MORE.items():
        if part in architecture and (task != "embed" or "Owl" not in part):
            raise UserError(
                f"{source} ({architecture}) {what}, and Framelane gives a model frames alone, so "
                "it cannot be packed; wrap it in a module:factory that supplies the rest"
            )
    for part, what in _NO_TASK.items():
        if part in architecture and task not in ("raw", "embed"):
            raise UserError(
                f"{source} ({architecture}) is {what}, and Framelane has no task for those; to "
                "get its output tensors as they are, give `task: raw` with --config"
            )
    own = next((name for name, head in _HEADS.items() if head in architecture), "embed")
    task = "clip" if (own, task) == ("clip", "classify") else task or own
    # `raw` keeps the head, unless that was only for pretraining. An embedding keeps a projection.
    if task == "raw":
        as_saved = not any(part in architecture for part in _PRETRAINING)
    else:
        as_saved = task == own and (task != "embed" or architecture.endswith("WithProjection"))
    saved = getattr(transformers, architecture, None) if as_saved else None
    head = _HEADS.get(own if task == "raw" else task, "")
    return task, saved or getattr(transformers, f"AutoModel{head}")


def _processor(source: str, is_video: bool) -> Any:
    import transformers

    try:
        return transformers.AutoImageProcessor.from_pretrained(source)
    except (OSError, ValueError):
        if not is_video:
            raise
    return transformers.AutoVideoProcessor.from_pretrained(source)


def _meaning(model: Any, task: str) -> dict[str, Any]:
    """The settings that say what the model's output means."""
    config, settings = model.config, dict[str, Any](task=task)
    if task in _HEADS:
        settings["labels"] = [
            config.id2label.get(i, str(i)) for i in range(max(config.id2label) + 1)
        ]
    if task == "detect":
        settings["box_format"] = "cxcywh_fraction"
    elif task == "image_text":
        settings["activation"] = "sigmoid" if is_siglip(model) else "softmax"
    elif task in _HEADS and config.problem_type == "regression":
        settings["activation"] = "none"
    elif config.problem_type == "multi_label_classification" or config.num_labels == 1:
        settings["activation"] = "sigmoid"
    return settings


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
        "channels": "BGR" if stated("do_flip_channel_order") else "RGB",
        "interpolation": _RESAMPLING.get(int(stated("resample", 2)), "bicubic"),
        "mean": [round((value + offset) / gain, 8) for value in mean],
        "std": [round(value / gain, 8) for value in std],
    }
