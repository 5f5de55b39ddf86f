"""Choosing which frames of a recording the model must see, with later frames already in hand."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...wire import Options
from ...wire.results import Result
from .change import SHIFT, Expected, Look, Mask, chance_to_cross, decoded_among
from .checks import STRIDE, Checks
from .edges import Edges
from .holder import held
from .intermittent import INTERMITTENT_MARGIN, IntermittentBoxes
from .interpolation import Bridge

Floats = NDArray[np.float64]

# The frames in a block. Its samples can share one run of the model.
BLOCK = 2 * STRIDE
# A block of large frames ends early, once they hold this much.
BLOCK_BYTES = 96 * 2**20
# Whatever shows for this many frames cannot fall between two frames that are so many steps apart.
BRIEFEST = 3
# Movement that fills more than this share of the picture could hide something brief.
MOST_LOOSE = 0.4
# A stretch is split while it is expected to hold more wrong findings than this.
MOST_WRONG = 1.2
# One stray box can start a track, or join two. So where there are tracks, a wrong finding counts
# this many times, if it is over the threshold at neither end of its stretch, at one, or at both.
TRACKED_WEIGHTS = (3, 100, 1)
# How far below the threshold it helps to know of boxes.
REACH = 0.06


class Planner:
    """Answers one recording's frames, a block at a time, with few runs of the model.

    The model sees a frame at each stride. A stretch between two such frames is filled in if their
    answers agree, no finding is close to being overturned, and no frame in it shows anything new.
    Otherwise the model sees a frame within it, and each part is judged in the same way. The choice
    depends only on the frames and the answers, so a request always gets the same reply.

    Args:
        threshold: The score below which boxes are left out.
        reach: How far below that the model's results still have boxes, which shows what is about
            to appear. No result that is returned has them.
        options: The request's options. With tracks, the frames that may decide an event are run.

    Attributes:
        checks: The counts so far, for the summary.
    """

    def __init__(
        self, threshold: float = 0.0, reach: float = 0.0, options: Options | None = None
    ) -> None:
        self.checks = Checks()
        tracked = options if options and options.tracks else None
        self._weights = TRACKED_WEIGHTS if tracked else (1, 1, 1)
        self._edges = Edges(tracked) if tracked else None
        self._threshold, self._reach = threshold, reach
        self._last: tuple[Look, Result] | None = None
        self._intermittent = IntermittentBoxes(threshold)
        self._busy_blocks, self._last_stir = 0, 0.0
        # The block in hand, by place. The last frame of the one before it comes first.
        self._looks: list[Look] = []
        self._known: dict[int, Result] = {}
        self._stirred: Floats = np.zeros(0)

    def answer(self, looks: Sequence[Look]) -> Generator[list[int], list[Result], list[Result]]:
        """Return a result for each of `looks`, the next frames in order.

        It yields the places in `looks` of frames that the model must see, and is then sent their
        results. A frame that repeats the one before it gets that one's answer.
        """
        places = decoded_among(looks, self._last[0] if self._last else None)
        latest = self._cut(self._last[1]) if self._last else None
        found = (yield from self._plan(looks, places)) if places else {}
        answers = []
        for place, look in enumerate(looks):
            if place not in found:
                assert latest
                found[place] = replace(held(latest), index=look.index, time=look.time)
                self.checks.count(found[place], is_decoded=False)
            answers.append(latest := found[place])
        return answers

    def _plan(
        self, given: Sequence[Look], places: list[int]
    ) -> Generator[list[int], list[Result], dict[int, Result]]:
        """The results for the frames at these places, which are the ones that were decoded."""
        looks = [given[place] for place in places]
        self._looks = [self._last[0], *looks] if self._last else looks
        self._known = known = {0: self._last[1]} if self._last else {}
        carried, end = len(known), len(self._looks) - 1
        steps = (later.stir(earlier) + 1e-9 for earlier, later in pairwise(self._looks))
        self._stirred = np.cumsum([0, *steps])
        samples = [*range(0, end, self._stride()), end]
        wanted, stretches = samples[carried:], list(pairwise(samples))
        estimates: dict[int, Result] = {}
        settled: list[tuple[int, int]] = []
        to_check: list[int] = []
        while wanted:
            results = yield [places[place - carried] for place in wanted]
            for place, result in zip(wanted, results, strict=True):
                known[place] = result
                self._intermittent.learn(result, self.checks.frames + place)
                if place in to_check:
                    self.checks.compare(self._cut(estimates[place]), self._cut(result))
            wanted, stretches = self._judge(stretches, settled, estimates)
            if not wanted and not to_check:
                # A checked frame is one more that the model has seen, so its sides are judged anew.
                wanted = to_check = [place for place in sorted(estimates) if self.checks.is_due()]
                stretches = _cut_at(to_check, settled)
        answers = [known.get(place) or estimates[place] for place in range(carried, end + 1)]
        is_busy = len(answers) > BRIEFEST and not any(result.estimated for result in answers)
        self._busy_blocks = self._busy_blocks + 1 if is_busy else 0
        self._last_stir = self._stirred[-1] / max(end, 1)
        for result in answers:
            self.checks.count(result)
        self._last, self._looks = (looks[-1], answers[-1]), []
        return dict(zip(places, map(self._cut, answers), strict=True))

    def skip(self, result: Result) -> None:
        """Count a frame that was answered outside a block. Nothing is estimated across it."""
        self.checks.count(result)
        self.forget()

    def forget(self) -> None:
        """Estimate nothing from the answers so far."""
        self._last = None

    def _cut(self, result: Result) -> Result:
        if not (self._reach and result.boxes):
            return result
        return replace(result, boxes=[box for box in result.boxes if box.score >= self._threshold])

    def _stride(self) -> int:
        """Where nothing could be saved and the picture is no calmer, judging is mostly left out."""
        is_calmer = self._stirred[-1] / max(len(self._looks) - 1, 1) < 0.7 * self._last_stir
        is_hopeless = self._busy_blocks > 1 and self._busy_blocks % 4 and not is_calmer
        return 1 if is_hopeless else self.checks.stride

    def _judge(
        self,
        stretches: list[tuple[int, int]],
        settled: list[tuple[int, int]],
        estimates: dict[int, Result],
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """Fill in the stretches that allow it. Return where the rest are split, and their parts."""
        wanted, parts = [], []
        for first, last in (stretch for stretch in stretches if stretch[1] - stretch[0] > 1):
            bridge = Bridge(self._known[first], self._known[last], self._threshold, self._reach)
            stirred = self._stirred[first + 1 : last + 1] - self._stirred[first]
            shifts = stirred[:-1] / stirred[-1]
            doubt = self._doubt(first, last, bridge, shifts)
            if doubt is not None:
                wanted.append(doubt)
                parts += [(first, doubt), (doubt, last)]
                continue
            settled.append((first, last))
            filled = bridge.fill(self._looks[first : last + 1], shifts.tolist())
            estimates.update(enumerate(filled, first + 1))
        return wanted, parts

    def _doubt(self, first: int, last: int, bridge: Bridge, shifts: Floats) -> int | None:
        """The frame between these two that the model should see, if there is one."""
        looks, middle = self._looks, (first + last) // 2
        if not bridge.holds or not all(map(looks[first].is_like, looks[first + 1 : last + 1])):
            return middle
        if (edges := self._edges) and any(
            edges.is_near(*pair, looks[first].region) for pair in bridge.objects(in_place=False)
        ):
            return middle
        wrong = np.cumsum(self._chances_of_error(first, last, bridge, shifts))
        if wrong[-1] > MOST_WRONG / (1 + self.checks.care):
            return first + 1 + int(np.searchsorted(wrong, wrong[-1] / 2))
        if bridge.has_own_fields:  # they are held only while the picture stands still
            expected = Expected(looks[first], looks[first], None, self.checks.levels // 4)
            return None if all(map(expected.admits, looks[first + 1 : last + 1])) else middle
        # A weak box may come or go with noise, but not where the picture itself has changed.
        differs = partial(looks[first].differs_within, looks[last], levels=self.checks.levels)
        if last - first > BRIEFEST and any(map(differs, bridge.unpaired)):
            return middle
        moving = self._moving(first, last, bridge)
        expected = Expected(looks[first], looks[last], moving, self.checks.levels)
        if last - first > BRIEFEST and (expected.is_blind or expected.loose_share > MOST_LOOSE):
            return middle
        between = sorted(range(first + 1, last), key=lambda place: abs(2 * place - first - last))
        return next((place for place in between if not expected.admits(looks[place])), None)

    def _moving(self, first: int, last: int, bridge: Bridge) -> Mask:
        """The cells in which movement is accounted for by the two answers."""
        look, steps = self._looks[first], last - first
        if self._known[first].boxes is None:  # nothing says where things are, so only briefly
            return look.cover([look.region] * (steps <= BRIEFEST))
        return look.cover(bridge.moving(steps))

    def _chances_of_error(self, first: int, last: int, bridge: Bridge, shifts: Floats) -> Floats:
        """For each frame between these two, how many of its findings would probably be wrong.

        A score is taken to wander at random from its value at one end to that at the other, by as
        much as the picture is stirred.
        """
        missing = self._intermittent.missing_from(self._known[first], self._known[last])
        below = -INTERMITTENT_MARGIN - self._reach
        hidden = [(below, below)] * missing
        if self._edges:  # a box that stands by a zone's edge may jitter across it
            for pair in bridge.objects(in_place=True):
                hidden += self._edges.margins(*pair, self._looks[first].region)
        margins = np.reshape([*bridge.margins, *hidden], (-1, 2))
        before, change = margins[:, :1], margins[:, 1:] - margins[:, :1]
        noise = SHIFT**2 * (self._stirred[last] - self._stirred[first]) + (change / 2) ** 2
        chances = chance_to_cross(before + change * shifts, noise * shifts * (1 - shifts))
        weights = np.take(self._weights, (margins >= 0).sum(1))
        return np.asarray(weights @ chances)


def _cut_at(places: list[int], stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The parts of those stretches that have any of `places` within them."""
    return [
        part
        for first, last in stretches
        if (within := [place for place in places if first < place < last])
        for part in pairwise([first, *within, last])
    ]
