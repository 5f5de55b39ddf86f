"""The counters that every engine exports. docs/deployment.md lists them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

from .messages import Reply


@dataclass(slots=True)
class Usage:
    """What some work cost. `fills` sums how full each chunk was, from 0 to 1."""

    frames: int = 0
    decode_seconds: float = 0
    model_seconds: float = 0
    chunks: int = 0
    fills: float = 0

    def reset(self) -> None:
        for item in fields(self):
            setattr(self, item.name, 0)


def counters(usage: Usage, replies: Sequence[Reply]) -> Iterator[tuple[str, float, dict[str, str]]]:
    """Each counter's name, what this work adds to it, and its labels beside the model's name."""
    yield "framelane_frames_total", usage.frames, {}
    yield "framelane_decode_seconds_total", round(usage.decode_seconds, 4), {}
    yield "framelane_model_seconds_total", round(usage.model_seconds, 4), {}
    yield "framelane_chunks_total", usage.chunks, {}
    yield "framelane_chunk_fill_total", round(usage.fills, 4), {}
    for code, count in Counter(reply.error.code for reply in replies if reply.error).items():
        yield "framelane_errors_total", count, {"code": code}
