"""Choosing which frames of a live source the model must see, with no later frames to go by."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from ...wire.results import Box, Result
from .change import SHIFT, Expected, Look, Mask, chance_to_cross
from .checks import Checks
from .intermittent import INTERMITTENT_MARGIN, IntermittentBoxes
from .interpolation import Bridge

# An answer is held while it is expected to have fewer wrong findings than this.
MOST_WRONG = 0.15
# An object whose box is this share of the picture across may shift a little, and be held.
LEAST_SIDE = 0.1


class Holder:
    """Says of each frame, as it comes, whether the model's last answer still holds for it.

    That is so until the picture changes, or a stride has passed, or noise may have overturned a
    finding. No choice waits for an answer, so several frames may be with the model at once.

    Args:
        threshold: The score below which the model leaves boxes out.

    Attributes:
        checks: The counts so far. The caller adds each frame's final answer to them.
    """

    def __init__(self, threshold: float = 0.0) -> None:
        self.checks = Checks()
        self._threshold, self._intermittent = threshold, IntermittentBoxes(threshold)
        self._seen: Look | None = None
        self._before: Look | None = None
        self._expected: Expected | None = None
        self._steps = 0
        self._margins: list[float] = []
        self._boxes: list[Box] = []

    def choose(self, look: Look) -> Literal["run", "check", "hold", "repeat"]:
        """What to do with the next frame. A check is a run of one that could have been held.

        A repeat was never decoded, so it is held however long ago the model ran.
        """
        before, self._before = self._before, look
        if self._seen and look.repeats(before):
            return "repeat"
        self._steps += 1
        holds = self._holds_for(look)
        if holds and not self.checks.is_due():
            return "hold"
        self._seen, self._expected, self._steps = look, None, 0
        return "check" if holds else "run"

    def learn(self, result: Result) -> None:
        """Take the model's answer for the next of the frames that were run."""
        self._intermittent.learn(result, self.checks.frames)
        self._margins = [margin for margin, _ in Bridge(result, result, self._threshold).margins]
        self._boxes = [box for box in result.boxes or () if not (box.keypoints or box.polygons)]
        self._margins += [INTERMITTENT_MARGIN] * self._intermittent.missing_from(result)

    def forget(self) -> None:
        """Have the next frame run, as when the last one got no answer."""
        self._seen = None

    def _holds_for(self, look: Look) -> bool:
        seen, checks = self._seen, self.checks
        if seen is None or self._steps >= checks.stride or not look.is_like(seen):
            return False
        self._expected = self._expected or Expected(seen, seen, self._stirring(seen), checks.levels)
        if not self._expected.admits(look):
            return False
        wrong = chance_to_cross(self._margins, SHIFT**2 * look.stir(seen)).sum()
        return bool(wrong <= MOST_WRONG / (1 + checks.care))

    def _stirring(self, look: Look) -> Mask:
        """The cells of those objects that are large enough to stir without leaving their boxes."""
        left, top, right, bottom = look.region
        least = LEAST_SIDE * max(right - left, bottom - top)
        boxes = [box.box for box in self._boxes]
        return look.cover((b for b in boxes if min(b[2] - b[0], b[3] - b[1]) >= least), 0.05)


def held(answer: Result) -> Result:
    """The model's `answer` for one frame, as the estimate for those that look like it."""
    return replace(answer, estimated=not answer.error, events=[])
