"""Reading a video file without decoding the stretches in which its picture stands still."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import cache
from itertools import groupby
from statistics import median
from typing import NamedTuple

import av

from ...wire.batch import Pixels
from .container import Numbered
from .plan import Run
from .planned import Plan
from .stillness import Stillness

# A GOP's packets are held while it is read, so a video with a larger one is read the usual way.
_GOP_BYTES = 32 * 2**20


class Kept(NamedTuple):
    """A decoded frame's thumbnail, the bytes that the frame holds, and the way to paint it."""

    thumbnail: Pixels
    nbytes: int
    paint: Callable[[], Pixels]


class _Gop(NamedTuple):
    """The packets of a keyframe and those shown after it, and the wanted ones, in display order."""

    shown: Sequence[int]
    wanted: Sequence[int]

    def run(self, wanted: Sequence[int]) -> Run:
        return Run(self.shown[0], max(wanted), tuple(wanted))


class Skipping:
    """Decodes each GOP only as far as its last large packet, if the picture has stood still.

    The next keyframe then settles it. If that shows the same, the rest of the GOP repeats the
    latest decoded frame. If not, the rest is decoded after all.

    Args:
        plan: The video's plan.
        wanted: The packets whose frames are wanted, in display order.
        stillness: What judges the packets and the pictures.
    """

    def __init__(self, plan: Plan, wanted: Sequence[int], stillness: Stillness) -> None:
        self._plan, self._records, self._stillness = plan, plan.track.records, stillness
        order, rank = list(plan.rank), plan.rank
        starts = [rank[entry] for entry in plan.entries]
        ends = [*starts[1:], len(order)]
        self._gops = [
            _Gop(order[starts[at - 1] : ends[at - 1]] if at else [], list(numbers))
            for at, numbers in groupby(wanted, lambda number: bisect_right(starts, rank[number]))
        ]

    @property
    def may_pay(self) -> bool:
        """Whether the video can be read in this way, and has a GOP that might be skipped."""
        sizes = [[self._records[number].size for number in gop.shown] for gop in self._gops]
        fits = all(0 < sum(each) <= _GOP_BYTES for each in sizes)
        return fits and any(self._stillness.is_small_enough(median(each)) for each in sizes[1:-1])

    def read(self, keep: Callable[[av.VideoFrame], Kept]) -> Generator[Kept, None, None]:
        """One item for each wanted packet. A repeat has the very thumbnail of the item before."""
        plan, stillness = self._plan, self._stillness
        decoder, spare_decoder = plan.new_decoder(), None
        latest: Kept | None = None
        skipped: tuple[Run, list[Numbered]] | None = None
        with closing(self._with_packets()) as gops:
            for gop, packets, is_followed in gops:
                key = gop.shown[0]
                later = [number for number in gop.wanted if number != key]
                pictures = plan.decode(gop.run([key, *later]), packets, decoder, keep)
                keyframe = next(pictures)
                was_still = stillness.begin_gop(keyframe.thumbnail)
                if skipped and was_still and latest:
                    repeat = Kept(latest.thumbnail, 0, cache(latest.paint))
                    yield from [repeat] * len(skipped[0].wanted)
                elif skipped:
                    spare_decoder = spare_decoder or plan.new_decoder()
                    yield from plan.decode(*skipped, spare_decoder, keep)
                skipped, needed = None, self._last_large(gop)
                reached = plan.rank[key]
                for done, number in enumerate(gop.wanted):
                    if number != key and is_followed and reached >= needed and stillness.may_skip:
                        skipped = gop.run(gop.wanted[done:]), packets
                        decoder.abandon()
                        break
                    latest = keyframe if number == key else next(pictures)
                    stillness.see(latest.thumbnail)
                    reached = plan.rank[number]
                    yield latest
                else:
                    next(pictures, None)  # which makes its last checks

    def _last_large(self, gop: _Gop) -> int:
        """The place in display order up to which `gop` must be decoded."""
        rank = self._plan.rank
        needed = furthest = rank[gop.shown[0]]
        for number in sorted(gop.shown[1:]):
            if self._stillness.is_large(self._records[number].size, rank[number] < furthest):
                needed = max(needed, rank[number])
            furthest = max(furthest, rank[number])
        return needed

    def _with_packets(self) -> Generator[tuple[_Gop, list[Numbered], bool], None, None]:
        """Each GOP with the packets that it needs, and whether the very next GOP is read too."""
        held: list[Numbered] = []
        with closing(self._plan.track.packets()) as packets:
            for gop, following in zip(self._gops, [*self._gops[1:], None], strict=True):
                first, last = gop.shown[0], max(gop.shown[0], *gop.wanted)
                # An open GOP ends with frames that come after the next keyframe's packet.
                held = [each for each in held if each[0] >= first]
                while not held or held[-1][0] < last:
                    if (packet := next(packets))[0] >= first:
                        held.append(packet)
                after = self._plan.rank[gop.shown[-1]] + 1
                yield gop, held, bool(following and self._plan.rank[following.shown[0]] == after)
