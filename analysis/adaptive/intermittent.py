"""Remembering the things that a detector finds only now and then."""

from __future__ import annotations

from dataclasses import dataclass

from ...wire.results import Box, Result
from ..agreement import pair_boxes
from .interpolation import FIRM

# A thing is intermittent once it has had weak boxes in one place, this many frames apart...
SPAN = 8
# ...until this many frames have passed with none.
MEMORY = 200
# Where it is missing, it is taken to score this far below the threshold.
INTERMITTENT_MARGIN = 0.03


@dataclass(slots=True)
class _Intermittent:
    box: Box
    first: int
    last: int


class IntermittentBoxes:
    """The things of one source that stand still and score close to the threshold.

    Noise lifts such a thing over the threshold from time to time. It may therefore show between two
    frames although neither of them has it.

    Args:
        threshold: The score below which the model leaves boxes out.
    """

    def __init__(self, threshold: float) -> None:
        self._firm = threshold + FIRM
        self._seen: list[_Intermittent] = []

    def learn(self, result: Result, number: int) -> None:
        """Take the model's `result` for the frame that is `number` in order."""
        self._seen = seen = [one for one in self._seen if one.last > number - MEMORY]
        weak = [box for box in result.boxes or () if box.score < self._firm]
        again = dict(pair_boxes(weak, [one.box for one in seen], 0.7))
        for place, box in enumerate(weak):
            if place in again:
                one = seen[again[place]]
                one.first, one.last = min(one.first, number), max(one.last, number)
            else:
                seen.append(_Intermittent(box, number, number))
        if len(seen) > 256:  # a crowd would make each look-up slow
            self._seen = sorted(seen, key=lambda one: one.first - one.last)[:128]

    def missing_from(self, *results: Result) -> int:
        """How many intermittent things are in none of `results`."""
        known = [one.box for one in self._seen if one.last - one.first >= SPAN]
        found = [box for result in results for box in result.boxes or ()]
        return len(known) - len(pair_boxes(known, found))
