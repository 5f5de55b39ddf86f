"""Using the cores that this process has."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


def cores() -> int:
    """The cores this process may use, within its affinity and its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count or 1, math.ceil(int(quota) / int(period)))
    return count or 1


def default_threads() -> int:
    return min(cores(), 16)  # FFmpeg's decoders gain nothing from more


def spare_opencv_threads() -> None:
    """For a command whose sources have their own threads. OpenCV's would spin after each frame."""
    import cv2

    cv2.setNumThreads(1)


def ordered_map(
    work: Callable[[In], Out], items: Iterable[In], threads: int
) -> Generator[Out, None, None]:
    """`map` on several threads, which run only a little ahead of the consumer."""
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, "framelane-decode")
    pending: deque[Future[Out]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
