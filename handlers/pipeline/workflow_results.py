"""Joining a model's results to what earlier workflow nodes answered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...wire import FrameBatch

Fields = dict[str, Any]


def join(branches: Iterable[Sequence[Fields]]) -> list[Fields]:
    """One result for each frame index, with the fields of all. Of two alike, the later wins."""
    joined: dict[tuple[int, int], Fields] = {}
    interleaved = False
    for branch in branches:
        before, seen = len(joined), Counter[int]()
        for fields in branch:
            seen[fields["index"]] += 1  # a frame may have been asked for twice
            held = joined.setdefault((fields["index"], seen[fields["index"]]), {})
            events = held.get("events"), fields.get("events")
            held.update(fields)
            if isinstance(events[0], list) and isinstance(events[1], list):
                held["events"] = events[0] + events[1]
        interleaved |= 0 < before < len(joined)
    return [joined[key] for key in (sorted(joined) if interleaved else joined)]


def join_summaries(replies: Iterable[Mapping[str, Any]]) -> Fields | None:
    """One summary with the keys of all, or None if no reply has one."""
    summaries = [reply["summary"] for reply in replies if "summary" in reply]
    return {key: value for each in summaries for key, value in each.items()} if summaries else None


def combine(
    earlier: list[Fields], own: Sequence[tuple[Fields, int]], batch: FrameBatch
) -> list[Fields]:
    """Add a model's `own` results, each given with its frame's position in `batch`.

    The answer for a frame that was cut out of a box goes into that box.
    """
    boxes: dict[tuple[int, int], list[Fields]] = {}
    for fields in earlier:
        for number, box in enumerate(fields.get("boxes", ())):
            boxes.setdefault((fields["index"], number), []).append(box)
    whole_frames = []
    for fields, position in own:
        matches = boxes.get((fields["index"], batch.crops[position]), []) if batch.crops else []
        for box in matches:
            box.update({k: v for k, v in fields.items() if k not in ("index", "time")})
        if not matches:
            whole_frames.append(fields)
    return join([earlier, whole_frames])
