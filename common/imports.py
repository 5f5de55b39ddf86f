"""Importing large libraries, such as torch, more quickly."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
