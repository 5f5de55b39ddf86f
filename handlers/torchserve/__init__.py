"""The Handler, and all else that knows of TorchServe."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Stored archives import `Handler` from here. It loads on use, since nodes do not need it."""
    if name != "Handler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .handler import Handler

    return Handler
