"""From the timestamps that a file has to a rising time for each frame. Pure functions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import numpy as np

_DEEPEST_REORDER = 16  # frames


def frame_times(stamps: Sequence[int | None], step: float) -> tuple[list[float], bool]:
    """A strictly rising time for each frame, and whether any is a guess.

    `stamps` are in display order. `step` is a frame's usual length, in the same unit.
    """
    known = [(place, stamp) for place, stamp in enumerate(stamps) if stamp is not None]
    if not known:
        return [place * step for place in range(len(stamps))], True
    guessed = any(a >= b for (_, a), (_, b) in pairwise(known))
    if len(known) == len(stamps) and not guessed:
        return [stamp for _, stamp in known], False
    points = _make_rising(known, step) if guessed else known
    places, values = (np.array(column, np.float64) for column in zip(*points, strict=True))
    # A program stream stamps only some frames, but its fixed rate gives the rest exactly.
    gaps = np.diff(places)
    guessed |= bool(np.any((gaps > 1) & (np.abs(np.diff(values) - gaps * step) > 0.1 * step)))
    everywhere = np.arange(len(stamps))
    outside = everywhere - np.clip(everywhere, places[0], places[-1])
    return (np.interp(everywhere, places, values) + outside * step).tolist(), guessed


def usual_step(stamps: Sequence[int | None]) -> float | None:
    known = sorted({stamp for stamp in stamps if stamp is not None})
    if len(known) < max(2, len(stamps)):
        return None
    return float(median(b - a for a, b in pairwise(known)))


def _make_rising(known: list[tuple[int, int]], step: float) -> list[tuple[int, float]]:
    """Sort stamps that are merely shuffled, and carry on where the clock starts again."""
    stretches: list[list[tuple[int, int]]] = []
    highest = 0
    for place, stamp in known:
        shuffled = stretches and stamp >= highest - _DEEPEST_REORDER * step
        if shuffled and not (stamp == stretches[-1][0][1] < highest):
            stretches[-1].append((place, stamp))
            highest = max(highest, stamp)
        else:
            stretches.append([(place, stamp)])
            highest = stamp
    points: list[tuple[int, float]] = []
    for stretch in stretches:
        places = [place for place, _ in stretch]
        values = sorted(stamp for _, stamp in stretch)
        shift = points[-1][1] + (places[0] - points[-1][0]) * step - values[0] if points else 0
        for place, value in zip(places, values, strict=True):
            if not points or value + shift > points[-1][1]:
                points.append((place, value + shift))
    return points
