"""The settings that Ultralytics and YOLOv5 write into the metadata of an ONNX file."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common import UserError

_DETECTORS = ("detect", "segment", "pose")


def settings_from_metadata(path: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """What the file says of how it is to be run. `given` is the user's config, after its checks."""
    stated = _read_metadata(path)
    names = {"labels": stated["names"]} if isinstance(stated.get("names"), dict | list) else {}
    if given.get("family", "ultralytics") != "ultralytics":
        return names
    if not (names and {"task", "imgsz"} <= stated.keys()):
        return names if "family" in given else {}
    task = "detect" if stated["task"] in _DETECTORS else stated["task"]
    if given.get("task", task) != task:  # such as raw, for which the user's config says it all
        return {}
    size = stated["imgsz"] if isinstance(stated["imgsz"], list | tuple) else [stated["imgsz"]] * 2
    if stated.get("channels", 3) != 3:
        raise UserError(f"{path} takes {stated['channels']} channels; use a model for RGB frames")
    if task == "classify":
        # The model ends in a softmax of its own.
        how = {"resize": size[0] if size[0] == size[1] else size, "antialias": True}
        return names | how | {"task": task, "size": size, "activation": "none"}
    if task != "detect":
        raise UserError(
            f"{path} is an Ultralytics model for the task {task}, and only detect, segment, pose "
            "and classify can be read; give `task: raw` with --config to get its arrays"
        )
    settings = names | {"task": task, "family": "ultralytics", "size": size}
    if "kpt_shape" in stated:
        settings["keypoints"] = stated["kpt_shape"]
    arguments = stated.get("args")
    if isinstance(arguments, dict) and arguments.get("nms") and arguments.get("dynamic"):
        # Such a file accepts any batch, but answers only as many frames as it was made for.
        settings["chunk"] = stated.get("batch", 1)
    return settings


def _read_metadata(path: Path) -> dict[str, Any]:
    import onnx

    model = onnx.load(path, load_external_data=False)
    return {entry.key: _literal(entry.value) for entry in model.metadata_props}


def _literal(text: str) -> Any:
    """The value of a Python literal. Any other text stands for itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
