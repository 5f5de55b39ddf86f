"""From a score for every frame to one hit for each moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .index import Scores

# A moment lasts while its frames stay this close to its best one: a share of the best score's lead
# over the mean of all, but no less than the scores of a still scene wander by.
_OF_LEAD, _LEAST_DIP = 0.3, 0.004


@dataclass(frozen=True, slots=True)
class Hit:
    """A stretch of a video that fits. `index`, `time` and `score` are those of its best frame."""

    source: Path
    index: int
    time: float
    start: float
    end: float
    score: float

    def to_dict(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name) for name in ("time", "start", "end", "score", "index")}
        return {"source": str(self.source)} | numbers


def best_moments(videos: Mapping[Path, Scores], count: int) -> list[Hit]:
    """The best `count` moments, best first.

    A frame starts a moment only if the scores dip between it and every better one. So the frames
    on either side of a hit, which show the same thing less well, do not become hits themselves.
    """
    paths = list(videos)
    values = np.concatenate([scores.values for scores in videos.values()])
    firsts = np.cumsum([0, *(len(scores.values) for scores in videos.values())])
    best = float(values.max())
    dip = max(_OF_LEAD * (best - float(values.mean())), _LEAST_DIP)
    scores, taken = values.tolist(), bytearray(len(values))
    hits: list[Hit] = []
    for peak in np.argsort(-values, kind="stable").tolist():
        if len(hits) == count:
            break
        if taken[peak]:
            continue
        video = int(np.searchsorted(firsts, peak, "right")) - 1
        first, stop = int(firsts[video]), int(firsts[video + 1])
        ends, is_flank = [], False
        for step in (-1, 1):
            at = peak + step
            while first <= at < stop and not taken[at] and scores[at] >= scores[peak] - dip:
                at += step
            is_flank |= first <= at < stop and bool(taken[at])
            ends.append(at - step)
        taken[ends[0] : ends[1] + 1] = b"\1" * (ends[1] + 1 - ends[0])
        if not is_flank:
            places = videos[paths[video]].places[[peak - first, ends[0] - first, ends[1] - first]]
            (index, time, _), (_, start, _), (_, _, end) = places.tolist()
            hits.append(Hit(paths[video], int(index), time, start, end, round(scores[peak], 6)))
    return hits
