"""Which frames make up each input of a model. The server and the client plan them alike."""

from __future__ import annotations

import math
from dataclasses import replace

from ..wire import InputError, Limits, Options
from ..wire.options import CHOICES, SAMPLING
from .reader import Reader
from .sampling import spread

# The frames a second that a video gets if nobody has asked for a rate, and nothing is tracked.
STOCK_RATE = 1
# The most frames a second that `auto_rate` chooses from.
TOP_RATE = 30
# Each frame to choose from must be decoded, so there are at most this many for each allowed result.
_FRAMES_A_RESULT = 6


def with_defaults(options: Options, reader: Reader, defaults: Options) -> Options:
    """Images are all answered unless the request says otherwise. Only a video is thinned.

    A video that is tracked gets `auto_rate` in place of the stock rate.
    """
    if reader.is_sampled:
        return options.over(defaults.without(*SAMPLING, "auto_rate"))
    if reader.source.kind != "video" or options.window:
        defaults = defaults.without(*CHOICES, "keyframes", "auto_rate")
    if reader.source.kind != "video":
        defaults = defaults.without("start", "end")
    whole = options.over(defaults)
    is_stock = defaults.fps == STOCK_RATE and not (defaults.keyframes or options.chooses)
    if not (is_stock and (whole.tracks if whole.auto_rate is None else whole.auto_rate)):
        return whole
    seconds = min(whole.end or math.inf, reader.source.duration or 0) - (whole.start or 0)
    most = _FRAMES_A_RESULT * reader.budget.limits.results / max(seconds, 1)
    return replace(whole, fps=min(TOP_RATE, most), auto_rate=True)


def as_asked(defaults: Options) -> Options:
    """A user's own defaults, in a form that tells their rate from the stock one."""
    is_like_stock = defaults.fps == STOCK_RATE and defaults.auto_rate is None
    return replace(defaults, auto_rate=False) if is_like_stock else defaults


def plan_inputs(
    reader: Reader, options: Options, length: int | None, limits: Limits
) -> list[list[int]]:
    """For each result, the positions of its frames. `length` is a clip model's `clip_frames`."""
    chosen = reader.choose(options)
    if length is None:
        if options.window or options.hop:
            raise InputError("bad_option", "window and hop are for clip models; leave them out")
        if options.auto_rate:  # it keeps within the limit by itself
            return [[position] for position in sorted(set(chosen))]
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
    steps = spread(window, length)
    return [[chosen[start + step] for step in steps] for start in starts]
