"""The encoding threads, which all of a stream's sources share."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable

from ..flow.lane import Lane
from ..flow.records import CapturedFrame, Gop
from ..flow.shared import POLL, Shared
from .encoder import Encoder, Windows
from .served_model import ServedModel


class Encoders:
    """The work of the encoding threads, each of which calls `run`.

    The lanes take turns, a frame at a time. No two threads work on one lane, so its order holds.
    """

    def __init__(self, served: ServedModel, shared: Shared) -> None:
        self._served, self._shared = served, shared
        self._idle: deque[_LaneEncoder] = deque()

    def add(self, lane: Lane) -> None:
        with self._shared.encodable:
            self._idle.append(_LaneEncoder(lane, self._served))

    def run(self) -> None:
        while turn := self._next_turn():
            self._encode(*turn)
            del turn  # an idle thread must not hold a frame

    def _encode(self, encoder: _LaneEncoder, item: CapturedFrame | Gop | None) -> None:
        if item is None:
            encoder.end()
        else:
            encoder.take(item)
            with self._shared.lock:
                self._idle.append(encoder)

    def _next_turn(self) -> tuple[_LaneEncoder, CapturedFrame | Gop | None] | None:
        """A lane's encoder with its next frame, or with None at its end."""
        shared = self._shared
        with shared.encodable:
            while not shared.closed:
                if ready := next((each for each in self._idle if each.lane.can_encode()), None):
                    self._idle.remove(ready)
                    return ready, ready.lane.next_captured_frame()
                shared.encodable.wait(POLL)
        return None


class _LaneEncoder:
    """Turns one lane's frames into its work items."""

    def __init__(self, lane: Lane, served: ServedModel) -> None:
        self.lane, self._encoder = lane, Encoder(lane, served)
        self._shape: Hashable = None
        self._windows: Windows | None = None

    def take(self, item: CapturedFrame | Gop) -> None:
        lane, work_item, model = self.lane, self._encoder.encode(item), self._encoder.model
        if model.shape != self._shape:
            if self._windows:
                self._windows.give_up()
            self._windows = Windows(lane, model.window, model.hop) if model.window else None
            self._shape, lane.shared.clips = model.shape, self._windows is not None
        if not item.infos:
            return
        if work_item is None:
            lane.drop("unchanged", 1)
            return
        for made in self._windows.add(work_item) if self._windows else [work_item]:
            lane.add(made)

    def end(self) -> None:
        for made in self._windows.end() if self._windows else []:
            self.lane.add(made)
        self.lane.end_encoding()
