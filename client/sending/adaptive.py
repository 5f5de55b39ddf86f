"""Sending only the frames of a stream that the model must see, and filling in the rest."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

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
from ..flow.records import Answered, CapturedFrame, Gop, WorkItem, bytes_in
from ..flow.shared import POLL
from .batches import placed
from .encoder import Encoder

# The most frames that may wait for their answers to be taken, and the same if they keep pixels.
_BACKLOG, _WHOLE_BACKLOG = 512, 48
# No thread tells of a caller that has taken its results, so that is looked at this often.
_GLANCE = 0.005


@dataclass(frozen=True, slots=True)
class _Viewed:
    """A captured frame with its thumbnail, and the bytes that it holds."""

    captured: CapturedFrame
    look: Look
    nbytes: int

    @property
    def size(self) -> Size:
        return int(self.look.region[3]), int(self.look.region[2])


class Adapter:
    """What the two ways share: looking at a frame, sending it, and answering it unsent.

    For a source that is not live, `take` may wait for the server and for the caller.
    """

    def __init__(self, lane: Lane) -> None:
        self._lane, self._settings, self._encoder = lane, lane.settings, Encoder(lane)
        self._model = lane.shared.served.facts

    def take(self, item: CapturedFrame | Gop) -> None:
        assert isinstance(item, CapturedFrame), "the server chooses among the frames of a GOP"
        frame = self._view(item)
        self._take(frame.captured if frame else item, frame)

    def end(self) -> None:
        """Answer the frames that are still in hand."""

    def _take(self, captured: CapturedFrame, frame: _Viewed | None) -> None:
        raise NotImplementedError

    def _is_replaced(self) -> bool:
        """Whether there is another model than at the last call, so that no answer carries over."""
        known, self._model = self._model, self._lane.shared.served.facts
        return self._model is not known

    def _view(self, captured: CapturedFrame) -> _Viewed | None:
        """None for a frame with a fault, which the usual way of sending then reports."""
        info = captured.info
        if frame := captured.held:
            look = Look(info.index, info.time, frame.region, frame.thumbnail)
            return _Viewed(captured, look, frame.nbytes)
        with suppress(InputError, av.FFmpegError, ValueError):
            content = captured.load()
            if isinstance(content, Notice):
                return None
            if isinstance(content, bytes):
                header, size = inspect_image(content, Limits())
                pixels, fault = decode_image(content, header, self._model.takes.least(size))
                if fault or header.animated:
                    return None
            else:
                pixels, size = content, content.shape[:2]
            small = thumbnail(pixels, side_for(size, self._model.options.tile))
            look = Look(info.index, info.time, (0, 0, size[1], size[0]), small)
            return _Viewed(CapturedFrame(info, content), look, bytes_in(content))
        return None

    def _encode(self, captured: CapturedFrame, then: Callable[[list[Answered]], None]) -> WorkItem:
        work_item = self._encoder.encode(captured)
        assert work_item
        return replace(work_item, then=then)

    def _unsent(self, frame: _Viewed, pixels: Pixels | None = None) -> Answered:
        """The answer for a frame that is not sent, with all but its result.

        `pixels` may stand in for its own.
        """
        info = frame.captured.info
        if pixels is None and (self._settings.watched or self._settings.keeps_pixels):
            pixels = _pixels_of(frame.captured)
        pictures = self._encoder.pictures(info, pixels)
        kept = pixels if self._settings.keeps_pixels else None
        return Answered(Result(index=info.index), [info], pictures, frame.size, kept)

    def _with_result(self, answer: Answered, result: Result) -> Answered:
        return replace(answer, result=placed(result, self._lane, answer.infos[0]))

    def _wait_for_room(self, most: int) -> None:
        while True:
            with self._lane.shared.lock:
                if self._lane.stats.pending <= most:
                    return
            self._lane.shared.sleep(_GLANCE)


class Planning(Adapter):
    """For files and folders. It chooses frames as the server does, a block at a time."""

    def __init__(self, lane: Lane) -> None:
        super().__init__(lane)
        self._planner = Planner(self._model.threshold, options=lane.options)
        lane.checks = self._planner.checks
        self._block: list[_Viewed] = []
        self._nbytes = 0

    def _take(self, captured: CapturedFrame, frame: _Viewed | None) -> None:
        if frame is None:
            self.end()
            [answer] = self._run([captured])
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
        try:
            wanted = next(rounds)
            while True:
                answers = self._run([block[place].captured for place in wanted])
                ran.update(zip(wanted, answers, strict=True))
                wanted = rounds.send([answer.result for answer in answers])
        except StopIteration as end:
            results: list[Result] = end.value
        self._wait_for_room(2 * len(block) + 8)
        self._lane.answer(
            [
                ran.get(place) or self._with_result(self._unsent(frame), result)
                for place, (frame, result) in enumerate(zip(block, results, strict=True))
            ]
        )

    def _run(self, frames: list[CapturedFrame]) -> list[Answered]:
        """Send these frames, and wait for their answers."""
        replies = [Future[list[Answered]]() for _ in frames]
        for frame, reply in zip(frames, replies, strict=True):
            self._lane.add(self._encode(frame, reply.set_result))
        while wait(replies, POLL).not_done:
            self._lane.shared.check()
        return [answer for reply in replies for answer in reply.result()]


# A frame that is not sent, and whether it was decoded.
_Follower = tuple[Answered, bool]


@dataclass(slots=True)
class _Run:
    """A frame that was sent, and those that take its answer. `answers` is None until that comes."""

    is_check: bool
    followers: list[_Follower]
    answers: list[Answered] | None = None


class Holding(Adapter):
    """For cameras, pipes and iterables. A frame that has not changed takes the last answer."""

    def __init__(self, lane: Lane) -> None:
        super().__init__(lane)
        self._holder = Holder(self._model.threshold)
        lane.checks = self._holder.checks
        self._backlog = _WHOLE_BACKLOG if self._settings.keeps_pixels else _BACKLOG
        self._connection = 0
        # The frame that the model last saw, if the frames that take its answer may show it too.
        self._seen_pixels: Pixels | None = None
        # Both need the stream's lock, since the sending threads bring the answers.
        self._open: deque[_Run] = deque()
        self._latest: Result | None = None

    def _take(self, captured: CapturedFrame, frame: _Viewed | None) -> None:
        lane, holder = self._lane, self._holder
        if not lane.live:
            self._wait_for_room(self._backlog)
        with lane.shared.lock:
            is_lost = not self._open and (self._latest is None or self._latest.error)
        has_reconnected, self._connection = captured.info.run != self._connection, captured.info.run
        if self._is_replaced() or frame is None or is_lost or has_reconnected:
            holder.forget()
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
        run = _Run(choice == "check", [])
        work_item = self._encode(captured, partial(self._settle, run))
        may_share = work_item.frames and lane.is_alike and not self._settings.watched
        self._seen_pixels = work_item.frames[0].pixels if may_share else None
        with lane.shared.lock:
            self._open.append(run)
            lane.add(work_item)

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


def _pixels_of(captured: CapturedFrame) -> Pixels:
    content = captured.load()
    assert not isinstance(content, Notice)
    if isinstance(content, bytes):
        return decode_image(content, inspect_image(content, Limits())[0], None)[0]
    return content
