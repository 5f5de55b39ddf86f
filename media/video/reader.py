"""Reading a video: by plan where the file allows it, and in order where it does not."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from fractions import Fraction
from functools import partial
from itertools import islice, pairwise
from typing import TypeVar

import av

from ...wire import Notice, Result, Source
from ...wire.batch import Pixels
from ..body import Body
from ..geometry import Size
from ..images.thumbnail import thumbnail
from ..reader import Budget, Frame, Frames, HeldFrame, HeldFrames, Reader, Sizing
from ..sampling import Timeline
from .clock import frame_times, usual_step
from .container import scan, unreadable
from .decoder import Decoder
from .picture import Geometry, Painter, plane_thumbnail
from .plan import Run, display_order
from .planned import NewPainter, OffPlan, Plan
from .skipping import Kept, Skipping
from .stillness import IsAlike, Stillness

_AGAIN = "send the whole file again if you have it"
_FALLBACK_RATE = 25

T = TypeVar("T")
Made = TypeVar("Made")
# The frames for some positions. None stands for one that does not decode.
Pictures = Generator[T | None, None, None]
# A way to read the frames at some positions. It raises OffPlan where it can go no further.
Way = Callable[[Sequence[int], NewPainter[T]], Pictures[T]]


class VideoReader(Reader):
    """`origin` is the first frame's timestamp, in units of `track.time_base`.

    `planned` says that no frame so far has needed a decode from the start.
    """

    def __init__(self, body: Body, budget: Budget) -> None:
        super().__init__(budget)
        self.track = track = scan(body, budget)
        self._start = next((n for n, record in enumerate(track.records) if record.key), 0)
        self._geometry: Geometry | None = None
        self._plan: Plan | None = None
        self._first: av.VideoFrame | None = None
        order = display_order(track.records) if track.plannable else None
        if order and (order := self._check_head(order)):
            self._plan = Plan(track, order, self._first)
            self._adopt(order, {number for number in order if track.records[number].key})
        else:
            self._count_by_decoding()
        self.planned = self._plan is not None
        if self._start:
            message = (
                f"the video starts in mid-GOP, so its first {self._start} packets show nothing"
            )
            self.warn("skipped", message)
        listed = sum(1 for r in track.records[self._start :] if r.picture and not r.hidden)
        if track.plannable and listed > len(self._shown):
            message = f"{listed - len(self._shown)} frames lean on pictures that the file lacks"
            self.warn("skipped", f"{message}, so they show nothing")
        if track.cut_short or (self._plan and self._plan.ends_in_mid_picture()):
            self.warn("damaged", f"the video breaks off after {len(self._shown)} frames; {_AGAIN}")
        if track.lost_data:
            self.warn("damaged", f"data is missing, so frames may be lost or wrong; {_AGAIN}")

    def read_rising(self, positions: Sequence[int], sizing: Sizing) -> Frames:
        def new_painter() -> Callable[[av.VideoFrame], Pixels]:
            return Painter(self.geometry, sizing.size).paint

        def frame(position: int, time: float | None, pixels: Pixels) -> Frame:
            return Frame(position, time, pixels, self.geometry.region)

        return self._read(positions, new_painter, frame, partial(self._by_plan, size=sizing.size))

    def hold(
        self, positions: Sequence[int], sizing: Sizing, side: int, is_alike: IsAlike | None = None
    ) -> HeldFrames:
        later = Painter(self.geometry, sizing.size)  # for the one thread that takes the frames

        def keep(painter: Painter, frame: av.VideoFrame) -> Kept:
            small = plane_thumbnail(frame, self.geometry, side)
            if small is not None:
                nbytes = sum(plane.buffer_size for plane in frame.planes)
                return Kept(small, nbytes, partial(later.paint, frame))
            pixels = painter.paint(frame)
            return Kept(thumbnail(pixels, side), pixels.nbytes, lambda: pixels)

        def new_painter() -> Callable[[av.VideoFrame], Kept]:
            return partial(keep, Painter(self.geometry, sizing.size))

        def frame(position: int, time: float | None, kept: Kept) -> HeldFrame:
            return HeldFrame(position, time, self.geometry.region, *kept)

        ways: list[Way[Kept]] = [self._by_plan]
        if self._plan and is_alike:
            stillness = Stillness(self.geometry.size, is_alike)
            if (skipping := Skipping(self._plan, self._packets_at(positions), stillness)).may_pay:
                ways.insert(0, lambda *_: skipping.read(new_painter()))
        yield from self._read(positions, new_painter, frame, *ways)

    def _read(
        self,
        positions: Sequence[int],
        new_painter: NewPainter[T],
        make: Callable[[int, float | None, T], Made],
        *quickest: Way[T],
    ) -> Generator[Made | Result, None, None]:
        """What `make` gives for each position, its time and its picture, or else the fault."""
        done = 0
        # Each way takes over where the one before it failed.
        ways: tuple[Way[T], ...] = (*quickest, self._by_plan_in_order, self._by_count)
        for way in ways if self._plan else ways[-1:]:
            try:
                with closing(way(positions[done:], new_painter)) as pictures:
                    for picture in pictures:
                        position, done = positions[done], done + 1
                        times = self.timeline.times or ()  # a recount replaces them
                        time = times[position] if position < len(times) else None
                        if picture is None:
                            error = Notice("damaged", f"frame {position} does not decode; {_AGAIN}")
                            yield Result(index=position, time=time, error=error)
                        else:
                            yield make(position, time, picture)
                return
            except OffPlan:
                self.planned = False
                if way == self._by_plan_in_order:
                    self._recount(positions[:done])

    @property
    def geometry(self) -> Geometry:
        assert self._geometry
        return self._geometry

    @property
    def rate(self) -> float:
        """The mean number of frames a second."""
        mean = self.source.frames / (self.source.duration or 1)
        stated = float(self.track.rate or 0)
        # Rounded timestamps would turn 30 into 30.003.
        return stated if abs(stated - mean) <= 0.002 * mean else mean

    def _packets_at(self, positions: Sequence[int]) -> list[int]:
        return [self._shown[position] for position in positions]

    def _by_plan(
        self, positions: Sequence[int], new_painter: NewPainter[T], size: Size | None = None
    ) -> Pictures[T]:
        assert self._plan
        return self._plan.read(self._packets_at(positions), new_painter, size or self.geometry.size)

    def _by_plan_in_order(
        self, positions: Sequence[int], new_painter: NewPainter[T]
    ) -> Pictures[T]:
        """Skip nothing and bear with damage. Frames keep the numbers that the plan gave them."""
        assert self._plan
        rank, paint, wanted = self._plan.rank, new_painter(), self._packets_at(positions)
        # A fault can show just after the last wanted frame, and then none is left to read.
        run = Run(self._plan.start, max(wanted, default=len(self.track.records)), ())
        due = [number for number in rank if number <= run.last]
        decoder, done = Decoder(self.track), 0
        with closing(self.track.packets(run.first, run.last)) as packets:
            for count, frame in enumerate(decoder.run(self._plan.feed(run, packets, skip=False))):
                self._note_faults(decoder)
                if not decoder.faults and due[count : count + 1] != [frame.pts]:
                    raise OffPlan
                place = rank.get(-1 if frame.pts is None else frame.pts, -1)
                while done < len(wanted) and rank[wanted[done]] <= place:
                    done += 1
                    yield paint(frame) if frame.pts == wanted[done - 1] else None
        self._note_faults(decoder)
        if done < len(wanted) and not decoder.faults:
            raise OffPlan
        yield from [None] * (len(wanted) - done)

    def _by_count(self, positions: Sequence[int], new_painter: NewPainter[T]) -> Pictures[T]:
        paint = new_painter()
        with closing(self._in_order(rough=False)) as frames:
            passed = 0
            for position in positions:
                frame = next(islice(frames, position - passed, None), None)
                passed = position + 1
                yield paint(frame) if frame else None

    def _in_order(self, *, rough: bool) -> Generator[av.VideoFrame, None, None]:
        """Every frame that is shown, as one decoder gives them from the start."""
        decoder, records = Decoder(self.track, rough=rough), self.track.records
        with closing(decoder.read(self._start)) as frames:
            for frame in frames:
                self._note_faults(decoder)
                self._note_first(decoder, frame)
                if frame.pts is None or not records[frame.pts].hidden:
                    yield frame
        self._note_faults(decoder)

    def _check_head(self, order: list[int]) -> list[int] | None:
        """Decode the first keyframe, and drop from `order` what leads it but does not decode."""
        if self._start not in order:
            return None
        leading = order[: order.index(self._start)]
        decoder, shown = Decoder(self.track), []
        with closing(decoder.read(self._start, max([self._start, *leading]))) as frames:
            for frame in frames:
                self._note_first(decoder, frame)
                if frame.pts == self._start or not frame.is_corrupt:
                    shown.append(frame.pts)
                if frame.pts == self._start:
                    self._first = frame
        if decoder.faults:
            self._first = None
        if self._start not in shown:
            return None
        return [number for number in leading if number in shown] + order[len(leading) :]

    def _count_by_decoding(self) -> None:
        order: list[int] = []
        keys = set()
        for frame in self._in_order(rough=True):
            order.append(
                frame.pts if frame.pts is not None else order[-1] if order else self._start
            )
            if frame.key_frame or len(order) == 1:
                keys.add(order[-1])
        self._plan = None
        self._adopt(order, keys)

    def _recount(self, delivered: Sequence[int]) -> None:
        planned = self._shown
        self._count_by_decoding()
        self.recounted = True
        same = all(self._shown[p : p + 1] == planned[p : p + 1] for p in delivered)
        if len(planned) != len(self._shown) or not same:
            message = f"the video lists {len(planned)} frames, but {len(self._shown)} decode"
            numbering = "" if same else ", and the first ones here were numbered by that list"
            self.warn("damaged", f"{message}{numbering}; encode it again")

    def _adopt(self, order: list[int], keys: set[int]) -> None:
        """Make the timeline for these packets, which are in display order."""
        track, records = self.track, self.track.records
        self._shown = shown = [number for number in order if not records[number].hidden]
        if not shown:
            raise unreadable(track.body, f"its {track.codec} data is corrupt")
        stamps, doubtful = self._stamps()
        usual = usual_step(stamps)
        step = usual or float(1 / ((track.rate or _FALLBACK_RATE) * track.time_base))
        ticks, guessed = frame_times(stamps, step)
        if guessed or doubtful:
            message = "the timestamps are missing or out of order, so times are estimated at"
            rate = 1 / (step * track.time_base)
            self.warn("estimated_times", f"{message} {rate:.4g} frames a second")
        stated = records[shown[-1]].duration if usual and not guessed else None
        unit, self.origin = float(track.time_base), ticks[0]
        duration = round((ticks[-1] - ticks[0] + max(stated or step, 0)) * unit, 6)
        self.timeline = Timeline(
            indices=range(len(shown)),
            # An edit list may hide every keyframe, and the first frame then stands in.
            keyframes=[position for position, number in enumerate(shown) if number in keys] or [0],
            times=[round((tick - ticks[0]) * unit, 6) for tick in ticks],
            duration=duration,
            # Matroska and FLV round to the millisecond: a frame due at 66.7 is stamped 67.
            slack=0.000501 if track.time_base == Fraction(1, 1000) else 1e-6,
        )
        height, width = self.geometry.size
        self.source = Source(
            kind="video", frames=len(shown), width=width, height=height, duration=duration
        )

    def _stamps(self) -> tuple[list[int | None], bool]:
        """The timestamps of the shown frames, and whether they may belong to their neighbours."""
        records, shown = self.track.records, self._shown
        stamps = [records[number].pts if self.track.timed else None for number in shown]
        if not self.track.timed or any(stamp is not None for stamp in stamps):
            return stamps, False
        # AVI stamps only the decoding order, which runs ahead by the depth of the reordering.
        arrival = sorted(shown)
        places = {number: place for place, number in enumerate(arrival)}
        depth = max(0, *(places[number] - at for at, number in enumerate(shown)))
        stamps = [records[number].dts for number in arrival[depth:]]
        steps = {b - a for a, b in pairwise(stamps) if a is not None and b is not None}
        return stamps + [None] * depth, depth > 0 and len(steps) > 1

    def _note_first(self, decoder: Decoder, frame: av.VideoFrame) -> None:
        if self._geometry is None:
            aspect = self.track.aspect or decoder.context.sample_aspect_ratio
            self._geometry = Geometry.of(frame, aspect, self.track.aperture)
            self.budget.limits.check_frame(*self._geometry.size)

    def _note_faults(self, decoder: Decoder) -> None:
        if decoder.faults and not self.track.cut_short:
            self.warn("damaged", f"the video is corrupt, so frames may be lost or wrong; {_AGAIN}")
