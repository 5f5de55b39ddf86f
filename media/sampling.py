"""Choosing the frames that a request wants: from a whole source, or as they come."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..wire import InputError, Options


@dataclass(frozen=True, slots=True, kw_only=True)
class Timeline:
    """The frames that a source shows. A position is a place in these lists.

    `slack` is how far a stored time may lie from the true one through rounding.
    """

    indices: Sequence[int]
    keyframes: Sequence[int]
    times: Sequence[float] | None = None
    duration: float | None = None
    slack: float = 1e-6


def choose(timeline: Timeline, options: Options) -> list[int]:
    """The positions of the chosen frames, in the order in which they are answered."""
    inside = span(timeline, options)
    if options.indices is not None:
        return [_at_index(timeline, inside, index) for index in options.indices]
    if options.times is not None:
        return [_at_time(timeline, options, time) for time in options.times]
    if options.fps is not None:
        chosen = _at_rate(timeline, options, options.fps)
    elif options.frames is not None:
        chosen = [inside[step] for step in evenly(len(inside), options.frames)]
    else:
        chosen = list(inside[:: options.every or 1])
    if chosen and options.keyframes:
        chosen = _nearest_keyframes(timeline, inside, chosen)
    if not chosen:
        kind = "keyframe" if options.keyframes else "frame"
        end = "the end" if options.end is None else f"{options.end:g} s"
        raise InputError(
            "no_frames",
            f"no {kind} lies between {options.start or 0:g} s and {end}, in a source that lasts "
            f"{timeline.duration or 0:g} s; widen start and end",
        )
    return chosen


def evenly(count: int, wanted: int) -> list[int]:
    """`wanted` of `count` steps with the first and last among them, or the middle one."""
    if wanted >= count:
        return list(range(count))
    if wanted == 1:
        return [count // 2]
    return [int(step) for step in np.linspace(0, count - 1, wanted).round()]


def spread(length: int, frames: int) -> list[int]:
    """The frames of a clip, taken evenly from `length`. If those are too few, the last repeats."""
    steps = evenly(length, frames)
    return steps + steps[-1:] * (frames - len(steps))


def span(timeline: Timeline, options: Options) -> range:
    """The positions of the frames whose times lie in [start, end)."""
    if options.start is None and options.end is None:
        return range(len(timeline.indices))
    times = _times(timeline, "start and end")
    end = math.inf if options.end is None else options.end
    first = bisect_left(times, (options.start or 0) - timeline.slack)
    return range(first, bisect_left(times, end - timeline.slack))


def _times(timeline: Timeline, option: str) -> Sequence[float]:
    if timeline.times is None:
        message = f"these images carry no rising times, so {option} cannot choose among them"
        raise InputError("bad_option", f"{message}; use frames, every or indices")
    return timeline.times


def _at_index(timeline: Timeline, inside: range, index: int) -> int:
    indices = timeline.indices
    if index not in indices:
        message = f"indices has {index}, but the source has frames {min(indices)} to {max(indices)}"
        raise InputError("bad_option", message)
    position = indices.index(index)
    if position not in inside:
        message = f"indices has {index}, which lies outside start and end; drop one or the other"
        raise InputError("bad_option", message)
    return position


def _at_time(timeline: Timeline, options: Options, time: float) -> int:
    times = _times(timeline, "times")
    end = timeline.duration or times[-1]
    if not times[0] - timeline.slack <= time <= end + timeline.slack:
        message = f"times has {time:g}, but the source runs from {times[0]:g} to {end:g} s"
        raise InputError("bad_option", message)
    if not (options.start or 0) <= time < (options.end or math.inf):
        message = f"times has {time:g}, which lies outside start and end; drop one or the other"
        raise InputError("bad_option", message)
    return max(0, bisect_right(times, time + timeline.slack) - 1)


def _at_rate(timeline: Timeline, options: Options, fps: float) -> list[int]:
    # Each frame is asked whether a tick falls while it shows, so a huge fps costs nothing more.
    times = np.asarray(_times(timeline, "fps"))
    start = times[0] if options.start is None else options.start
    end = math.inf if options.end is None else options.end - 1e-9
    last = max(timeline.duration or 0, times[-1] + 2 * timeline.slack)
    appears = times - timeline.slack
    leaves = np.minimum(np.append(times[1:], last) - timeline.slack, end)
    fps = min(max(fps, 1e-12), 1e9)
    first_tick = start + np.ceil(np.maximum(appears - start, 0) * fps) / fps
    return [int(position) for position in np.flatnonzero(first_tick < leaves)]


def _nearest_keyframes(timeline: Timeline, inside: range, chosen: list[int]) -> list[int]:
    keys = [key for key in timeline.keyframes if key in inside]
    clock = timeline.times or range(len(timeline.indices))

    def nearest(position: int) -> int:
        after = bisect_left(keys, position)
        around = keys[max(after - 1, 0) : after + 1]
        return min(around, key=lambda key: round(abs(clock[key] - clock[position]), 9))

    return sorted({nearest(position) for position in chosen}) if keys else []


def check_incremental(options: Options, name: str) -> None:
    for option in ("frames", "indices", "times"):
        if getattr(options, option) is not None:
            message = f"{option} needs a whole file or folder, and {name} is read as it comes"
            raise InputError("bad_option", f"{message}; use fps, every, keyframes, start or end")


class Sampler:
    """Chooses frames as they come, from a source whose length is not known.

    `fps` takes the first frame at or after each tick, since the next one is not yet known.
    """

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
