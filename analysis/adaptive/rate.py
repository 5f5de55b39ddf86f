"""Choosing the frames that tracking needs: close together only where things move fast."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...wire.results import Result
from ..agreement import match_boxes
from ..tracking.boxes import centres, sizes
from ..tracking.undersampling import STRONG
from .change import LEVELS, Expected, Look, decoded_among

# The seconds from one frame to the next where little moves, and where only keyframes are decoded.
LONGEST_STEP, STILL_STEP = 1.0, 6.0
# What may be only leaves in the wind, or a detector's flicker, gets frames this far apart.
CAUTIOUS_STEP = 0.25
# Near something that moves this many sizes a second, they are this far apart.
FAST, FAST_STEP = 2.5, 0.07
# An object is easy to follow if its boxes in two frames have this intersection over union.
EASY = 0.45
# A box that fills more than this share of the picture says nothing of where things move.
VAST = 0.4


class _Doubt(NamedTuple):
    """The frame to look at between two others, and whether that is only for caution."""

    place: int
    is_slight: bool


class RatePlanner:
    """Answers those of a recording's frames that a tracker needs, a block at a time.

    The model sees the last frame of each block. The stretch between two frames that it has seen is
    left out if each object has hardly moved for its size, and no frame in it shows anything new.
    Otherwise the model sees a frame within it, and each part is judged in the same way.
    """

    def __init__(self) -> None:
        self._last: tuple[Look, Result] | None = None
        self._before: Look | None = None
        self._fast_until = -np.inf
        # The block in hand, by place. The last frame of the one before it comes first.
        self._looks: list[Look] = []
        self._known: dict[int, Result] = {}

    def answer(
        self, looks: Sequence[Look]
    ) -> Generator[list[int], list[Result], Sequence[Result | None]]:
        """Return a result, or None, for each of `looks`, the next frames in order.

        It yields the places in `looks` of frames that the model must see, and is then sent their
        results.
        """
        places, self._before = decoded_among(looks, self._before), looks[-1]
        decoded = [looks[place] for place in places]
        if self._last and len(looks) - 1 not in places:  # the rest of a GOP goes undecoded
            seen = self._last[0]
            if looks[-1].moment - seen.moment < STILL_STEP and seen.shows_all(decoded):
                return [None] * len(looks)
        self._looks = [self._last[0], *decoded] if self._last else decoded
        self._known = known = {0: self._last[1]} if self._last else {}
        carried, end = len(known), len(self._looks) - 1
        doubts: dict[tuple[int, int], _Doubt | None] = {}
        wanted = sorted({0, end} - known.keys())
        while wanted:
            results = yield [places[place - carried] for place in wanted]
            known.update(zip(wanted, results, strict=True))
            doubts = {
                ends: doubts[ends] if ends in doubts else self._doubt(*ends)
                for ends in pairwise(sorted(known))
            }
            wanted = [
                doubt.place
                for ends, doubt in doubts.items()
                if doubt and not (doubt.is_slight and self._is_close_enough(*ends))
            ]
        self._last, self._looks = (self._looks[end], known[end]), []
        found = {place: known.get(at) for at, place in enumerate(places, carried)}
        return [found.get(place) for place in range(len(looks))]

    def skip(self, result: Result) -> None:
        """Take a frame that was answered outside a block. Nothing is compared across it."""
        self._last = self._before = None

    def _time(self, place: int) -> float:
        return self._looks[place].moment

    def _is_close_enough(self, first: int, last: int) -> bool:
        is_slow = self._time(first) > self._fast_until
        return self._time(last) - self._time(first) <= (CAUTIOUS_STEP if is_slow else FAST_STEP)

    def _doubt(self, first: int, last: int) -> _Doubt | None:
        """Why the model should see a frame between these two, if it should."""
        before, after = (self._known[place].boxes or [] for place in (first, last))
        pairs, gone, come = match_boxes(before, after, EASY, any_label=True)
        corners = np.array([(a.box, b.box) for a, b in pairs], float).reshape(-1, 2, 4)
        starts, ends, unpaired = corners[:, 0], corners[:, 1], gone + come
        moves = np.linalg.norm(centres(ends) - centres(starts), axis=1) / sizes(starts)
        # A jittering box seems to move a little, however short the time.
        if moves.max(initial=0) > 0.15 + FAST * (self._time(last) - self._time(first)):
            self._fast_until = max(self._fast_until, self._time(last) + LONGEST_STEP)

        looks, middle = self._looks, (first + last) // 2
        if middle == first:
            return None
        if not all(map(looks[first].is_like, looks[first + 1 : last + 1])):
            return _Doubt(middle, is_slight=False)
        # A box may come or go with noise, but not where the picture itself has changed.
        moved = [b for b in unpaired if looks[first].differs_within(looks[last], b.box, LEVELS)]
        if moved or any(box.score >= STRONG for box in unpaired):
            return _Doubt(middle, is_slight=all(box.score < STRONG for box in moved))

        paths = np.hstack([np.minimum(starts, ends)[:, :2], np.maximum(starts, ends)[:, 2:]])
        left, top, right, bottom = looks[first].region
        paths = paths[sizes(paths) ** 2 < VAST * abs((right - left) * (bottom - top))]
        expected = Expected(looks[first], looks[last], looks[first].cover(paths.tolist()))
        between = sorted(range(first + 1, last), key=lambda place: abs(place - middle))
        new = (place for place in between if expected.is_blind or not expected.admits(looks[place]))
        return next((_Doubt(place, is_slight=True) for place in new), None)
