"""Choosing frames as they come, for sources whose length is not known."""

from __future__ import annotations

import math

from ..wire import InputError, Options


def check_incremental(options: Options, name: str) -> None:
    for option in ("frames", "indices", "times"):
        if getattr(options, option) is not None:
            message = f"{option} needs a whole file or folder, and {name} is read as it comes"
            raise InputError("bad_option", f"{message}; use fps, every, keyframes, start or end")


class Sampler:
    """`fps` takes the first frame at or after each tick, since the next one is not yet known."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._origin = options.start
        self._tick = 0
        self._inside = 0

    def is_past_end(self, time: float) -> bool:
        return self._options.end is not None and time >= self._options.end - 1e-6

    def takes(self, time: float, key: bool = True) -> bool:
        options = self._options
        if time < (options.start or 0) - 1e-6 or self.is_past_end(time):
            return False
        if options.keyframes and not key:
            return False
        if options.fps is None:
            self._inside += 1
            return (self._inside - 1) % (options.every or 1) == 0
        if self._origin is None:
            self._origin = time
        # Some containers round times to the millisecond.
        tick = math.floor((time - self._origin + 0.0006) * min(options.fps, 1e9))
        if tick < self._tick:
            return False
        self._tick = tick + 1
        return True


class LiveClock:
    """Seconds since the stream began, strictly rising across reconnects.

    Frames arrive in bursts, so the camera's timestamps space them where it has any. Its clock may
    jump or drift, so they are followed only while they stay near our own.
    """

    def __init__(self) -> None:
        self._offset: float | None = None
        self._last = -1.0

    def time(self, now: float, stamp: float | None) -> float:
        if stamp is not None:
            if self._offset is None or abs(stamp + self._offset - now) > 2:
                self._offset = now - stamp
            now = stamp + self._offset
        self._last = round(max(now, self._last + 1e-4), 6)
        return self._last

    def restart(self) -> None:
        self._offset = None
