"""From packet records to the order of frames and the runs to decode. Pure functions."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .bitstream import Picture


@dataclass(slots=True)
class Record:
    """One packet. `entry`: a fresh decoder can start here. `hidden`: an edit list cuts it.

    `header_version` rises with each change of the sequence header.
    """

    pts: int | None
    dts: int | None
    duration: int | None
    size: int
    key: bool
    hidden: bool = False
    entry: bool = False
    picture: Picture | None = None
    header_version: int = 0


@dataclass(frozen=True, slots=True)
class Run:
    """Packets to decode in one go: a keyframe up to the last frame wanted from it.

    `wanted` holds packet numbers, in the order in which their frames are shown.
    """

    first: int
    last: int
    wanted: tuple[int, ...]


def display_order(records: Sequence[Record]) -> list[int] | None:
    """The packets that give a frame, from the first keyframe on, as the frames are shown.

    None where the bitstream and the timestamps disagree, since one of them is then wrong.
    """
    keys = [number for number, record in enumerate(records) if record.key]
    order: list[int] = []
    latest = None
    for first, end in pairwise([*keys, len(records)]):
        group = sorted(
            (picture.order, number)
            for number in range(first, end)
            if (picture := records[number].picture)
        )
        if not group:
            continue
        stamps = [pts for _, number in group if (pts := records[number].pts) is not None]
        reordered = any(a > b for (_, a), (_, b) in pairwise(group))
        if reordered and any(a >= b for a, b in pairwise(stamps)):
            return None
        # Frames that lead a keyframe lean on the GOP before, which a splice takes away.
        if group[0][1] != first and latest is not None:
            restamped = stamps and latest[1] and stamps[0] <= latest[1][-1]
            if group[0][0] < latest[0] or restamped:
                return None
        latest = (group[-1][0], stamps)
        order += (number for _, number in group)
    return order or None


def plan_runs(
    rank: dict[int, int], entries: Sequence[int], wanted: Iterable[int], *, join: bool = False
) -> list[Run]:
    """The least to decode for the `wanted` packets, which come in display order.

    `rank` gives each packet's place in that order, and `entries` the packets to start from.
    `join` merges runs with nothing between them, which spares a threaded decoder its restarts.
    """
    spans: list[tuple[int, int, list[int]]] = []
    for number in wanted:
        entry = bisect_right(entries, number) - 1
        # In an open GOP, a frame that is shown before its keyframe needs the GOP before.
        if entry > 0 and rank[number] < rank[entries[entry]]:
            entry -= 1
        if spans and entries[entry] <= spans[-1][1] + join:
            first, last, numbers = spans.pop()
            numbers.append(number)
            spans.append((first, max(last, number), numbers))
        else:
            spans.append((entries[entry], number, [number]))
    return [Run(first, last, tuple(numbers)) for first, last, numbers in spans]


def shares_well(runs: Sequence[Run], threads: int) -> bool:
    """Whether whole runs, handed out in order, keep `threads` about evenly busy."""
    loads = [0] * threads
    for run in runs:
        loads[loads.index(min(loads))] += run.last - run.first + 1
    return max(loads) * threads <= 1.2 * sum(loads)
