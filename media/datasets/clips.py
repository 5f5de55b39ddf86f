"""Which frames of a sample make each of its clips. Pure functions over numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...wire import InputError
from ..sampling import spread


@dataclass(frozen=True, slots=True)
class ClipSampler:
    """With no `step` and no `stride`, a clip's frames are spread over the whole sample."""

    frames: int | None
    step: int | None
    stride: int | None
    placement: str

    def count(self, length: int) -> int:
        """How many clips a sample of `length` frames gives."""
        if not self.frames or not (self.step or self.stride):
            return 1
        if length < self._reach:
            message = f"it has {length} frames, but a clip reaches over {self._reach}"
            raise InputError("no_frames", f"{message}; lower frames or step")
        return (length - self._reach) // self.stride + 1 if self.stride else 1

    def clip(self, length: int, number: int, chance: np.random.Generator) -> list[int]:
        """The frames of clip `number`, counted from the sample's first."""
        step, at_random = self.step or 1, self.placement == "random"
        if not self.frames:
            return list(range(0, length, step))
        if not (self.step or self.stride):
            if not at_random or length < self.frames:
                return spread(length, self.frames)
            # One frame from each of equal stretches.
            edges = np.arange(self.frames + 1) * length // self.frames
            return [int(frame) for frame in chance.integers(edges[:-1], edges[1:])]
        room = length - self._reach
        if self.stride:
            first = number * self.stride
            first += int(chance.integers(min(self.stride, room - first + 1))) if at_random else 0
        else:
            first = int(chance.integers(room + 1)) if at_random else room // 2
        return list(range(first, first + self._reach, step))

    @property
    def _reach(self) -> int:
        return ((self.frames or 1) - 1) * (self.step or 1) + 1
