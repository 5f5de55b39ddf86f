"""Importing large libraries, such as torch, which the base install lacks."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from .errors import UserError


def need_server_extra(command: str) -> None:
    for module in ("torch", "ts", "onnxruntime"):
        if find_spec(module) is None:
            raise UserError(
                f"{command} needs the server extra, and {module} is missing; "
                """run pip install ".[server]" in Framelane's folder"""
            )


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector away from what the block imports, now and later.

    Modules stay for good, so going through their objects finds nothing. It takes a fifth of a
    worker's start, and then stalls a request from time to time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
