"""Joining a model's results to what earlier workflow nodes answered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ..wire.results import Rectangle

Fields = dict[str, Any]


def join(branches: Iterable[Sequence[Fields]]) -> list[Fields]:
    """One result for each frame index, with the fields of all. Of two alike, the later wins."""
    joined: dict[tuple[int, int], Fields] = {}
    interleaved = False
    for branch in branches:
        before, seen = len(joined), Counter[int]()
        for fields in branch:
            seen[fields["index"]] += 1  # a frame may have been asked for twice
            joined.setdefault((fields["index"], seen[fields["index"]]), {}).update(fields)
        interleaved |= 0 < before < len(joined)
    return [joined[key] for key in (sorted(joined) if interleaved else joined)]


def combine(earlier: list[Fields], own: Sequence[tuple[Fields, Rectangle | None]]) -> list[Fields]:
    """A frame that shows just one box of an earlier result is a crop, and answers for that box."""
    boxes: dict[tuple[int, Any], list[Fields]] = {}
    for fields in earlier:
        for box in fields.get("boxes", ()):
            boxes.setdefault((fields["index"], tuple(box["box"])), []).append(box)
    whole_frames = []
    for fields, region in own:
        matches = boxes.get((fields["index"], region), [])
        for box in matches:
            box.update({k: v for k, v in fields.items() if k not in ("index", "time")})
        if not matches:
            whole_frames.append(fields)
    return join([earlier, whole_frames])
