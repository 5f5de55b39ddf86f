"""The libraries that can run a model's file, and choosing among them."""

from __future__ import annotations

from pathlib import Path

import torch

from ...wire.errors import ConfigError
from .base import Exportable, Outputs, Runtime, named
from .onnx_runtime import OnnxRuntime
from .openvino_runtime import OpenVinoRuntime
from .torch_runtime import ScriptRuntime, TorchRuntime

__all__ = [
    "RUNTIMES",
    "Exportable",
    "Outputs",
    "Runtime",
    "load_runtime",
    "named",
    "runtime_for",
    "runtimes_in",
]

# `pack` exports in this order, so a runtime may build on the file of one that stands before it.
RUNTIMES: tuple[type[Runtime], ...] = (TorchRuntime, OnnxRuntime, ScriptRuntime, OpenVinoRuntime)


def runtime_for(file: Path) -> type[Runtime]:
    """The runtime that takes a user's file. TorchScript files go by many names."""
    return next((kind for kind in RUNTIMES if file.suffix.lower() in kind.suffixes), ScriptRuntime)


def runtimes_in(folder: Path) -> list[type[Runtime]]:
    """The runtimes whose files an unpacked archive was packed with."""
    return [k for k in RUNTIMES if not k.only_when_tuned and (folder / k.file).exists()]


def load_runtime(folder: Path, threads: int, device: torch.device) -> Runtime:
    """Load the file of an unpacked archive that runs best on `device`."""
    kinds = runtimes_in(folder)
    if not kinds:
        raise ConfigError("the archive holds no model file; pack it again")
    best = min(kinds, key=lambda kind: kind.cpu_rank if device.type == "cpu" else kind.gpu_rank)
    return best(folder / best.file, device, threads)
