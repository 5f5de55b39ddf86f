"""Checking a share of the estimates against the model, and skipping less when they fail."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...wire.results import Result
from ..agreement import Agreement
from .change import LEVELS

# The most steps from one frame that the model sees to the next.
STRIDE = 24
# One estimate in this many is checked. A prime falls on no rhythm that a video has.
CHECK_EVERY = 47
# The first check comes sooner, so that a short video has one too.
FIRST_CHECK = 5
# Each degree of care halves the stride. At this one nothing is skipped.
MOST_CARE = 4
# A check that fails outright adds two degrees, less this much, which a perfect one takes away.
RELIEF = 0.25
# With nothing skipped there is nothing to check, so care then falls by a degree in so many frames.
PATIENCE = 192


class Checks:
    """One source's record of runs, estimates and checks, and how careful that makes it.

    Attributes:
        frames: How many frames have been answered.
        runs: How many of them went through the model, the checks among them.
        saved: How many were estimated instead.
        undecoded: How many of those were not even decoded.
    """

    def __init__(self) -> None:
        self.frames = self.runs = self.saved = self.undecoded = 0
        self._found = Agreement()
        self._care = 0.0
        self._until_check = FIRST_CHECK

    @property
    def care(self) -> int:
        """0 while the checks go well, and up to MOST_CARE when they do not."""
        return min(int(self._care), MOST_CARE)

    @property
    def stride(self) -> int:
        return STRIDE >> self.care

    @property
    def levels(self) -> int:
        """The difference between thumbnails that counts as a change."""
        return 2 * LEVELS // (2 + self.care)

    def is_due(self) -> bool:
        """Count one frame that could be estimated, and say whether it is to be checked."""
        self._until_check -= 1
        if self._until_check > 0:
            return False
        self._until_check = CHECK_EVERY // (1 + self.care)
        return True

    def compare(self, estimate: Result, truth: Result) -> None:
        """Take one check: what would have been filled in, and what the model said."""
        by_cosine = truth.embedding is not None and truth.boxes is None and truth.labels is None
        # A cosine of 0.9 is as bad as a wrong label.
        miss = min(1, (1 - self._found.add(estimate, truth)) / (0.1 if by_cosine else 1))
        self._care = min(max(self._care + 2 * miss - RELIEF, 0), MOST_CARE + 1)
        self._until_check = min(self._until_check, CHECK_EVERY // (1 + self.care))

    def count(self, result: Result, is_decoded: bool = True) -> None:
        """Count one frame's final answer."""
        self.undecoded += result.estimated and not is_decoded
        self.frames += 1
        self.saved += result.estimated
        self.runs += not (result.estimated or result.error)
        if self.care == MOST_CARE:
            self._care -= 1 / PATIENCE

    def add_part(self, counts: Mapping[str, Any]) -> None:
        """Count a part of the source that a server answered, given its `adaptive` summary."""
        self.frames += counts["frames"]
        self.runs += counts["runs"]
        self.saved += counts["saved"]
        self.undecoded += counts.get("undecoded", 0)
        self._found.add_mean(counts["agreement"] or 0, counts["checks"])

    def summary(self) -> dict[str, Any]:
        """The `adaptive` key of a summary. `agreement` is None until there has been a check."""
        checks = self._found.frames
        counts = {"frames": self.frames, "runs": self.runs, "saved": self.saved, "checks": checks}
        counts |= {"undecoded": self.undecoded} if self.undecoded else {}
        return {"adaptive": counts | {"agreement": round(self._found.value, 4) if checks else None}}
