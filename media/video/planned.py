"""Decoding planned runs, and checking each frame against the plan."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice, pairwise
from typing import TypeVar

import av
import numpy as np

from ..geometry import Size
from ..threads import ordered_map
from .container import KEPT_BYTES, Numbered, Track
from .decoder import Decoder, Feed, copy_packet
from .plan import Run, plan_runs, shares_well

# A run that goes to a thread of its own holds its frames until its turn comes.
_RUN_BYTES = 24 * 2**20

T = TypeVar("T")
# Gives the function that makes something of each decoded frame. Each thread asks for its own.
NewPainter = Callable[[], Callable[[av.VideoFrame], T]]


class OffPlan(Exception):
    """The decoder did not do as planned, so the video must be decoded in order."""


class Plan:
    """`order` holds the packets that give a frame, as they are shown, hidden ones too.

    `first` is the frame of the first keyframe, if that has been decoded already. `rank` gives each
    packet's place in `order`, and `entries` are the packets at which decoding can start.
    """

    def __init__(self, track: Track, order: list[int], first: av.VideoFrame | None) -> None:
        self.track, self._first = track, first
        self.rank = {number: place for place, number in enumerate(order)}
        self.start = min(order)
        records = track.records
        later = (n for n in sorted(order)[1:] if records[n].entry and track.codec != "gif")
        self.entries = [self.start, *later]
        self._top_layer = max((r.picture.layer for r in records if r.picture), default=0)

    def read(
        self, wanted: Sequence[int], new_painter: NewPainter[T], size: Size
    ) -> Generator[T, None, None]:
        """The frames of the `wanted` packets, which come in display order, painted at `size`."""
        runs = plan_runs(self.rank, self.entries, wanted)
        if self._first and runs and runs[0].last == self.start:
            yield new_painter()(self._first)
            runs, wanted = runs[1:], wanted[1:]
        if not runs:
            return
        with closing(self.track.packets()) as packets:
            if self._suits_threads(runs, size):
                tools = threading.local()

                def work(job: tuple[Run, list[Numbered]]) -> list[T]:
                    if not hasattr(tools, "decoder"):
                        tools.decoder, tools.painter = Decoder(self.track), new_painter()
                    return list(self.decode(*job, tools.decoder, tools.painter))

                jobs = ((run, list(taken)) for run, taken in _split(runs, packets))
                with closing(ordered_map(work, jobs, self.track.budget.threads)) as batches:
                    for batch in batches:
                        yield from batch
            else:
                decoder, painter = self.new_decoder(), new_painter()
                joined = plan_runs(self.rank, self.entries, wanted, join=True)
                for run, taken in _split(joined, packets):
                    yield from self.decode(run, taken, decoder, painter)

    def new_decoder(self) -> Decoder:
        """One that uses FFmpeg's own threads."""
        in_order = all(a < b for a, b in pairwise(self.rank))
        return Decoder(self.track, threads=self.track.budget.threads, in_order=in_order)

    def feed(self, run: Run, packets: Iterable[Numbered], *, skip: bool) -> Iterator[Feed]:
        wanted = set(run.wanted)
        floor = self.rank[run.first] if run.first != self.start else 0
        for number, packet in packets:
            picture = self.track.records[number].picture
            # Frames that lead the first keyframe of a run lean on packets that were not read.
            if picture and self.rank.get(number, -1) < floor:
                continue
            # HEVC calls a picture unreferenced even if a higher layer refers to it.
            spare = picture is not None and picture.layer == self._top_layer
            yield number, packet, skip and spare and number not in wanted

    def ends_in_mid_picture(self) -> bool:
        """FFmpeg reads on past the end of a cut HEVC picture, so what follows it changes it."""
        last = len(self.track.records) - 1
        if not (self.track.codec == "hevc" and self.track.open_ended and last in self.rank):
            return False
        [run] = plan_runs(self.rank, self.entries, [last])
        decoder, pictures = Decoder(self.track), []
        with closing(self.track.packets(run.first)) as packets:
            *head, (_, end, _) = self.feed(run, packets, skip=True)
            for filler in (b"\x55", b"\xc3"):
                frames = decoder.run([*head, (last, copy_packet(end, filler * 256), False)])
                pictures += [f.to_ndarray(format="rgb24") for f in frames if f.pts == last]
        return len(pictures) < 2 or not np.array_equal(pictures[0], pictures[1])

    def decode(
        self,
        run: Run,
        packets: Iterable[Numbered],
        decoder: Decoder,
        painter: Callable[[av.VideoFrame], T],
    ) -> Iterator[T]:
        """The run's wanted frames, from its `packets`. Raises OffPlan if they do not come."""
        done, latest = 0, -1
        for frame in decoder.run(self.feed(run, packets, skip=True)):
            place = self.rank.get(-1 if frame.pts is None else frame.pts, -1)
            # An index may call any frame a keyframe. Starting from such a one gives rubbish.
            began_well = latest >= 0 or run.first == self.start or frame.key_frame
            if decoder.faults or place <= latest or not began_well:
                raise OffPlan
            latest = place
            if done < len(run.wanted) and place >= self.rank[run.wanted[done]]:
                if frame.pts != run.wanted[done]:
                    raise OffPlan
                done += 1
                yield painter(frame)
        if decoder.faults or done < len(run.wanted):
            raise OffPlan

    def _suits_threads(self, runs: Sequence[Run], size: Size) -> bool:
        """Whether runs should go to separate threads. If not, FFmpeg's own threads are used."""
        records, threads = self.track.records, self.track.budget.threads
        if threads == 1 or not shares_well(runs, threads):
            return False
        return all(
            len(run.wanted) * size[0] * size[1] * 3 <= _RUN_BYTES
            and sum(record.size for record in records[run.first : run.last + 1]) <= KEPT_BYTES
            for run in runs
        )


def _split(
    runs: list[Run], packets: Iterator[Numbered]
) -> Iterator[tuple[Run, Iterator[Numbered]]]:
    """Each run's packets. They must be used up before the next run is taken."""
    position = 0
    for run in runs:
        yield run, islice(packets, run.first - position, run.last + 1 - position)
        position = run.last + 1
