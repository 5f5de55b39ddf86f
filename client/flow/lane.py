"""One source's way through a stream, and the count of what became of each of its frames."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...analysis.adaptive.change import stillness_test
from ...analysis.adaptive.checks import Checks
from ...media.geometry import Size
from ...media.video.stillness import IsAlike
from ...wire import Notice, Options, Result
from ...wire.options import STAGES
from ..log import log
from .outbox import Outbox
from .records import Answered, CapturedFrame, FrameInfo, Gop, Resumed, WorkItem, age
from .settings import StreamSettings
from .shared import ENCODED_BY, POLL, Shared, Stopped
from .stats import Stats

_WAITING_CAPTURED_FRAMES, _LIVE_CAPTURED_FRAMES = 4, 32
# How long a pipe or an iterable may be silent before its latest result stops waiting for another.
_PAUSE_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class FoundSource:
    """One source of a stream.

    Attributes:
        read: Puts its frames into a lane, until it ends.
        file: The path or the descriptor that it is read from, if it has one.
        recorded: Its file or its images, if it can be read again from any frame.
    """

    read: Callable[[Lane], None]
    file: Path | int | None = None
    recorded: Sequence[Path] = ()


class Lane:
    """One source's state, counts and queues, where its reader, its encoder and the senders meet.

    Frames wait here to be encoded, and then in `outbox` to be sent. A source that is not `live`
    waits for room. A live one drops its oldest frames. Its `settings` and `options` are the
    stream's, unless it has its own.
    """

    def __init__(
        self,
        name: str,
        source: FoundSource,
        shared: Shared,
        settings: StreamSettings | None = None,
        options: Options | None = None,
    ) -> None:
        self.name, self.source, self.shared = name, source, shared
        self.settings, self.options = settings or shared.settings, options or shared.options
        staged = (getattr(self.options, option) for option in STAGES)
        self.has_stages = bool(self.settings.stages or any(staged))
        self.began, self.reads_until = time.monotonic(), math.inf
        self.live = False
        self.state = "opening"
        self.total: int | None = None
        self.error: Exception | None = None
        self.latest: Result | None = None
        self.size: Size | None = None
        # What casts doubt on the counts of its stages.
        self.warnings: list[Notice] = []
        self.latency: float | None = None
        self.resumed: Resumed | None = None
        # The size of a frame that was not read in this run, for a source whose frames may differ.
        self.size_of: Callable[[int], Size | None] = lambda _: None
        # Reads one of its frames again, for a source that allows that.
        self.read_again: Callable[[FrameInfo], CapturedFrame] | None = None
        self.stats = Stats()
        self.checks = Checks() if shared.options.adaptive else None
        self.outbox = Outbox(shared)
        # Set when an encoded frame gets no answer, so only_changes must not compare with it.
        self.missed = False
        # How many workers its frames have killed since its last answer, and when the last died.
        self.crashes, self.crashed_at = 0, -math.inf
        self._room = threading.Condition(shared.lock)
        self._captured_frames: deque[CapturedFrame | Gop] = deque()
        self._warned: deque[str] = deque(maxlen=32)
        self._read_all = False
        self._put_at = 0.0

    # For the reader.

    @property
    def is_alike(self) -> IsAlike | None:
        """What compares thumbnails, if still stretches may go undecoded.

        They may not where the caller gets each frame's own picture.
        """
        settings, options = self.settings, self.options
        needs_all = settings.pixels or settings.annotate or settings.passthrough
        return stillness_test(options.tile) if options.adaptive and not needs_all else None

    def put(self, item: CapturedFrame | Gop) -> None:
        with self.shared.lock:
            while not self.live and len(self._captured_frames) >= _WAITING_CAPTURED_FRAMES:
                self.check()
                self._room.wait(POLL)
            self.check()
            self.shared.any_captured, self.state = True, "reading"
            self.stats.captured += len(item.infos)
            self._captured_frames.append(item)
            self._put_at = time.monotonic()
            self._trim_captured_frames()
            self.shared.encodable.notify()

    def lose(self, reason: str, count: int = 1) -> None:
        """Count frames that arrived but cannot be put."""
        with self.shared.lock:
            self.check()
            self.stats.captured += count
            self.drop(reason, count)

    def check(self) -> None:
        if self.stopping:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.check()
            time.sleep(min(left, POLL))

    def end_reading(self) -> None:
        with self.shared.lock:
            self._read_all = True
            self.shared.encodable.notify()

    # For the encoder.

    def can_encode(self) -> bool:
        """Whether it has a frame and room for it, or has ended. The caller holds the lock."""
        self._trim_captured_frames()
        return self._has_room() if self._captured_frames else self._read_all or self.stopping

    def next_captured_frame(self) -> CapturedFrame | Gop | None:
        """The next to encode, or None at the end. The caller has just asked `can_encode`."""
        self._room.notify()
        return self._captured_frames.popleft() if self._captured_frames else None

    def add(self, work_item: WorkItem) -> None:
        with self.shared.lock:
            self.outbox.waiting.append(work_item)
            self.trim_work_items()
            self.shared.sendable.notify()

    def answer(self, answers: list[Answered]) -> None:
        """Pass on answers that were made or gathered here, for `adaptive`."""
        with self.shared.lock:
            self.outbox.ready.extend(answers)
            self.shared.answered.notify()

    def end_encoding(self) -> None:
        with self.shared.lock:
            self.outbox.is_complete = True
            self.shared.sendable.notify()
            self.shared.answered.notify()

    # For the senders and the caller, which hold the lock.

    def trim_work_items(self) -> None:
        if self.live and (frames := self.outbox.trim()):
            self.drop("stale", frames)

    def take_work_item(self) -> WorkItem:
        if self._captured_frames:  # the encoder may be waiting for this room
            self.shared.encodable.notify()
        return self.outbox.waiting.popleft()

    def next_answer(self) -> Answered | None:
        """The answer whose turn it is, if it has come. It now counts as delivered."""
        answer = None if self._may_be_last else self.outbox.next_answer()
        if answer is None:
            return None
        self.latest, self.size = answer.result, self.size or answer.size
        if answer.result.error:
            self.stats.failed += len(answer.infos)
        else:
            self.stats.answered += len(answer.infos)
            self.latency = time.monotonic() - answer.infos[-1].captured
            self.stats.note_latency(self.latency)
        return answer

    @property
    def is_between_runs(self) -> bool:
        """Whether it has ended or lost its camera, and every answer up to there is delivered."""
        is_lost = self.live and self.state == "reconnecting"
        return self.finished or (is_lost and not self.stats.pending)

    @property
    def _may_be_last(self) -> bool:
        """Whether its one answer must wait to see if the stages' closing events go on it."""
        if not self.has_stages or self.live or self.outbox.is_complete:
            return False
        is_paused = self.total is None and time.monotonic() - self._put_at > _PAUSE_SECONDS
        return self.outbox.has_one_answer and (self._read_all or not is_paused)

    # For any thread.

    @property
    def stopping(self) -> bool:
        return self.shared.stopping or time.monotonic() >= self.reads_until

    @property
    def finished(self) -> bool:
        return self.outbox.finished

    def close(self) -> None:
        """Count all that is unanswered as dropped, and have its reader look up at once."""
        with self._room:
            if not self.finished:
                self.drop("stopped", self.stats.pending)
            self._room.notify()

    def drop(self, reason: str, count: int) -> None:
        with self.shared.lock:
            if count and not self.shared.closed:
                self.stats.dropped[reason] += count

    def warn(self, message: str) -> None:
        if message not in self._warned and not self.shared.closed:
            self._warned.append(message)
            log.warning("%s: %s", self.name, message)

    def _has_room(self) -> bool:
        # A window needs every frame encoded, so whole windows are dropped instead.
        if self.live and self.shared.served.facts.window:
            return True
        if len(self.outbox.waiting) < max(self.shared.concurrency.batch, 2):
            return True
        return self.live and self.outbox.is_late

    def _trim_captured_frames(self) -> None:
        oldest = ENCODED_BY * self.shared.settings.max_latency
        while self.live and len(self._captured_frames) > 1:
            late = not self.shared.served.facts.window and age(self._captured_frames[0]) > oldest
            if not late and len(self._captured_frames) <= _LIVE_CAPTURED_FRAMES:
                break
            self.drop("stale", len(self._captured_frames.popleft().infos))
