"""Cutting a request's long steps into slices, so that other requests get their turns.

Scanning a video, or decoding up to its next chosen frame, can take seconds. Such a step runs on a
thread of the request's own. The decoder checks its deadline at every packet, and that check is
where the thread stops while it is not this request's turn.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from ...wire import InputError
from ...wire.limits import Deadline

T = TypeVar("T")

# Seconds that one request may work before the next has its turn.
SLICE = 0.02
_MOST_AT_ONCE = 8


class Slicer(Deadline):
    """One request's thread for long steps, and the deadline through which it is paused or ended.

    Its generators yield None each time a slice is used up. The step rests until they are resumed.
    `gone` says whether the caller has left.
    """

    def __init__(self, seconds: float | None, gone: Callable[[], bool] | None) -> None:
        super().__init__(seconds)
        self._gone, self._is_cancelled = gone, False
        self._on_turn = threading.Event()
        self._on_turn.set()
        self._thread = ThreadPoolExecutor(1, "framelane-read")

    def check(self) -> None:
        if not self._on_turn.is_set():
            self._on_turn.wait()
        if self._is_cancelled or (self._gone and self._gone()):
            raise InputError("abandoned", "the caller left before the answer was ready")
        super().check()

    def cancel(self) -> None:
        """End the work at its next check. Any thread may call this."""
        self._is_cancelled = True

    def run(self, step: Callable[[], T]) -> Generator[None, None, T]:
        """Do one long step, and return what it gives."""
        return self._wait(self._thread.submit(step))

    def iterate(self, items: Generator[T, None, None]) -> Generator[T | None, None, None]:
        """Give each of `items`, with the making of them as long steps."""
        try:
            while some := (yield from self.run(lambda: _take_some(items))):
                yield from some
        finally:
            self._thread.submit(items.close)  # after any step that is still under way

    def prefetch(self, items: Generator[T, None, None]) -> Generator[T | None, None, None]:
        """Like `iterate`, but each item is made while the caller works on the one before it."""
        try:
            coming = self._thread.submit(next, items, None)
            while (item := (yield from self._wait(coming))) is not None:
                coming = self._thread.submit(next, items, None)
                yield item
        except BaseException:
            self.cancel()
            raise
        finally:
            del coming  # as in `_wait`
            self._thread.submit(items.close)

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _wait(self, future: Future[T]) -> Generator[None, None, T]:
        try:
            while wait([future], SLICE).not_done:
                self._on_turn.clear()
                yield None
                self._on_turn.set()
            return future.result()
        except GeneratorExit:
            self.cancel()
            self._on_turn.set()
            raise
        finally:
            del future  # or its exception would keep this frame, and the upload, in a cycle


def _take_some(items: Iterator[T]) -> list[T]:
    """Quick items cross between the threads together, since each crossing has a cost."""
    until, some = time.perf_counter() + SLICE / 4, []
    for item in items:
        some.append(item)
        if len(some) == _MOST_AT_ONCE or time.perf_counter() > until:
            break
    return some
