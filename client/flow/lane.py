"""One source's way through a stream, and the count of what became of each of its frames."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable

from ...analysis.adaptive.change import stillness_test
from ...analysis.adaptive.checks import Checks
from ...media.geometry import Size
from ...media.video.stillness import IsAlike
from ...wire import Notice, Options, Result
from ...wire.options import STAGES
from .outbox import Outbox
from .records import Answered, CapturedFrame, FrameInfo, Gop, Resumed, WorkItem, age
from .settings import StreamSettings
from .shared import ENCODED_BY, POLL, Shared, Stopped, log
from .stats import Stats

_WAITING_CAPTURED_FRAMES, _LIVE_CAPTURED_FRAMES = 4, 32
# How long a pipe or an iterable may be silent before its latest result stops waiting for another.
_PAUSE_SECONDS = 1.0


class Lane:
    """One source's state, counts and queues, where its reader, its encoder and the senders meet.

    Frames wait here to be encoded, and then in `outbox` to be sent. A source that is not `live`
    waits for room. A live one drops its oldest frames. Its `settings` and `options` are the
    stream's, unless it has its own.
    """

    def __init__(
        self,
        name: str,
        shared: Shared,
        settings: StreamSettings | None = None,
        options: Options | None = None,
    ) -> None:
        self.name, self.shared = name, shared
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
        self._changed = threading.Condition(shared.lock)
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
        with self._changed:
            while not self.live and len(self._captured_frames) >= _WAITING_CAPTURED_FRAMES:
                self.check()
                self._changed.wait(POLL)
            self.check()
            self.shared.any_captured, self.state = True, "reading"
            self.stats.captured += len(item.infos)
            self._captured_frames.append(item)
            self._put_at = time.monotonic()
            self._trim_captured_frames()
            self._wake_encoder()

    def lose(self, reason: str, count: int = 1) -> None:
        """Count frames that arrived but cannot be put."""
        with self._changed:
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
        with self._changed:
            self._read_all = True
            self._wake_encoder()

    # For the encoder.

    def can_encode(self) -> bool:
        """Whether `next_captured_frame` would not wait. The caller holds the lock."""
        self._trim_captured_frames()
        return self._has_room() if self._captured_frames else self._read_all or self.stopping

    def next_captured_frame(self) -> CapturedFrame | Gop | None:
        """The next to encode, once there is room for it. None at the end."""
        with self._changed:
            while not (self.shared.closed or self.can_encode()):
                # A reader wakes this for each frame and at its end, unless it is stuck itself.
                self._changed.wait(POLL if self._captured_frames else 5 * POLL)
            if self.shared.closed or not self._captured_frames:
                return None
            self._changed.notify_all()
            return self._captured_frames.popleft()

    def add(self, work_item: WorkItem) -> None:
        with self._changed:
            self.outbox.waiting.append(work_item)
            self.trim_work_items()
            self.shared.sendable.notify()

    def answer(self, answers: list[Answered]) -> None:
        """Pass on answers that were made or gathered here, for `adaptive`."""
        if answers:
            with self._changed:
                self.outbox.ready.extend(answers)
                self.shared.answered.notify()

    def end_encoding(self) -> None:
        with self._changed:
            self.outbox.is_complete = True
            self.shared.sendable.notify()
            self.shared.answered.notify()

    # For the senders and the caller, which hold the lock.

    def trim_work_items(self) -> None:
        if self.live and (frames := self.outbox.trim()):
            self.drop("stale", frames)

    def take_work_item(self) -> WorkItem:
        if self._captured_frames:  # the encoder may be waiting for this room
            self._wake_encoder()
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

    def wake(self) -> None:
        """Make its threads look at once whether the stream has closed."""
        with self._changed:
            self._changed.notify_all()

    def drop(self, reason: str, count: int) -> None:
        with self._changed:
            if count and not self.shared.closed:
                self.stats.dropped[reason] += count

    def warn(self, message: str) -> None:
        if message not in self._warned and not self.shared.closed:
            self._warned.append(message)
            log.warning("%s: %s", self.name, message)

    def _wake_encoder(self) -> None:
        """That is one of the shared ones, or with `adaptive` its own."""
        self.shared.encodable.notify()
        self._changed.notify_all()

    def _has_room(self) -> bool:
        # A window needs every frame encoded, so whole windows are dropped instead.
        if self.live and self.shared.clips:
            return True
        if len(self.outbox.waiting) < max(self.shared.concurrency.batch, 2):
            return True
        return self.live and self.outbox.is_late

    def _trim_captured_frames(self) -> None:
        oldest = ENCODED_BY * self.shared.settings.max_latency
        while self.live and len(self._captured_frames) > 1:
            late = not self.shared.clips and age(self._captured_frames[0]) > oldest
            if not late and len(self._captured_frames) <= _LIVE_CAPTURED_FRAMES:
                break
            self.drop("stale", len(self._captured_frames.popleft().infos))
