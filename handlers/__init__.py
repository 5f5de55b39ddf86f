"""The TorchServe handler, and the engine-free pipeline under it."""

from __future__ import annotations

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .archive import load_transform
    from .model.sample import Sample
    from .torchserve.handler import Handler

__all__ = ["Handler", "Sample", "load_transform"]

# ONNX Runtime, OpenVINO and NNCF report their use to their makers as soon as they are imported,
# and TorchServe imports the first two. This file runs before any module that leads to them.
# ONNX Runtime's own function for this comes too late. The other two report through a package,
# and use a stub where it fails to import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

_HOMES = {"Handler": ".torchserve.handler", "Sample": ".model.sample", "load_transform": ".archive"}


def __getattr__(name: str) -> Any:
    # On use, so that the pipeline loads without TorchServe, and the config without torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
