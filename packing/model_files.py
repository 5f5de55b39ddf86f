"""Reading what a ready model file says of itself: ONNX, an exported program or TorchScript."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ..common.errors import UserError
from ..handlers.runtimes import runtime_for
from ..handlers.runtimes.onnx_runtime import OnnxRuntime
from ..handlers.runtimes.torch_runtime import ScriptRuntime
from .onnx_metadata import settings_from_metadata
from .original import Original


def from_file(path: Path, given: Mapping[str, Any]) -> Original:
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    kind = runtime_for(path)
    if kind is ScriptRuntime and not _is_torchscript(path):
        raise UserError(
            f"{path} is not .pt2, .onnx or TorchScript; if it holds weights, pack the code that "
            f"builds the model: framelane pack my_model.py:build --weights {path}"
        )
    try:
        runtime = kind(path, torch.device("cpu"), torch.get_num_threads())
    except Exception as error:
        raise UserError(f"cannot load {path}: {error}") from None
    shape, settings = runtime.shape, dict[str, Any]()
    # What the file says of its input need not be said again.
    layouts = {(4, 1): "BCHW", (4, 3): "BHWC", (5, 1): "BCTHW", (5, 2): "BTCHW"}
    fitting = [
        layout for (rank, at), layout in layouts.items() if len(shape) == rank and shape[at] == 3
    ]
    if len(fitting) == 1:
        axes = dict(zip(fitting[0], shape, strict=True))
        size = [axes["H"], axes["W"]] if axes["H"] and axes["W"] else None
        settings = {"layout": fitting[0], "size": size, "clip_frames": axes.get("T")}
    settings = {name: value for name, value in settings.items() if value}
    if issubclass(kind, OnnxRuntime):
        settings = settings_from_metadata(path, given, runtime) | settings
    return Original(file=path, runtime=runtime, settings=settings)


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as files:
        return any(name.endswith("/constants.pkl") for name in files.namelist())
