"""Counting frames and latencies in memory that does not grow."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_STEP = 1.01  # latencies are kept to within this factor


@dataclass(slots=True)
class Stats:
    captured: int = 0
    answered: int = 0
    failed: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    reconnects: int = 0
    bytes_sent: int = 0
    latencies: Counter[int] = field(default_factory=Counter)

    @property
    def pending(self) -> int:
        return self.captured - self.answered - self.failed - self.dropped.total()

    def note_latency(self, seconds: float) -> None:
        self.latencies[round(math.log(max(seconds * 1000, 0.1), _STEP))] += 1

    def latency_ms(self, share: float) -> float | None:
        left = math.ceil(share * self.latencies.total())
        for step, count in sorted(self.latencies.items()):
            left -= count
            if left <= 0:
                return round(_STEP**step, 1)
        return None

    def to_dict(self) -> dict[str, Any]:
        return {
            "captured": self.captured,
            "answered": self.answered,
            "failed": self.failed,
            "dropped": dict(self.dropped),
            "pending": self.pending,
            "reconnects": self.reconnects,
            "bytes_sent": self.bytes_sent,
            "latency_ms": {"p50": self.latency_ms(0.5), "p99": self.latency_ms(0.99)},
        }


def total(all_stats: Iterable[Stats]) -> Stats:
    whole = Stats()
    for stats in all_stats:
        for name in Stats.__dataclass_fields__:
            setattr(whole, name, getattr(whole, name) + getattr(stats, name))
    return whole
