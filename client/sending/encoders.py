"""The encoding threads, which all of a stream's sources share."""

from __future__ import annotations

from collections.abc import Hashable

from ..flow.lane import Lane
from ..flow.records import CapturedFrame, Encoded, Gop, WorkItem
from ..flow.shared import POLL, Shared
from .adaptive import Adapter, Holding, Planning
from .encoder import Encoder


class Encoders:
    """The work of the encoding threads, each of which calls `encode_next` until the stream closes.

    The lanes take turns, a frame at a time. No two threads work on one lane, so its order holds.
    """

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        # The lanes that no thread is at, each with what takes its frames once one has come.
        self._idle: dict[Lane, _EveryFrame | Adapter | None] = {}

    def add(self, lane: Lane) -> None:
        """The caller holds the lock."""
        self._idle[lane] = None

    def encode_next(self) -> None:
        shared = self._shared
        with shared.encodable:
            while (lane := next(filter(Lane.can_encode, self._idle), None)) is None:
                shared.check()
                shared.encodable.wait(POLL)
            shared.check()
            taker, item = self._idle.pop(lane), lane.next_captured_frame()
        if taker is None:
            # Only a source of known length is sure to have its next frames ready.
            adapter = Holding if lane.total is None else Planning
            taker = adapter(lane) if shared.served.facts.adapts else _EveryFrame(lane)
        if item is None:
            taker.end()
            lane.end_encoding()
        else:
            taker.take(item)
            with shared.lock:
                self._idle[lane] = taker


class _EveryFrame:
    """Makes a work item of each frame of a lane, or for a clip model of each window.

    A frame is encoded once, however many windows hold it.
    """

    def __init__(self, lane: Lane) -> None:
        self._lane, self._encoder = lane, Encoder(lane)
        self._stretch: Hashable = None
        self._window: list[Encoded] = []
        self._new: list[WorkItem] = []  # the frames that are in no window yet
        self._seen = 0

    def take(self, item: CapturedFrame | Gop) -> None:
        work_item, model = self._encoder.encode(item), self._encoder.model
        if not item.infos:
            return
        # A window that spanned a reconnect would show motion that never happened.
        if (stretch := (item.infos[0].run, model.shape)) != self._stretch:
            self._start_anew()
            self._stretch = stretch
        if work_item is None:
            self._lane.drop("unchanged", 1)
        elif model.window and not work_item.error:
            self._add_to_window(work_item, model.window, model.hop)
        else:
            self._lane.add(work_item)

    def end(self) -> None:
        """A source shorter than one window is answered as one short clip."""
        if 0 < len(self._new) == self._seen and not self._lane.live:
            self._close_window()
        self._start_anew()

    def _add_to_window(self, work_item: WorkItem, window: int, hop: int) -> None:
        self._seen += 1
        if (self._seen - 1) % hop >= window:
            self._lane.drop("between_windows", 1)
            return
        self._window = [*self._window, *work_item.frames][-window:]
        self._new.append(work_item)
        if self._seen >= window and (self._seen - window) % hop == 0:
            self._close_window()

    def _close_window(self) -> None:
        new, self._new = self._new, []
        infos = [info for work_item in new for info in work_item.infos]
        pictures = [picture for work_item in new for picture in work_item.pictures]
        self._lane.add(
            WorkItem(infos=infos, frames=self._window, pictures=pictures, shape=new[0].shape)
        )

    def _start_anew(self) -> None:
        self._lane.drop("incomplete_window", len(self._new))
        self._window, self._new, self._seen = [], [], 0
