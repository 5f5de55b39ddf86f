"""MOTChallenge's text: a line for each box, with its frame and its track."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...wire import Box, Source
from .records import ExportedFrame


def picture_name(index: int) -> str:
    return f"{index + 1:06}.jpg"


def write_tracks(frames: Sequence[ExportedFrame]) -> str:
    """In the form of a tracker's output, which has scores and no classes."""
    return _lines(frames, lambda box: f"{box.score:g},-1,-1,-1")


def write_sequence(
    frames: Sequence[ExportedFrame], classes: Sequence[str], name: str, source: Source
) -> dict[str, str]:
    """In the form of true tracks: each file's text, by its path. The pictures belong in img1/."""
    numbers = {label: number for number, label in enumerate(classes, 1)}
    height, width = frames[0].size
    facts = {"name": name, "imDir": "img1", "seqLength": source.frames, "imExt": ".jpg"}
    facts |= {"imWidth": width, "imHeight": height}
    if source.duration:
        facts["frameRate"] = max(1, round(source.frames / source.duration))
    return {
        "gt/gt.txt": _lines(frames, lambda box: f"1,{numbers[box.label]},1"),
        "gt/labels.txt": "".join(" ".join(label.splitlines()) + "\n" for label in classes),
        "seqinfo.ini": "[Sequence]\n" + "".join(f"{key}={fact}\n" for key, fact in facts.items()),
    }


def _lines(frames: Sequence[ExportedFrame], ending: Callable[[Box], str]) -> str:
    lines = []
    for frame in frames:
        for box in frame.boxes:
            (x1, y1, x2, y2), track = box.box, -1 if box.id is None else box.id
            place = ",".join(f"{side:.2f}" for side in (x1, y1, x2 - x1, y2 - y1))
            lines.append(f"{frame.index + 1},{track},{place},{ending(box)}\n")
    return "".join(lines)
