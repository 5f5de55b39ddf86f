"""Which frames make up each input of a model. The server and the client plan them alike."""

from __future__ import annotations

from ..wire import InputError, Limits, Options
from ..wire.options import CHOICES
from .reader import Reader
from .sampling import evenly


def with_defaults(options: Options, reader: Reader, defaults: Options) -> Options:
    """Images are all answered unless the request says otherwise. Only a video is thinned."""
    if reader.source.kind != "video" or options.window:
        defaults = defaults.without(*CHOICES, "keyframes")
    if reader.source.kind != "video":
        defaults = defaults.without("start", "end")
    return options.over(defaults)


def plan_inputs(
    reader: Reader, options: Options, length: int | None, limits: Limits
) -> list[list[int]]:
    """For each result, the positions of its frames. `length` is a clip model's `clip_frames`."""
    chosen = reader.choose(options)
    if length is None:
        if options.window or options.hop:
            raise InputError("bad_option", "window and hop are for clip models; leave them out")
        limits.check_results(len(chosen))
        return [[position] for position in chosen]
    if options.hop and not options.window:
        options = Options(window=length, hop=options.hop)
    window = min(options.window or len(chosen), len(chosen))
    if not window:
        return []
    starts = range(0, len(chosen) - window + 1, options.hop or window)
    limits.check_results(len(starts))
    if (left := len(chosen) - starts[-1] - window) and (options.hop or window) <= window:
        reader.warn("skipped", f"the last {left} frames fill no window; use a smaller hop")
    if window < length:
        message = f"the model takes {length} frames and got {window}, so the last one is repeated"
        reader.warn("padded", message)
    steps = evenly(window, length)
    steps += steps[-1:] * (length - len(steps))
    return [[chosen[start + step] for step in steps] for start in starts]
