"""Timing the frames of a live source."""

from __future__ import annotations

import math

_MOST_DRIFT = 2.0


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
