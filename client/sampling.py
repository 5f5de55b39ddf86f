"""Choosing frames as they come, for sources whose length is not known."""

from __future__ import annotations

import math

from ..wire import InputError, Options

_MOST_DRIFT = 2.0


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

    def next_tick(self) -> float | None:
        """The time from which `fps` takes another frame, once that is known."""
        if self._options.fps is None or self._origin is None:
            return None
        return min(self._origin + self._tick / self._options.fps, self._options.end or math.inf)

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
    jump or drift, so they are followed only while they stay near our own. Where it steps back
    or stands still, time runs on by ours, so that `fps` goes on choosing frames.
    """

    def __init__(self) -> None:
        self._offset: float | None = None
        self._last = -1.0
        self._arrived, self._stamp = 0.0, -math.inf

    def time(self, now: float, stamp: float | None, in_order: bool = True) -> float:
        """The time of a frame that arrived at `now`, with the camera's `stamp` if it has one."""
        seconds = now
        if stamp is not None:
            stepped = in_order and stamp <= self._stamp
            if self._offset is None or stepped or abs(stamp + self._offset - now) > _MOST_DRIFT:
                # After a burst, times are ahead of our clock. Going back to it would stall them.
                lead = self._last - (now if self._offset is None else self._arrived)
                self._offset = now + min(max(lead, 0), _MOST_DRIFT) - stamp
            if in_order:
                self._stamp = stamp
            seconds = stamp + self._offset
        self._arrived = now
        self._last = round(max(seconds, self._last + 1e-4), 6)
        return self._last

    def restart(self) -> None:
        self._offset = None
