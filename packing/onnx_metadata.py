"""The settings that Ultralytics, YOLOv5 and RF-DETR write into the metadata of an ONNX file."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ..common.errors import UserError
from ..handlers.config.presets import NO_CLASS
from ..handlers.runtimes import Runtime

_DETECTORS = ("detect", "segment", "pose")
_RFDETR_KEY, _RFDETR_SCHEMA = "rfdetr_inference", 1


def settings_from_metadata(
    path: Path, given: Mapping[str, Any], runtime: Runtime
) -> dict[str, Any]:
    """What the file says of how it is to be run. `given` is the user's config, after its checks."""
    import onnx

    model = onnx.load(path, load_external_data=False)
    texts = {entry.key: entry.value for entry in model.metadata_props}
    if _RFDETR_KEY not in texts:
        stated = {key: _literal(text) for key, text in texts.items()}
        settings = _from_ultralytics(path, stated, given)
        return settings | _own_shape(settings | dict(given), stated.get("stride"), runtime)
    try:
        return _from_rfdetr(path, json.loads(texts[_RFDETR_KEY]), given, runtime)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(
            f"the {_RFDETR_KEY} metadata of {path} is damaged ({error!r:.200}); export it again"
        ) from None


def _from_rfdetr(
    path: Path, stated: dict[str, Any], given: Mapping[str, Any], runtime: Runtime
) -> dict[str, Any]:
    if stated.get("schema_version", _RFDETR_SCHEMA) > _RFDETR_SCHEMA:
        raise UserError(
            f"{path} has RF-DETR metadata of version {stated['schema_version']}, and this "
            f"Framelane reads up to {_RFDETR_SCHEMA}; upgrade"
        )
    _, channels, *size = stated["input_shape"]
    _check_channels(path, channels)
    settings = {"size": size, "mean": stated["means"], "std": stated["stds"]}
    settings["antialias"] = stated.get("resize_antialias", False)
    if given.get("task", "detect") != "detect":
        return settings
    if stated["task"] == "backbone":
        raise UserError(
            f"{path} is RF-DETR's backbone alone; give `task: raw` with --config to get its arrays"
        )
    names = stated.get("class_id_to_name") or dict(enumerate(stated["class_names"]))
    names = {int(number): name for number, name in names.items()}
    # The spare class may be first or last, and only the output tells how many scores there are.
    count = runtime(torch.zeros(1, 3, *size))[stated["outputs"]["pred_logits"]].shape[-1]
    settings |= {"family": "rfdetr", "labels": [names.get(n, NO_CLASS) for n in range(count)]}
    if stated["task"] == "keypoints":
        settings["keypoints_per_class"] = stated["num_keypoints_per_class"]
        settings["trace_alpha"] = stated["trace_alpha"]
    return settings


def _from_ultralytics(
    path: Path, stated: dict[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    names = {"labels": stated["names"]} if isinstance(stated.get("names"), dict | list) else {}
    # Only later releases name the head. The description has the model's name before its data's.
    model = f"{stated.get('head')} {stated.get('description')}".partition(" trained on ")[0]
    own = "rtdetr" if re.search("rt-?detr", model, re.IGNORECASE) else "ultralytics"
    family = "rtdetr" if given.get("family") == "rtdetr" else own
    if given.get("family", family) != family:
        return names
    if not (names and {"task", "imgsz"} <= stated.keys()):
        return names if "family" in given else {}
    task = "detect" if stated["task"] in _DETECTORS else stated["task"]
    if given.get("task", task) != task:  # such as raw, for which the user's config says it all
        return {}
    size = stated["imgsz"] if isinstance(stated["imgsz"], list | tuple) else [stated["imgsz"]] * 2
    _check_channels(path, stated.get("channels", 3))
    if task == "classify":
        # The model ends in a softmax of its own.
        how = {"resize": size[0] if size[0] == size[1] else size, "antialias": True}
        return names | how | {"task": task, "size": size, "activation": "none"}
    if task != "detect":
        raise UserError(
            f"{path} is an Ultralytics model for the task {task}, and only detect, segment, pose "
            "and classify can be read; give `task: raw` with --config to get its arrays"
        )
    settings = names | {"task": task, "family": family, "size": size}
    if "kpt_shape" in stated:
        settings["keypoints"] = stated["kpt_shape"]
    arguments = stated.get("args")
    if isinstance(arguments, dict) and arguments.get("nms") and arguments.get("dynamic"):
        # Such a file accepts any batch, but answers only as many frames as it was made for.
        settings["chunk"] = stated.get("batch", 1)
    return settings


def _own_shape(settings: Mapping[str, Any], stride: Any, runtime: Runtime) -> dict[str, Any]:
    """The `stride` of a dynamic Ultralytics export, which runs at about the frame's own shape."""
    pads = settings.get("letterbox") != "none" and "resize" not in settings
    is_yolo = settings.get("family") == "ultralytics" and "size" in settings
    if not (is_yolo and pads and isinstance(stride, int) and runtime.shape[1:] == (3, None, None)):
        return {}
    return {"stride": least_stride(runtime, tuple(settings["size"]), max(stride, 1))}


def least_stride(runtime: Runtime, size: tuple[int, ...], first: int) -> int | None:
    """The least of `first` and its doubles at which a model runs on the thinnest frames, if any.

    A model that keeps its best 300 cells fails on an input that has fewer, for one.
    """
    height, width = size
    while first < max(size):
        thinnest = (height % first or first, width), (height, width % first or first)
        try:
            for sides in thinnest:
                runtime(torch.zeros(1, 3, *sides, dtype=runtime.dtype))
        except Exception:  # each runtime has errors of its own
            first *= 2
        else:
            return first
    return None


def _check_channels(path: Path, count: int) -> None:
    if count != 3:
        raise UserError(f"{path} takes {count} channels; use a model for RGB frames")


def _literal(text: str) -> Any:
    """The value of a Python literal. Any other text stands for itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
