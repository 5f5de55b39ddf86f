"""Running a request's stages over its results, in the order of their frames."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...analysis.stage import Chain, Stage
from ...media.geometry import Size
from ...wire import Result
from .workflow_results import Fields


class StageRunner:
    """Holds each result back until the stages have seen those of all earlier frames.

    `positions` has, for each slot of the reply, the position of its frame in the source. `size`
    is that of the source's first frame.
    """

    def __init__(self, stages: Sequence[Stage], positions: Sequence[int], size: Size) -> None:
        self.chain, self._size = Chain(stages), size
        self._due = deque(sorted(range(len(positions)), key=positions.__getitem__))
        self._early: dict[int, tuple[Fields | None, Size | None]] = {}
        self.chain.start(size)

    def add(
        self, slot: int, fields: Fields | None, size: Size | None
    ) -> Iterator[tuple[int, Fields | None]]:
        """Take one result, and give each that has now passed the stages, with its slot.

        None stands for a frame that was left out, which the last one never is.
        """
        self._early[slot] = fields, size
        while self._due and self._due[0] in self._early:
            slot = self._due.popleft()
            fields, size = self._early.pop(slot)
            if fields is None:
                yield slot, None
                continue
            if size and size != self._size:
                self._size = size
                self.chain.start(size)
            result = self.chain.update(Result.from_dict(fields))
            if not self._due:
                result = replace(result, events=[*result.events, *self.chain.finish()])
            yield slot, result.to_dict()
