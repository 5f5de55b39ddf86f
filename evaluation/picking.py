"""Finding the frames that are most worth labelling: those where the tracks show a mistake."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from ..analysis import analyse
from ..wire import Prediction, Result


def doubtful_frames(prediction: Prediction) -> list[tuple[int, int]]:
    """Frames by their indices, each with its count of doubts, the most doubtful first.

    A doubt is a run of frames in which a track has no box, or another label than its usual one.
    Neighbouring frames teach a model the same, so a frame is listed only if it shows a new doubt.
    """
    if not any(box.id is not None for result in prediction.results for box in result.boxes or ()):
        prediction = analyse(prediction, track=True)
    results = sorted((r for r in prediction.results if r.boxes is not None), key=lambda r: r.index)
    doubts, off_centre = defaultdict[int, set[int]](set), defaultdict[int, float](float)
    for doubt, places in enumerate(_doubts(results)):
        for place in places:
            doubts[place].add(doubt)
            off_centre[place] += abs(place - (places[0] + places[-1]) / 2)
    picked, shown = [], set[int]()
    for place in sorted(doubts, key=lambda at: (-len(doubts[at]), off_centre[at], at)):
        if not doubts[place] <= shown:
            picked.append((results[place].index, len(doubts[place])))
            shown |= doubts[place]
    return picked


def _doubts(results: Sequence[Result]) -> Iterator[Sequence[int]]:
    """The places among `results` of each gap and each flicker."""
    tracks = defaultdict[int, dict[int, str]](dict)
    for place, result in enumerate(results):
        for box in result.boxes or ():
            if box.id is not None:
                tracks[box.id][place] = box.label
    for labels in tracks.values():
        yield from (range(a + 1, b) for a, b in pairwise(labels) if b > a + 1)
        [(usual, _)] = Counter(labels.values()).most_common(1)
        for label, places in groupby(labels, labels.get):
            if label != usual:
                yield list(places)
