"""Sending only the frames of a stream that the model must see, and filling in the rest."""

from __future__ import annotations

import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import av

from ...analysis.adaptive.change import Look, side_for
from ...analysis.adaptive.holder import Holder, held
from ...analysis.adaptive.planner import BLOCK, BLOCK_BYTES, Planner
from ...media.geometry import Size
from ...media.images.decoding import decode_image, inspect_image
from ...media.images.thumbnail import thumbnail
from ...wire import InputError, Limits, Notice, Result
from ...wire.batch import Pixels
from ..flow.lane import Lane
from ..flow.records import Answered, CapturedFrame, WorkItem
from ..flow.shared import POLL, Stopped
from .batches import placed
from .encoder import Encoder
from .served_model import ServedModel

# The most frames that may wait for their answers to be taken, and the same if they keep pixels.
_BACKLOG, _WHOLE_BACKLOG = 512, 48
# No thread tells of a caller that has taken its results, so that is looked at this often.
_GLANCE = 0.005


def adapt(lane: Lane, served: ServedModel) -> None:
    """Do the work of a lane's encoding thread, for `adaptive=true`."""
    captured_frame = lane.next_captured_frame()
    # Only a source of known length is sure to have its next frames ready.
    adapter = (_Holding if lane.total is None else _Planning)(lane, served)
    while isinstance(captured_frame, CapturedFrame):
        if not captured_frame.is_primer:
            adapter.take(captured_frame)
        captured_frame = lane.next_captured_frame()
    adapter.end()
    lane.end_encoding()


@dataclass(frozen=True, slots=True)
class _Viewed:
    """A captured frame with its thumbnail, the source frame's size, and the bytes that it holds."""

    captured_frame: CapturedFrame
    look: Look
    size: Size
    nbytes: int


class _Adapter:
    """What the two ways share: looking at a frame, sending it, and answering it unsent."""

    def __init__(self, lane: Lane, served: ServedModel) -> None:
        self._lane, self._served, self._encoder = lane, served, Encoder(lane, served)
        self._model = served.facts
        self._settings = lane.settings

    def end(self) -> None:
        """Answer the frames that are still in hand."""

    def _is_replaced(self) -> bool:
        """Whether there is another model than at the last call, so that no answer carries over."""
        known, self._model = self._model, self._served.facts
        return self._model is not known

    def _view(self, captured_frame: CapturedFrame) -> _Viewed | None:
        """None for a frame with a fault, which the usual way of sending then reports."""
        info, content = captured_frame.info, captured_frame.content
        if frame := captured_frame.held:
            look = Look(info.index, info.time, frame.region, frame.thumbnail)
            return _Viewed(
                captured_frame, look, (int(frame.region[3]), int(frame.region[2])), frame.nbytes
            )
        with suppress(InputError, av.FFmpegError, ValueError):
            if isinstance(content, Notice):
                return None
            if isinstance(content, bytes):
                header, size = inspect_image(content, Limits())
                pixels, fault = decode_image(content, header, self._model.takes.least(size))
                if fault or header.animated:
                    return None
                nbytes = len(content)
            else:
                pixels = content() if callable(content) else content
                captured_frame, size, nbytes = (
                    CapturedFrame(info, pixels),
                    pixels.shape[:2],
                    pixels.nbytes,
                )
            small = thumbnail(pixels, side_for(size, self._model.options.tile))
            look = Look(info.index, info.time, (0, 0, size[1], size[0]), small)
            return _Viewed(captured_frame, look, size, nbytes)
        return None

    def _work_item(self, captured_frame: CapturedFrame) -> WorkItem:
        work_item = self._encoder.encode(captured_frame)
        assert work_item
        return work_item

    def _unsent(self, frame: _Viewed, pixels: Pixels | None = None) -> Answered:
        """The answer for a frame that is not sent, with all but its result.

        `pixels` may stand in for its own.
        """
        info = frame.captured_frame.info
        if pixels is None and (self._settings.watched or self._settings.keeps_pixels):
            pixels = _pixels_of(frame.captured_frame)
        pictures = self._encoder.pictures(info, pixels)
        kept = pixels if self._settings.keeps_pixels else None
        return Answered(Result(index=info.index), [info], pictures, frame.size, kept)

    def _with_result(self, answer: Answered, result: Result) -> Answered:
        return replace(answer, result=placed(result, self._lane, answer.infos[0]))

    def _wait_for_room(self, most: int) -> None:
        shared = self._lane.shared
        while not shared.closed:
            with shared.lock:
                if self._lane.stats.pending <= most:
                    return
            time.sleep(_GLANCE)
        raise Stopped


class _Planning(_Adapter):
    """For files and folders. It chooses frames as the server does, a block at a time."""

    def __init__(self, lane: Lane, served: ServedModel) -> None:
        super().__init__(lane, served)
        self._planner = Planner(self._model.threshold, options=lane.options)
        lane.checks = self._planner.checks
        self._block: list[_Viewed] = []
        self._nbytes = 0

    def take(self, captured_frame: CapturedFrame) -> None:
        frame = self._view(captured_frame)
        if frame is None:
            self.end()
            [answer] = self._run([captured_frame])
            self._planner.skip(answer.result)
            self._lane.answer([answer])
            return
        self._block.append(frame)
        whole = 3 * frame.size[0] * frame.size[1] * self._settings.keeps_pixels
        self._nbytes += max(frame.nbytes, whole) + frame.look.thumbnail.nbytes
        is_first = not self._planner.checks.frames
        if len(self._block) == BLOCK + is_first or self._nbytes >= BLOCK_BYTES:
            self.end()

    def end(self) -> None:
        block, self._block, self._nbytes = self._block, [], 0
        if not block:
            return
        if self._is_replaced():
            self._planner.forget()
        rounds = self._planner.answer([frame.look for frame in block])
        ran: dict[int, Answered] = {}
        given: Any = None
        while True:
            try:
                wanted = rounds.send(given)
            except StopIteration as end:
                results: list[Result] = end.value
                break
            answers = self._run([block[place].captured_frame for place in wanted])
            ran.update(zip(wanted, answers, strict=True))
            given = [answer.result for answer in answers]
        self._wait_for_room(2 * len(block) + 8)
        self._lane.answer(
            [
                ran.get(place) or self._with_result(self._unsent(frame), result)
                for place, (frame, result) in enumerate(zip(block, results, strict=True))
            ]
        )

    def _run(self, captured_frames: list[CapturedFrame]) -> list[Answered]:
        """Send these frames, and wait for their answers."""
        boxes: list[SimpleQueue[list[Answered]]] = [SimpleQueue() for _ in captured_frames]
        for captured_frame, box in zip(captured_frames, boxes, strict=True):
            self._lane.add(replace(self._work_item(captured_frame), then=box.put))
        answers: list[Answered] = []
        while len(answers) < len(boxes):
            if self._lane.shared.closed:
                raise Stopped
            with suppress(Empty):
                answers += boxes[len(answers)].get(timeout=POLL)
        return answers


# A frame that is not sent, and whether it was decoded.
_Follower = tuple[Answered, bool]


@dataclass(slots=True)
class _Run:
    """A frame that was sent, and those that take its answer. `answers` is None until that comes."""

    is_check: bool
    followers: list[_Follower]
    answers: list[Answered] | None = None


class _Holding(_Adapter):
    """For cameras, pipes and iterables. A frame that has not changed takes the last answer."""

    def __init__(self, lane: Lane, served: ServedModel) -> None:
        super().__init__(lane, served)
        self._holder = Holder(self._model.threshold)
        lane.checks = self._holder.checks
        self._backlog = _WHOLE_BACKLOG if self._settings.keeps_pixels else _BACKLOG
        self._connection = 0
        # The frame that the model last saw, if the frames that take its answer may show it too.
        self._seen_pixels: Pixels | None = None
        # Both need the stream's lock, since the sending threads bring the answers.
        self._open: deque[_Run] = deque()
        self._latest: Result | None = None

    def take(self, captured_frame: CapturedFrame) -> None:
        lane, holder, frame = self._lane, self._holder, self._view(captured_frame)
        if not lane.live:
            self._wait_for_room(self._backlog)
        with lane.shared.lock:
            is_lost = not self._open and (self._latest is None or self._latest.error)
            if (
                self._is_replaced()
                or frame is None
                or is_lost
                or captured_frame.info.run != self._connection
            ):
                holder.forget()
            self._connection = captured_frame.info.run
        choice = holder.choose(frame.look) if frame else "run"
        if frame and choice in ("hold", "repeat"):
            unsent = self._unsent(frame, self._seen_pixels), choice == "hold"
            with lane.shared.lock:
                if lane.live and (lane.stats.pending > self._backlog or lane.outbox.is_unread):
                    lane.drop("stale", 1)
                elif self._open:
                    self._open[-1].followers.append(unsent)
                else:
                    self._follow([unsent])
            return
        run, work_item = (
            _Run(choice == "check", []),
            self._work_item(frame.captured_frame if frame else captured_frame),
        )
        may_share = work_item.frames and lane.is_alike and not self._settings.watched
        self._seen_pixels = work_item.frames[0].pixels if may_share else None
        with lane.shared.lock:
            self._open.append(run)
            lane.add(replace(work_item, then=partial(self._settle, run)))

    def _settle(self, run: _Run, answers: list[Answered]) -> None:
        """Take a sent frame's answer, or none if it was dropped. Answers leave in frame order."""
        run.answers = answers
        while self._open and self._open[0].answers is not None:
            run, before = self._open.popleft(), self._latest
            self._latest = result = run.answers[0].result if run.answers else None
            if run.answers and result:
                if not result.error:
                    self._holder.learn(result)
                    if run.is_check and before and not before.error:
                        self._holder.checks.compare(before, result)
                self._holder.checks.count(result)
                self._lane.answer(run.answers)
            self._follow(run.followers)

    def _follow(self, unsent: list[_Follower]) -> None:
        """Give the latest answer to frames that look like its frame. They share its fate."""
        if self._latest is None:
            self._lane.drop("stale", len(unsent))
            return
        result = held(self._latest)
        for _, is_decoded in unsent:
            self._holder.checks.count(result, is_decoded)
        self._lane.answer([self._with_result(answer, result) for answer, _ in unsent])


def _pixels_of(captured_frame: CapturedFrame) -> Pixels:
    content = captured_frame.content
    assert not isinstance(content, Notice)
    if isinstance(content, bytes):
        return decode_image(content, inspect_image(content, Limits())[0], None)[0]
    return content() if callable(content) else content
