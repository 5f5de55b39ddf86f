"""The TorchServe handler, and the engine-free pipeline under it."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .archive import load_transform
    from .model.sample import Sample
    from .torchserve.handler import Handler

__all__ = ["Handler", "Sample", "load_transform"]

_HOMES = {"Handler": ".torchserve.handler", "Sample": ".model.sample", "load_transform": ".archive"}


def __getattr__(name: str) -> Any:
    # On use, so that the pipeline loads without TorchServe, and the config without torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
